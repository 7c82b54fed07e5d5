"""The destination's `index.html`, and the links between reports.

Both depend on which reports exist, so they are updated together and without rebuilding a report.
"""

import json
import os
import re
import time
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from tasks.filesystems import get_file_system, locks
from tasks.nightly.history import compute_checksum
from tasks.nightly.layout import DAYS, INDEX, STEPS, WINDOWS, Period
from tasks.nightly.report.figures import Figures, get_figures
from tasks.runtime.context import get_run_context
from tasks.runtime.run_record import RunRecord
from tasks.targets.manifest import MANIFEST, read_manifest
lazy from tasks.nightly.report.pages import render_template

LOCK_TIMEOUT_SECONDS = 60  # Writing the index is quick, so waiting is better than failing.
_NAVIGATION = re.compile(rb'<nav id="navigation">.*?</nav>')


@dataclass(frozen=True)
class IndexState:
    """What the page shows, as stored in `_steps/index.json`."""

    run_record: RunRecord | None = None
    report_versions: dict[str, int] = field(default_factory=dict)  # By `Period.name`.
    error: str | None = None  # Why the last run failed.

    def dumps(self) -> str:
        run = self.run_record.to_json() if self.run_record else {}
        return json.dumps(run | {"reports": self.report_versions, "error": self.error})

    @classmethod
    def loads(cls, text: bytes) -> Self:
        stored = json.loads(text)
        return cls(RunRecord.from_json(stored), stored["reports"], stored["error"])


@dataclass(frozen=True)
class PublishedReport:
    """One row of the index."""

    period: Period
    figures: Figures
    has_warnings: bool


class ReportIndex:
    """The index page of the Nightly destination `root`."""

    def __init__(self, root: str) -> None:
        self.path = Path(root, INDEX)
        self._root = root
        self._state_path = Path(root, STEPS, "index.json")

    def read_state(self) -> IndexState:
        """Return the page's state, which is empty if the page has to be written again."""
        try:
            return IndexState.loads(self._state_path.read_bytes() if self.path.exists() else b"")
        except OSError, ValueError, KeyError, TypeError:
            return IndexState()

    def is_current(self, periods: Iterable[Period]) -> bool:
        """Return whether the page lists the latest build of the report of each of `periods`."""
        versions = self.read_state().report_versions
        return bool(versions) and all(versions.get(p.name) == _get_version(p) for p in periods)

    def write(self, error: str | None = None) -> None:
        """Write the page and each day's links. `error` says why the last run failed, if it did."""
        start_time = time.monotonic()
        self._state_path.parent.mkdir(exist_ok=True)
        lock_path = self._state_path.with_suffix(".lock")
        with locks.lock(lock_path, str(self.path), LOCK_TIMEOUT_SECONDS):
            # Versions come first, so that a report that another run replaces counts as unlisted.
            versions = {p.name: _get_version(p) for p in self._list_periods(DAYS, WINDOWS)}
            days, windows = self.list_reports(DAYS), self.list_reports(WINDOWS)
            versions |= _link_days([day.period for day in days], [w.period for w in windows])
            variables = {"days": days[::-1], "windows": windows[::-1], "now": datetime.now(UTC)}
            self._replace_file(self.path, render_template("index.html", error=error, **variables))
            run_record = RunRecord(get_run_context().id, round(time.monotonic() - start_time, 3))
            self._replace_file(self._state_path, IndexState(run_record, versions, error).dumps())

    def list_reports(self, kind: str) -> list[PublishedReport]:
        """Return the reports in the directory `kind`, DAYS or WINDOWS, oldest first."""
        reports = []
        for period in self._list_periods(kind):
            if manifest := read_manifest(f"{self._root}/{period.name}"):
                totals = manifest.counters
                period = replace(period, window_days=period.window_days and totals["days"])
                reports.append(
                    PublishedReport(period, get_figures(totals), bool(totals.get("warnings")))
                )
        return reports

    def _list_periods(self, *kinds: str) -> list[Period]:
        """Return a period for each report's directory. A window's length is not read."""
        return [
            Period(self._root, path.name, 1 if kind == WINDOWS else None)
            for kind in kinds
            for path in sorted(Path(self._root, kind).glob("????-??-??/"))
        ]

    def _replace_file(self, path: Path, text: str) -> None:
        temporary = self._state_path.with_suffix(".tmp")
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")
        get_file_system(self._root).sync(str(temporary))
        temporary.replace(path)


def _get_version(period: Period) -> int:
    with suppress(FileNotFoundError):
        return os.stat(f"{period.root}/{period.name}/{MANIFEST}").st_mtime_ns
    return 0


def _link_days(days: Sequence[Period], windows: Sequence[Period]) -> dict[str, int]:
    """Link each day to its neighbours and the next window. Return the changed reports' versions."""
    versions = {}
    dates = [None, *(day.last_day for day in days), None]
    for index, day in enumerate(days):
        position = bisect_left(windows, day.last_day, key=lambda window: window.last_day)
        later_windows = windows[position : position + 1]
        links = render_template(
            "navigation.html",
            previous_day=dates[index],
            next_day=dates[index + 2],
            window=next((w for w in later_windows if w.first_day <= day.last_day), None),
        ).encode()
        # If another run is rebuilding the report, that run writes the index next.
        with suppress(locks.LockTimeoutError, FileNotFoundError):
            if links not in Path(day.root, day.name, INDEX).read_bytes():
                versions[day.name] = _replace_links(day, links)
    return versions


def _replace_links(day: Period, links: bytes) -> int:
    """Update the page of `day` and then its manifest, and return the report's new version.

    If the process dies between the two, the report counts as damaged and is rebuilt.
    """
    output = day.get_report_directory()
    with output.writing():
        manifest = output.read_manifest()
        if manifest and not output.find_integrity_error(manifest):

            def replace_file(name: str, content: bytes) -> None:
                (path := Path(output.staging, name)).write_bytes(content)
                path.replace(Path(output.path, name))

            page_path = Path(output.path, INDEX)
            replace_file(INDEX, _NAVIGATION.sub(lambda _: links, page_path.read_bytes(), count=1))
            page = output.file_system.stat(str(page_path))
            files = manifest.files | {INDEX: page.size}
            checksums = manifest.checksums | {INDEX: compute_checksum(page)}
            replace_file(
                MANIFEST, replace(manifest, files=files, checksums=checksums).dumps().encode()
            )
        return _get_version(day)
