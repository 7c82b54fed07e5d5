"""The base task that stores each record of growing, rotating logs exactly once."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, override

from tasks.checkpoints.checkpoint import LogChangedError, LogCheckpoint, ReadPlan
from tasks.core.job_task import EngineOptions, JobTask
from tasks.engines.interface import COUNTERS, JobResult
from tasks.errors import NightmillError
from tasks.filesystems.urls import redact_secrets
from tasks.formats.files import FileRange
from tasks.runtime import context
from tasks.runtime.parameters import ValidatedParameter
from tasks.runtime.run_record import RunRecord
from tasks.targets.sources import SourceFile, list_source_files

MAX_ATTEMPTS = 5  # cron may start logrotate, or another run, in the same minute.
MAX_EXCLUSION_ROUNDS = 50  # Each round runs the job again.
MAX_ERRORS_SHOWN = 10

type Listings = Mapping[str, Sequence[SourceFile]]


class ResumeAfterParameter(ValidatedParameter):
    """Comma-separated `ID:LINE` pairs."""

    expected = "ID:LINE as a refused file's message gives it, or several separated by commas"

    @override
    def convert(self, value: Any) -> str:
        if not re.fullmatch(r"(?:[0-9a-f]{8}:[0-9]{1,18}(?:,|$))+", value):
            raise ValueError
        return str(value)


class IngestOptions(EngineOptions):
    """The options of an `IngestTask`, for a task that passes them on to one."""

    resume_after: str | None = ResumeAfterParameter(
        default=None,
        significant=False,
        positional=False,
        description="ID:LINE, to read a log that was refused as edited from the line after LINE.",
    )


@dataclass(frozen=True)
class IngestBatch:
    """The job's output for the unread `ranges`, and the `checkpoints` to store with it.

    Both mappings of checkpoints are by server. A file can have several ranges.
    """

    previous_checkpoints: Mapping[str, LogCheckpoint]
    checkpoints: Mapping[str, LogCheckpoint]
    files: Sequence[SourceFile]  # All that were listed.
    ranges: Sequence[FileRange]  # Labelled with their server. If empty, no job ran.
    workspace: Path
    parts_directory: Path
    result: JobResult
    start_time: float  # By `time.monotonic`.

    def get_run_record(self) -> RunRecord:
        """Return the record of this ingest, with the time that it has taken so far."""
        seconds = round(time.monotonic() - self.start_time, 3)
        return RunRecord(context.get_run_context().id, seconds, self.result.counters)


class IngestTask(JobTask, IngestOptions):
    """Runs `job` on the unread lines of each server's logs, and commits the result.

    A subclass implements `get_log_sources`, `read_checkpoints` and `commit`, and as any
    `NightmillTask`, `get_stale_reason`, `get_run_record` and `output_location`. It may override
    `open_workspace`, `plan_reads` and `find_rejected_files`.

    A bad file is left out, and its error is stored in its server's checkpoint. That is a file that
    cannot be read, a refused edit, or one that an error of the job or of `commit` names.
    """

    def get_log_sources(self) -> Mapping[str, tuple[str, str]]:
        """Return each server's source pattern, and the option that names it in messages."""
        raise NotImplementedError

    def read_checkpoints(self) -> Mapping[str, LogCheckpoint]:
        """Return the stored checkpoint of each server that has one."""
        raise NotImplementedError

    def commit(self, batch: IngestBatch) -> bool:
        """Store the records and checkpoints of `batch` atomically.

        Returns:
            False, with nothing stored, if another run has replaced `batch.previous_checkpoints`.
        """
        raise NotImplementedError

    def open_workspace(self) -> AbstractContextManager[Path]:
        """Return a context that gives an empty directory, and encloses one attempt."""
        return self.scratch_directory()

    def plan_reads(
        self,
        checkpoints: Mapping[str, LogCheckpoint],
        listings: Listings,
        excluded: Mapping[str, str],
    ) -> dict[str, ReadPlan]:
        """Return the plan for each server in `listings`, without the paths in `excluded`."""
        pairs = re.findall(r"(\w+):(\d+)", self.resume_after or "")
        resume_after = {file_id: int(line_count) for file_id, line_count in pairs}
        return {
            server: checkpoints.get(server, LogCheckpoint()).plan_read(
                files, self.encoding, server, excluded=excluded, resume_after=resume_after
            )
            for server, files in listings.items()
        }

    def find_rejected_files(self, result: JobResult, ranges: Sequence[FileRange]) -> dict[str, str]:
        """Return the error message of each path whose records in `result` must not be stored."""
        return {}

    def find_changed_logs(
        self, checkpoints: Mapping[str, LogCheckpoint] | None = None
    ) -> dict[str, str]:
        """Return a bad or changed path for each server that has one. Opens no log.

        `checkpoints` defaults to the result of `read_checkpoints`.
        """
        checkpoints, changed = checkpoints or self.read_checkpoints(), {}
        for server, (source, option) in self.get_log_sources().items():
            checkpoint = checkpoints.get(server, LogCheckpoint())
            paths = [*checkpoint.errors] or (
                redact_secrets(file.path)
                for file in self.list_source_files(source, option)
                if not checkpoint.is_fully_read([file], self.encoding)
            )
            if path := next(iter(paths), None):
                changed[server] = path
        return changed

    def get_file_errors(self) -> list[str]:
        """Return the message of each file, or source, that the last ingest left out."""
        checkpoints = self.read_checkpoints()
        servers = [server for server in self.get_log_sources() if server in checkpoints]
        return [message for server in servers for message in checkpoints[server].errors.values()]

    @override
    def execute(self) -> None:
        """Ingest, and then fail if a file was left out."""
        self.ingest()
        if errors := self.get_file_errors():
            if (hidden_count := len(errors) - MAX_ERRORS_SHOWN) > 0:
                errors[MAX_ERRORS_SHOWN:] = [f"{hidden_count:,} more files have errors."]
            raise NightmillError("\n".join([*errors, "Any other files have been stored."]))

    def ingest(self) -> None:
        """Store the unread records of all good files, starting again if a log is rotated."""
        start_time = time.monotonic()
        self._list_logs()  # A wrong source must not leave a workspace behind.
        excluded: dict[str, str] = {}
        attempt_count = round_count = 0
        while attempt_count < MAX_ATTEMPTS and round_count < MAX_EXCLUSION_ROUNDS:
            try:
                with self.open_workspace() as workspace:
                    if self._attempt_ingest(workspace, excluded, start_time):
                        return
                message = f"Other runs keep writing {self.output_location}. Run again after them."
                attempt_count += 1
            except LogChangedError as error:
                message, excluded = str(error), {}  # The excluded paths may be other files now.
                attempt_count += 1
            except _BadFilesError as error:
                message, excluded = next(iter(error.messages.values())), excluded | error.messages
                round_count += 1
        raise NightmillError(message)

    def _attempt_ingest(
        self, workspace: Path, excluded: Mapping[str, str], start_time: float
    ) -> bool:
        previous = self.read_checkpoints()
        listings, source_errors = self._list_logs()
        plans = self.plan_reads(previous, listings, excluded)
        ranges = [file_range for plan in plans.values() for file_range in plan.ranges]
        (parts_directory := workspace / "parts").mkdir()
        try:
            result = JobResult(dict.fromkeys(COUNTERS, 0))
            if ranges:
                with self.scratch_directory(str(workspace)) as scratch:
                    result = self.run_job(ranges, str(parts_directory), scratch)
            if rejected := self.find_rejected_files(result, ranges):
                raise _BadFilesError(rejected)
            self._verify(plans)
            rejected_lines = [text for stats in result.line_stats for _, text in stats.samples]
            checkpoints = {
                name: plan.get_checkpoint(rejected_lines) for name, plan in plans.items()
            }
            for server, errors in source_errors.items():
                checkpoints[server] = replace(previous.get(server, LogCheckpoint()), errors=errors)
            batch = IngestBatch(
                previous_checkpoints={s: previous.get(s, LogCheckpoint()) for s in checkpoints},
                checkpoints=checkpoints,
                files=[file for files in listings.values() for file in files],
                ranges=ranges,
                workspace=workspace,
                parts_directory=parts_directory,
                result=result,
                start_time=start_time,
            )
            if not self.commit(batch):
                return False
        except (NightmillError, OSError, _BadFilesError) as error:
            self._verify(plans)  # A rotation would explain the error.
            if isinstance(error, NightmillError) and (path := _find_named_path(error, ranges)):
                raise _BadFilesError({path: str(error)}) from error
            raise
        self.report_counters(result.counters)
        return True

    def _list_logs(self) -> tuple[Listings, dict[str, dict[str, str]]]:
        """Return each server's files, and the errors of servers that cannot be listed.

        Raises:
            NightmillError: No server can be listed.
        """
        listings, errors = {}, {}
        sources = self.get_log_sources()
        for server, (source, option) in sources.items():
            try:
                listings[server] = list_source_files(source, option)
            except NightmillError as error:
                errors[server] = {redact_secrets(source): redact_secrets(str(error))}
                if len(errors) == len(sources):
                    raise
        return listings, errors

    def _verify(self, plans: Mapping[str, ReadPlan]) -> None:
        listings, _ = self._list_logs()
        for server, plan in plans.items():
            plan.verify(listings.get(server, ()))


class _BadFilesError(Exception):
    """The attempt must be repeated without the paths in `messages`."""

    def __init__(self, messages: Mapping[str, str]) -> None:
        super().__init__()
        self.messages = dict(messages)


def _find_named_path(error: NightmillError, ranges: Sequence[FileRange]) -> str | None:
    """Return the longest path of `ranges` that the message of `error` has."""
    if isinstance(error, LogChangedError):
        return None
    message = redact_secrets(str(error))
    paths = (file_range.path for file_range in ranges if redact_secrets(file_range.path) in message)
    return max(paths, key=len, default=None)
