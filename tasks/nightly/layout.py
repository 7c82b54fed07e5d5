"""The directory layout of a Nightly destination.

    index.html  days/DATE/  windows/DATE/     The reports.
    _history/                                 The parsed records.
    _steps/days/DATE/  _steps/windows/DATE/   Each report's job outputs, and its workspace.

A day's aggregate is kept, since later windows sum it. Any other step is needed only until its
report is published, and expires after STEP_RETENTION_SECONDS.
"""

import os
import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from tasks.errors import NightmillError
from tasks.filesystems.urls import is_url
from tasks.nightly.catalog import Catalog, FilesByDay, FileSizes
from tasks.nightly.history import History, parse_batch_number
from tasks.targets.directory import FILE_BROWSER_METADATA, OutputDirectory
from tasks.targets.manifest import MANIFEST
from tasks.targets.sources import matches_path

DAYS, WINDOWS, STEPS, AGGREGATE = "days", "windows", "_steps", "tally"
INDEX = "index.html"
STEP_RETENTION_SECONDS = 2 * 24 * 3600
# One path of each kind that Nightly writes, to test whether a glob would match its output.
_EXAMPLE_PATHS = (
    INDEX,
    *(f"{kind}/2026-10-02/{name}" for kind in (DAYS, WINDOWS) for name in (INDEX, "urls.tsv")),
    "days/2026-10-02/summary.json",
    "_history/batches/000001/2026-10-02.0.parquet",
)


@dataclass(frozen=True)
class Period:
    """What one report in `root` covers: `last_day`, or the `window_days` days that end on it."""

    root: str
    last_day: str
    window_days: int | None = None

    def __str__(self) -> str:
        return f"{self.window_days} days to {self.last_day}" if self.window_days else self.last_day

    @property
    def day_count(self) -> int:
        return self.window_days or 1

    @property
    def first_day(self) -> str:
        return add_days(self.last_day, 1 - self.day_count)

    @property
    def name(self) -> str:
        """The report's directory, relative to `root`."""
        return f"{WINDOWS if self.window_days else DAYS}/{self.last_day}"

    def get_step_path(self, step: str) -> str:
        return f"{self.root}/{STEPS}/{self.name}/{step}"

    def get_report_directory(self) -> OutputDirectory:
        file_patterns = ("*.tsv", INDEX, "summary.json")
        workspace = self.get_step_path(".report")
        return OutputDirectory(f"{self.root}/{self.name}", workspace, file_patterns)

    def list_days(self) -> list[str]:
        """Return all of the period's days, in order."""
        return sorted({add_days(self.last_day, -age) for age in range(self.day_count)})

    def select_days(self, files: FilesByDay) -> FilesByDay:
        """Return the entries of `files` for the period's days, in order."""
        return {day: files[day] for day in self.list_days() if day in files}

    def list_reject_files(self, catalog: Catalog) -> FileSizes:
        """Return the history's files of rejected lines that belong in the period's report."""
        groups = list(self.select_days(catalog.rejects).values())
        if self.window_days:  # An undated line may be of any day before it was read.
            first_day = self.first_day
            groups += [files for day, files in catalog.undated_rejects.items() if day >= first_day]
        return {name: size for files in groups for name, size in files.items()}

    def list_batch_numbers(self, catalog: Catalog) -> set[int]:
        """Return the numbers of the batches that hold the period's records."""
        groups = self.select_days(catalog.records).values()
        return {parse_batch_number(name) for files in groups for name in files}

    def list_undated_files(self, catalog: Catalog) -> list[str]:
        """Return the files of undated rejected lines that may belong to the period.

        For a day, those are the lines that were read with its records, on it, or on the next day.
        """
        if not catalog.undated_rejects:
            return []
        batch_numbers = self.list_batch_numbers(catalog)
        last_read_day = "9999" if self.window_days else add_days(self.last_day, 1)
        return [
            name
            for read_day, files in catalog.undated_rejects.items()
            for name in files
            if self.first_day <= read_day <= last_read_day
            or parse_batch_number(name) in batch_numbers
        ]


def add_days(day: str, count: int) -> str:
    """
    >>> add_days("2026-03-01", -1)
    '2026-02-28'
    """
    return str(date.fromordinal(max(1, date.fromisoformat(day).toordinal() + count)))


def get_day_bounds(day: str, zone: ZoneInfo) -> tuple[int, int]:
    """Return the unix times at which `day` and the next day start in `zone`."""
    start, end = (datetime.fromisoformat(d).replace(tzinfo=zone) for d in (day, add_days(day, 1)))
    return int(start.timestamp()), int(end.timestamp())


def list_day_paths(day: str) -> list[str]:
    """Return the directories of the report and the steps of `day`, relative to the destination."""
    return [f"{DAYS}/{day}", f"{STEPS}/{DAYS}/{day}"]


def validate_root(root: str, sources: Iterable[str]) -> None:
    """Raise if `root` holds files that Nightly did not write, or one of `sources` matches it."""
    if is_url(root):
        raise NightmillError(
            f"--dest {root} is a URL. Choose a local directory, and copy from there."
        )
    for source in sources:
        if any(matches_path(source, f"{root}/{name}") for name in _EXAMPLE_PATHS):
            raise NightmillError(
                f"--dest {root} overlaps --logs {source}, so Nightly would read its own output. "
                "Choose a --dest outside it."
            )
    history = History(root)
    try:
        names = {*_list_names(root), *(f"_history/{name}" for name in _list_names(history.path))}
    except OSError as error:
        raise NightmillError(f"Cannot use --dest {root}: {error}") from error
    # A first run that was killed leaves the first two.
    ignored = {"_history", "_history/incoming", "lost+found", *FILE_BROWSER_METADATA}
    is_nightly_root = history.exists() or "_history/batches" in names
    if not is_nightly_root and (foreign := names - ignored):
        raise NightmillError(
            f"--dest {root} holds {min(foreign)}, which Nightly did not write. "
            "Choose another --dest, or move that away."
        )


def list_outputs(root: str) -> list[str]:
    """Return the steps and reports in `root`, newest window last, or [] if it has no history."""
    patterns = (f"{STEPS}/*/*/[!.]*", f"{DAYS}/*", f"{WINDOWS}/*") if History(root).exists() else ()
    manifests = (path for p in patterns for path in sorted(Path(root).glob(f"{p}/{MANIFEST}")))
    return [str(path.parent) for path in manifests]


def remove_expired_steps(root: str) -> None:
    """Remove the steps that are past their retention time, except the days' aggregates."""
    cutoff = time.time() - STEP_RETENTION_SECONDS
    for kind in (DAYS, WINDOWS):
        for directory in Path(root, STEPS, kind).glob("*/"):
            steps = [directory / name for name in _list_names(directory) if name != AGGREGATE]
            if steps and directory.stat().st_mtime < cutoff:
                for path in steps if kind == DAYS else [directory]:
                    shutil.rmtree(path, ignore_errors=True)


def _list_names(directory: str | Path) -> list[str]:
    try:
        return os.listdir(directory)
    except FileNotFoundError:
        return []
