"""The listener that records a run in the history."""

import functools
import getpass
import hashlib
import os
import re
import socket
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Concatenate, override

import luigi
from luigi.task_register import Register

from tasks.monitoring import identity
from tasks.monitoring.command import format_command, get_process_arguments
from tasks.monitoring.model import Attempt, RunEntry, Status, TaskEntry, count_output_records
from tasks.monitoring.redaction import Redactor
from tasks.monitoring.store import Retention
from tasks.monitoring.writer import RunWriter
from tasks.runtime.listener import RunListener, RunStatus, ScheduledTask
from tasks.runtime.run_record import RunRecord

MAX_TEXT_LENGTH = 20_000
SCHEDULED_STATUSES = {
    "fresh": Status.FRESH,
    "pending": Status.PENDING,
    "missing": Status.MISSING,
    "refused": Status.FAILED,
}
# The text before a traceback, and the exception after its last frame.
_TRACEBACK = re.compile(r"(.*?)Traceback \(most recent call last\):.*\n  File .*?\n(?! )(.*)", re.S)

type Event[**P] = Callable[Concatenate[RunRecorder, P], None]


def _never_raise[**P](method: Event[P]) -> Event[P]:
    """Make an error in the event handler `method` a warning, so that it cannot fail the run."""

    @functools.wraps(method)
    def handle(self: RunRecorder, /, *arguments: P.args, **options: P.kwargs) -> None:
        if self._writer or method.__name__ == "on_run_started":
            try:
                method(self, *arguments, **options)
            except Exception as error:
                self._warn(error)

    return handle


class RunRecorder(RunListener):
    """Records one run, without its secrets. A failure to record is one line on stderr."""

    def __init__(self) -> None:
        self._writer: RunWriter = None  # type: ignore[assignment]  # Unless recording has started.
        self._redactor = Redactor()
        self._has_warned = False

    @override
    @_never_raise
    def on_run_started(
        self, run_id: str, roots: Sequence[luigi.Task], scheduler_url: str | None
    ) -> None:
        retention = Retention.from_config()
        if retention.keeps_runs:
            run = self._describe_run(run_id, roots)
            run.uses_scheduler = scheduler_url is not None
            writer = RunWriter(run, retention, scheduler_url)
            writer.start()
            self._writer = writer

    @override
    @_never_raise
    def on_tasks_scheduled(self, tasks: Sequence[ScheduledTask]) -> None:
        for scheduled in tasks:
            self._redactor.add_task(scheduled.task)
        with self._writer.lock:
            entries = [self._get_entry(scheduled.task.task_id) for scheduled in tasks]
            for scheduled, entry in zip(tasks, entries, strict=True):
                entry.name = self._redact(scheduled.title)
                entry.family = scheduled.task.task_family
                entry.status = SCHEDULED_STATUSES[scheduled.state]
                entry.output = self._redact(scheduled.output_location) or None
                entry.date = identity.get_task_date(scheduled.task)
                if scheduled.state == "refused":
                    entry.error, entry.traceback = self._split_error(scheduled.reason or "")
                else:
                    entry.reason = scheduled.reason and self._redact(scheduled.reason)
                self._add_requirements(entry, scheduled.requirement_ids)
            self._writer.run.task_count = len(self._writer.tasks)
            self._writer.save(entries)

    @override
    @_never_raise
    def on_requirements_added(self, task: luigi.Task, requirement_ids: Sequence[str]) -> None:
        with self._writer.lock:
            entry = self._end_attempt(task, Status.SUSPENDED)
            self._add_requirements(entry, requirement_ids)
            self._writer.save([entry])

    @override
    @_never_raise
    def on_attempt_started(self, task: luigi.Task, reason: str | None) -> None:
        with self._writer.lock:
            entry = self._writer.tasks[task.task_id]
            if reason and not entry.attempts:
                entry.reason = self._redact(reason)
            entry.status, entry.progress = Status.RUNNING, None
            entry.attempts.append(Attempt(time.time()))
            self._writer.save([entry])

    @override
    @_never_raise
    def on_attempt_ended(
        self, task: luigi.Task, record: RunRecord | None, error: str | None
    ) -> None:
        with self._writer.lock:
            entry = self._end_attempt(task, Status.SUCCEEDED if error is None else Status.FAILED)
            entry.error, entry.traceback = self._split_error(error) if error else (None, None)
            for attempt in entry.attempts[-1:]:
                attempt.error, attempt.traceback = entry.error, entry.traceback
            if error is None:
                self._writer.run.built_count += 1
            # A record of another run is not this attempt's work.
            if record and record.run_id == self._writer.run.id:
                entry.counters = {self._redact(n): count for n, count in record.counters.items()}
                self._add_record_counts(entry.counters)
            self._writer.save([entry])

    @override
    @_never_raise
    def on_run_ended(self, status: RunStatus, cause: str | None) -> None:
        failed = next((task for task in self._writer.tasks.values() if task.error), None)
        if failed and cause and cause.startswith(f"{failed.name}: "):
            cause = f"{failed.label}: {failed.error}"
        elif cause:
            cause, _ = self._split_error(cause)
        self._writer.close(Status(status), cause)
        if self._writer.error:
            self._warn(self._writer.error)

    def _describe_run(self, run_id: str, roots: Sequence[luigi.Task]) -> RunEntry:
        now, directory, arguments = time.time(), os.getcwd(), get_process_arguments()
        run = RunEntry(run_id, "luigi", now, now, user=_get_user(), host=socket.gethostname())
        pipeline_tasks = [identity.get_pipeline_task(root) for root in roots]
        self._redactor.add_arguments(arguments or [])
        for task in (*roots, *pipeline_tasks):
            self._redactor.add_task(task)
        if roots:
            run.task = ", ".join(dict.fromkeys(root.task_family for root in roots))
            run.date = identity.get_task_date(roots[0]) if len(roots) == 1 else None
            run.pipeline_name = ", ".join(dict.fromkeys(t.task_family for t in pipeline_tasks))
            target = identity.get_target(pipeline_tasks[0], directory)
            run.target = identity.mask_dates(self._redact(target))
            key = "\0".join((run.user, run.pipeline_name, run.target))
            run.pipeline_id = hashlib.sha256(key.encode()).hexdigest()[:12]
        else:
            families = set(Register.task_names())
            run.task = next((word for word in arguments or () if word in families), run.task)
            run.target = self._redact(directory)
        if arguments:
            arguments += identity.list_date_options(roots)
            run.command = format_command(arguments, directory, self._redactor)
        return run

    def _get_entry(self, task_id: str) -> TaskEntry:
        """Return the entry for `task_id`. A dynamic requirement has one before it is scheduled."""
        tasks = self._writer.tasks
        if task_id not in tasks:
            tasks[task_id] = TaskEntry(len(tasks), "", "")
        return tasks[task_id]

    def _add_requirements(self, entry: TaskEntry, requirement_ids: Sequence[str]) -> None:
        indexes = (self._get_entry(task_id).index for task_id in requirement_ids)
        entry.requirements = list(dict.fromkeys([*entry.requirements, *indexes]))

    def _end_attempt(self, task: luigi.Task, status: Status) -> TaskEntry:
        self._writer.read_reports()
        entry = self._writer.tasks[task.task_id]
        entry.status = status
        for attempt in entry.attempts[-1:]:
            attempt.status, attempt.ended = status, time.time()
        return entry

    def _add_record_counts(self, counters: Mapping[str, int]) -> None:
        run = self._writer.run
        if (input_count := counters.get("map_input_records")) is not None:
            run.input_records = (run.input_records or 0) + input_count
        if (output_count := count_output_records(counters)) is not None:
            run.output_records = (run.output_records or 0) + output_count

    def _split_error(self, error: str) -> tuple[str, str | None]:
        """Return the message in `error`, exception first, and `error` if it has a traceback."""
        error = self._redact(error).strip()
        if not (match := _TRACEBACK.match(error)):
            return error, None
        context = match[1].replace("Runtime error:", "").strip().removesuffix(":")
        return f"{match[2]}\n{context}".strip(), error

    def _redact(self, text: str) -> str:
        text = self._redactor.redact(text)
        if len(text) > MAX_TEXT_LENGTH:
            return f"{text[: MAX_TEXT_LENGTH // 2]}\n[...]\n{text[-MAX_TEXT_LENGTH // 2 :]}"
        return text

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            print(
                f"This run is not recorded in full: {self._redact(str(error)).rstrip('.')}. Set "
                "XDG_STATE_HOME to keep the history elsewhere, or [history] retention_days = 0 "
                "to keep none.",
                file=sys.stderr,
            )


def _get_user() -> str:
    with suppress(OSError):  # A container's user may have no name.
        return getpass.getuser()
    return str(os.getuid())
