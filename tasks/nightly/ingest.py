"""The one task that reads logs: it adds their unread lines to the history.

It has no date, so all the dates of a run share it, and it stores records of any day.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import override

from tasks.checkpoints.checkpoint import LogCheckpoint, ReadPlan
from tasks.core.ingest_task import IngestBatch, IngestOptions, IngestTask, Listings
from tasks.errors import NightmillError
from tasks.formats.files import FileRange
from tasks.nightly import layout
from tasks.nightly.catalog import LogFormats
from tasks.nightly.failures import NightlyTask
from tasks.nightly.history import History
from tasks.nightly.migration import migrate_history, needs_migration
from tasks.nightly.options import (
    PerServerParameter,
    PerServerValue,
    ServersParameter,
    TimezoneParameter,
)
from tasks.runtime.context import get_run_context
from tasks.runtime.parameters import Location
from tasks.runtime.run_record import RunRecord
from tasks.targets.sources import get_source_permissions
lazy from tasks.formats.log_formats import validate_log_options
lazy from tasks.nightly.batch import BatchWriter, list_reject_errors
lazy from tasks.nightly.reparse import reparse_rejects

MAX_RECENT_RUNS = 10


class LogOptions(NightlyTask, IngestOptions):
    """The options that decide what the history holds."""

    logs: Sequence[tuple[str, str]] = ServersParameter(
        description="Each server's name and logs, as JSON."
    )
    dest: str = Location(description="The directory for the reports and their history.")
    timezone: str = TimezoneParameter(default="UTC", description="Where days begin and end.")
    log_format: PerServerValue | None = PerServerParameter(  # type: ignore[assignment]
        default=None,
        description="A preset or a format string, or a JSON object with one for each server.",
    )
    client_field: PerServerValue | None = PerServerParameter(  # type: ignore[assignment]
        default=None,
        description="The variable that holds the client, or a JSON object with one per server.",
    )

    @property
    def root(self) -> str:  # type: ignore[override]
        return self.dest

    @property
    def history(self) -> History:
        return History(self.dest)


class NightlyIngest(IngestTask, LogOptions):
    """Stores the unread lines of all servers' logs as the history's next batch."""

    job = "tasks.jobs.nightly.ingest:IngestJob"

    @property
    def title(self) -> str:
        return "Ingest"

    @property
    def output_location(self) -> str:
        return str(self.history.path)

    @cached_property
    def _log_formats(self) -> LogFormats:
        servers = dict(self.logs)
        formats = self.log_format.resolve(servers) if self.log_format else {}
        fields = self.client_field.resolve(servers) if self.client_field else {}
        return {server: (formats.get(server), fields.get(server)) for server in servers}

    @property
    def _run_key(self) -> str:
        return f"{get_run_context().id} {self.task_id}"

    @override
    def job_args(self) -> list[str]:
        return [f"--timezone={self.timezone}"]

    @override
    def get_log_sources(self) -> dict[str, tuple[str, str]]:
        return {server: (source, f"--logs {server}") for server, source in self.logs}

    @override
    def read_checkpoints(self) -> dict[str, LogCheckpoint]:
        stored = self.history.load_catalog().checkpoints
        return {server: LogCheckpoint.from_json(value) for server, value in stored.items()}

    @override
    def validate_destination(self) -> None:
        layout.validate_root(self.dest, [source for _, source in self.logs])
        self.history.validate(self.timezone)
        for server, options in self._find_changed_formats().items():
            try:
                validate_log_options(*options)
            except NightmillError as error:
                raise NightmillError(f"Server {server}: {error}") from None

    @override
    def get_stale_reason(self) -> str | None:
        catalog = self.history.load_catalog()
        if self._run_key in catalog.recent_runs:
            return None  # Lines that were logged since are for the next run.
        if catalog.timezone != self.timezone:
            self.validate_destination()
        if catalog.obsolete_paths or needs_migration(catalog):
            return "the history must be migrated or pruned"
        if self._find_changed_formats():
            return "--log-format or --client-field changed"
        servers = self.find_changed_logs()
        return f"the logs of {', '.join(servers)} changed" if servers else None

    @override
    def get_run_record(self) -> RunRecord | None:
        try:
            records = self.history.load_catalog().recent_runs
        except NightmillError, OSError:
            return None
        return records.get(self._run_key) or next(reversed(records.values()), None)

    @override
    def get_rejects_hint(self) -> str:
        return "see rejected.tsv in the reports"

    @override
    def get_summary_notes(self) -> Iterator[str]:
        yield from super().get_summary_notes()
        if (record := self.get_run_record()) and (count := record.counters.get("pruned_records")):
            yield f"Ingest discarded {count:,} records of days that have been pruned."

    @override
    def clean_up_workspace(self) -> None:
        self.history.clean_up_workspace()

    @override
    def execute(self) -> None:
        self.validate_destination()
        if needs_migration(self.history.load_catalog()):
            with self.open_workspace() as workspace:
                migrate_history(self.history, workspace)
        if self.history.exists() and (changed := self._find_changed_formats()):
            with self.open_workspace() as workspace:
                reparse_rejects(self.history, changed, workspace)
        self.ingest()  # `Nightly` reports bad files, after it has published everything else.

    @override
    def open_workspace(self) -> AbstractContextManager[Path]:
        files = []
        for source, option in self.get_log_sources().values():
            with suppress(NightmillError):  # The ingest stores the error.
                files += self.list_source_files(source, option)
        self.history.restrict(get_source_permissions(files))
        return self.history.lock_for_writing()

    @override
    def plan_reads(
        self,
        checkpoints: Mapping[str, LogCheckpoint],
        listings: Listings,
        excluded: Mapping[str, str],
    ) -> dict[str, ReadPlan]:
        self.history.validate(self.timezone)  # Another run may have created it meanwhile.
        self._refuse_renamed_servers(checkpoints, listings)
        return super().plan_reads(checkpoints, listings, excluded)

    @override
    def commit(self, batch: IngestBatch) -> bool:
        catalog = replace(self.history.load_catalog(), timezone=self.timezone)
        batch_directory, batch_number = None, len(catalog.batches) + 1
        unread_files = {
            path: catalog.unread_files.get(path, batch_number)
            for checkpoint in batch.checkpoints.values()
            for path in checkpoint.errors
        }
        if batch.ranges:
            writer, line_stats = (
                BatchWriter(batch.workspace / "batch", catalog),
                batch.result.line_stats,
            )
            writer.add_job_output(batch.parts_directory.iterdir(), line_stats, self.encoding)
            if writer.pruned_count:
                batch.result.counters["pruned_records"] = writer.pruned_count
            errors = list_reject_errors(line_stats, self.encoding, self.max_rejected)
            catalog = replace(
                writer.finish(batch.get_run_record()),
                unreported_errors=[*catalog.unreported_errors, *errors],
            )
            batch_directory = writer.directory
        checkpoints = {server: value.to_json() for server, value in batch.checkpoints.items()}
        recent_runs = [*catalog.recent_runs.items(), (self._run_key, batch.get_run_record())]
        catalog = replace(
            catalog,
            checkpoints=catalog.checkpoints | checkpoints,
            log_formats=catalog.log_formats | self._log_formats,
            unread_files=unread_files,
            recent_runs=dict(recent_runs[-MAX_RECENT_RUNS:]),
        )
        self.history.commit(catalog, batch_directory)
        return True

    @override
    def _add_log_options(self, file_range: FileRange) -> FileRange:
        log_format, client_field = self._log_formats[file_range.label]
        return replace(file_range, log_format=log_format, client_field=client_field)

    def _find_changed_formats(self) -> LogFormats:
        stored = self.history.load_catalog().log_formats
        return {
            s: new for s, new in self._log_formats.items() if new != stored.get(s, (None, None))
        }

    def _refuse_renamed_servers(
        self, checkpoints: Mapping[str, LogCheckpoint], listings: Listings
    ) -> None:
        for old_name in checkpoints.keys() - self.get_log_sources().keys():
            for new_name, files in listings.items():
                is_new = not checkpoints.get(new_name, LogCheckpoint()).logs
                if is_new and any(
                    file.size and checkpoints[old_name].is_fully_read([file], self.encoding)
                    for file in files
                ):
                    raise NightmillError(
                        f"The logs of {new_name} have been read as those of {old_name}, and would "
                        f"count twice. Call the server {old_name} in --logs, or choose another "
                        "--dest."
                    )
