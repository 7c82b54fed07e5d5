"""From web servers' logs, as logrotate leaves them, to a report per day and per window.

The days are known only after the ingest. So `Nightly` requires the ingest, and then yields the
stale reports as dynamic requirements. See docs/nightly.md.
"""

import datetime
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import batched
from typing import Any, override
from zoneinfo import ZoneInfo

import luigi

from tasks.core.freshness import is_fresh
from tasks.errors import NightmillError
from tasks.filesystems.locks import LockTimeoutError
from tasks.nightly import layout
from tasks.nightly.catalog import HISTORY
from tasks.nightly.index import ReportIndex
from tasks.nightly.ingest import LogOptions, NightlyIngest
from tasks.nightly.layout import Period
from tasks.nightly.options import DayParameter, ReportOptions
from tasks.nightly.publish import NightlyReport
from tasks.runtime.context import use_run_context
from tasks.runtime.messages import sanitize_message
from tasks.runtime.parameters import Count
from tasks.runtime.run_record import RunRecord
from tasks.runtime.terminal import shorten_path

OPEN_DATE_COUNT = 7  # How many of a range's newest dates run again whenever a log has grown.
REPORTS_PER_BATCH = 16  # Luigi's scheduler takes time in proportion to its pending tasks per task.
MAX_ERRORS_SHOWN = 5  # Of each kind.


class PartialDataError(NightmillError):
    """The reports are published, but some data could not be read."""

    def __init__(self, message: str, reject_errors: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.reject_errors = reject_errors  # Those of the catalog that `message` reports.


class Nightly(ReportOptions, LogOptions):
    """Reports on every day up to `date` that has records, and on the window that ends there."""

    date: datetime.date = DayParameter(
        default=None, description="The last day to report on. Default: yesterday in --timezone."
    )
    window_days: int = Count(3660, default=30, description="How many days the window spans.")

    @classmethod
    @override
    def get_param_values(cls, *arguments: Any) -> list[tuple[str, Any]]:
        """Resolve the default date once, so that a run that passes midnight stays the same task."""
        values = dict(super().get_param_values(*arguments))
        today = datetime.datetime.now(ZoneInfo(values["timezone"])).date()
        return list((values | {"date": values["date"] or today - datetime.timedelta(1)}).items())

    @classmethod
    @override
    def bulk_complete(
        cls: Callable[..., Nightly], dates: Iterable[datetime.date]
    ) -> list[datetime.date]:
        """Return the dates that `RangeDaily` may skip.

        It takes the oldest incomplete dates first, and live logs have always grown. If that made
        every date incomplete, the newest would be starved.
        """
        tasks = [cls(date=date) for date in sorted(dates)]
        with use_run_context():
            complete = [task for task in tasks[:-OPEN_DATE_COUNT] if task._is_published()]
            return [task.date for task in (*complete, *filter(is_fresh, tasks[-OPEN_DATE_COUNT:]))]

    @property
    def title(self) -> str:
        return f"Nightly {self.date}"

    @property
    def output_location(self) -> str:
        return str(self.index.path)

    @property
    def index(self) -> ReportIndex:
        return ReportIndex(self.dest)

    @property
    def window(self) -> Period:
        return Period(self.dest, str(self.date), self.window_days)

    @cached_property
    def ingest(self) -> NightlyIngest:
        task: NightlyIngest = self.clone(NightlyIngest)
        return task

    def requires(self) -> NightlyIngest:
        return self.ingest

    @override
    def get_planned_requirements(self) -> list[luigi.Task]:
        try:
            return [self.ingest, *self._find_stale_reports()]
        except NightmillError:
            return [self.ingest]

    @override
    def get_stale_reason(self) -> str | None:
        reason = self._find_unpublished_output()
        has_errors = self._list_errors() or self.index.read_state().error
        return reason or ("the last run failed" if has_errors else None)

    @override
    def get_run_record(self) -> RunRecord | None:
        return self.index.read_state().run_record

    @override
    def run(self) -> Iterator[list[NightlyReport]]:  # type: ignore[override]
        yield from map(list, batched(self._find_stale_reports(), REPORTS_PER_BATCH, strict=False))
        super().run()

    @override
    def execute(self) -> None:
        error = sanitize_message("\n".join(self._list_errors())) or None
        if self.index.read_state().error != error or self._find_unpublished_output():
            self.index.write(error)
        layout.remove_expired_steps(self.dest)
        if error:
            raise PartialDataError(error, self.history.load_catalog().unreported_errors)

    @override
    def on_failure(self, exception: BaseException) -> str:
        # Luigi has logged the message by now. A run that is killed earlier leaves it to the next.
        if isinstance(exception, PartialDataError) and exception.reject_errors:
            with suppress(LockTimeoutError, OSError), self.history.lock_for_writing():
                catalog = self.history.load_catalog()
                remaining = [
                    m for m in catalog.unreported_errors if m not in exception.reject_errors
                ]
                self.history.commit(replace(catalog, unreported_errors=remaining))
        return super().on_failure(exception)

    def _list_reports(self) -> Iterator[NightlyReport]:
        """Yield the task of each day's report and the window's, unless damage prevents it."""
        days, last_day = sorted(self.history.load_catalog().records), str(self.date)
        has_damage = bool(self.history.get_damaged_files())
        names = [name for name, _ in NightlyReport.get_params() if name in self.param_kwargs]
        options = tuple((name, getattr(self, name)) for name in names if name != "window_days")
        servers = tuple(server for server, _ in self.logs)
        for period in (*(Period(self.dest, day) for day in days if day <= last_day), self.window):
            report = _create_report(period, servers, options)
            if not (has_damage and report.needs_damaged_file()):
                yield report

    def _find_stale_reports(self) -> Iterator[NightlyReport]:
        return (report for report in self._list_reports() if not is_fresh(report))

    def _find_unpublished_output(self) -> str | None:
        if report := next(self._find_stale_reports(), None):
            return f"{report.title} must run first"
        periods = (report.period for report in self._list_reports())
        return None if self.index.is_current(periods) else "index.html is out of date"

    def _list_errors(self) -> list[str]:
        """Return a message for each kind of data that the reports lack."""
        dest, damaged = shorten_path(self.dest), self.history.get_damaged_files()
        messages_and_hints = (
            (
                self.ingest.get_file_errors(),
                "All other logs are stored and reported. Each run fails until that is resolved.",
            ),
            (
                self.history.load_catalog().unreported_errors,
                "The reports are published without these lines, which are kept: see rejected.tsv "
                f"in {dest}/{self.window.name} or in their day's report. They will not fail "
                "another run.",
            ),
            (
                [
                    f"The history file {dest}/{HISTORY}/{name} {how}."
                    for name, how in damaged.items()
                ],
                "Reports that need it are not rebuilt. Restore it from a backup, or discard its "
                f"records with: nightmill prune {shlex.quote(dest)} --damaged --yes",
            ),
        )
        errors = []
        for messages, hint in messages_and_hints:
            if messages:
                omitted_count = len(messages) - MAX_ERRORS_SHOWN
                omitted = [f"Files with such errors that are not shown: {omitted_count:,}."]
                lines = [*messages[:MAX_ERRORS_SHOWN], *omitted * (omitted_count > 0), hint]
                errors.append("\n".join(lines))
        return errors

    def _is_published(self) -> bool:
        try:
            return self._find_unpublished_output() is None
        except NightmillError, OSError:
            return False


@cache  # Each batch of reports, and each date of a range, lists all days again.
def _create_report(
    period: Period, servers: tuple[str, ...], options: tuple[tuple[str, Any], ...]
) -> NightlyReport:
    return NightlyReport(
        root=period.root,
        last_day=period.last_day,
        window_days=period.window_days,
        servers=servers,
        **dict(options),
    )
