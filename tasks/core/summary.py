"""The table that ends a run of the `luigi` command."""

import re
from collections.abc import Iterator, Sequence
from typing import override

import luigi

from tasks.core.freshness import TrackedTask
from tasks.core.task import NightmillTask
from tasks.monitoring.model import count_output_records
from tasks.runtime.context import RunContext
from tasks.runtime.listener import RunListener, ScheduledTask
from tasks.runtime.messages import sanitize_message
from tasks.runtime.run_record import RunRecord
from tasks.runtime.terminal import format_table, shorten_path

MAX_ROWS = 20
MAX_EXPIRED_OUTPUTS = 3
HEADER = ("job", "state", "records in", "records out", "seconds", "output")

type Row = tuple[object, ...]


class Summary(RunListener):
    """Collects the tasks of a run, and prints a row for each of Nightmill's."""

    def __init__(self, run_context: RunContext) -> None:
        self._run_context = run_context
        self._tasks: dict[luigi.Task, ScheduledTask] = {}
        self._records: dict[luigi.Task, RunRecord | None] = {}  # Of the complete tasks.
        self._roots: Sequence[luigi.Task] = ()

    @override
    def on_run_started(
        self, run_id: str, roots: Sequence[luigi.Task], scheduler_url: str | None
    ) -> None:
        self._roots = roots

    @override
    def on_tasks_scheduled(self, tasks: Sequence[ScheduledTask]) -> None:
        self._tasks |= {item.task: item for item in tasks if isinstance(item.task, TrackedTask)}
        self._records |= {item.task: item.record for item in tasks if item.state == "fresh"}

    @override
    def on_attempt_ended(
        self, task: luigi.Task, record: RunRecord | None, error: str | None
    ) -> None:
        if error is None:
            self._records[task] = record

    @override
    def on_run_ended(self, status: str, cause: str | None) -> None:
        tasks = sorted(self._tasks, key=lambda task: task in self._roots)
        rows = [self._get_row(task) for task in tasks]
        for is_minor in (_is_finished_step, _is_fresh):
            if len(rows) > MAX_ROWS:
                rows = [row for row in rows[:-1] if not is_minor(row)] + rows[-1:]
        if rows:
            print(format_table([HEADER, *rows]))
        if hidden_count := len(tasks) - len(rows):
            print(f"Not shown: {hidden_count} finished steps and fresh jobs.")
        for note in self._get_notes(tasks):
            print(sanitize_message(note))

    def _get_row(self, task: luigi.Task) -> Row:
        title, location = self._tasks[task].title, shorten_path(self._tasks[task].output_location)
        if not (record := self._records.get(task)):
            return title, "fresh" if task in self._records else "not done", *[None] * 3, location
        counters, output_count = record.counters, count_output_records(record.counters)
        state = "ran" if record.run_id == self._run_context.id else "fresh"
        input_count = counters.get("map_input_records")
        return title, state, input_count, output_count, float(record.seconds), location

    def _get_notes(self, tasks: Sequence[luigi.Task]) -> Iterator[str]:
        expired = sorted(self._run_context.expired_inputs.items(), reverse=True)
        for dest, source in expired[:MAX_EXPIRED_OUTPUTS]:
            yield f"{shorten_path(dest)} is kept as it is: {shorten_path(source)} has expired."
        if expired[MAX_EXPIRED_OUTPUTS:]:
            yield f"So are {len(expired) - MAX_EXPIRED_OUTPUTS:,} more outputs with expired input."
        for task in tasks:
            if isinstance(task, NightmillTask) and self._records.get(task):
                yield from task.get_summary_notes()


def _is_fresh(row: Row) -> bool:
    return row[1] == "fresh"


def _is_finished_step(row: Row) -> bool:
    return row[1] != "not done" and re.search("[._]steps/", str(row[-1])) is not None
