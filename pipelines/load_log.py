"""`LoadLog`: logs into a database table, each record exactly once.

The job turns the unread lines into TSV files. This process then loads those and stores the
checkpoint in one transaction.
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import override

import luigi

from tasks.checkpoints.checkpoint import LogCheckpoint
from tasks.checkpoints.scanning import is_record
from tasks.core.ingest_task import IngestBatch, IngestTask
from tasks.database.parameters import DatabaseParameter
from tasks.database.url import DatabaseUrl
from tasks.engines.interface import JobResult
from tasks.errors import NightmillError
from tasks.filesystems.urls import redact_secrets
from tasks.formats.blocks import read_chunks
from tasks.formats.files import FileRange
from tasks.formats.line_stats import LineStats
from tasks.runtime.context import get_run_context
from tasks.runtime.parameters import Source
from tasks.runtime.run_record import RunRecord
from tasks.targets.rejects import Rejects
from tasks.targets.sources import get_source_permissions
lazy from tasks.database.interface import UnstorableValueError
lazy from tasks.database.log_table import LogTable
lazy from tasks.formats.logs import Logs


class LoadLog(IngestTask):
    """One row of `server time client method url status size referrer agent` per log record."""

    job = "tasks.jobs.load_log:LoadLogJob"
    source: str = Source(description="The logs: a file, a directory, a glob or a URL.")
    database: DatabaseUrl = DatabaseParameter()
    table: str = luigi.Parameter(description="The table to append to. It is created if missing.")
    server: str = luigi.Parameter(default="", description="The server that wrote the logs.")

    @property
    @override
    def output_location(self) -> str:
        return f"{self.table} in {self.database}"

    @override
    def get_rejects_hint(self) -> str:
        return "see the table nightmill_rejected"

    @override
    def get_log_sources(self) -> dict[str, tuple[str, str]]:
        return {self.server: (self.source, "--source")}

    @override
    def read_checkpoints(self) -> dict[str, LogCheckpoint]:
        return {self.server: self._get_table().read_state().checkpoint}

    @override
    def get_stale_reason(self) -> str | None:
        self.list_source_files(self.source)  # A missing source is an error in any state.
        state = self._get_table().read_state()
        if not state.run_records:
            return "not loaded yet"
        if path := next(iter(state.checkpoint.errors), None):
            return f"{path} was not loaded"
        if any(record.run_id == get_run_context().id for record in state.run_records):
            return None  # Lines written since then are for the next run.
        path = self.find_changed_logs({self.server: state.checkpoint}).get(self.server)
        return path and f"{path} may have new lines"

    @override
    def get_run_record(self) -> RunRecord | None:
        try:
            records = self._get_table().read_state().run_records
        except NightmillError:
            return None
        own_records = [record for record in records if record.run_id == get_run_context().id]
        return (own_records or records)[-1] if records else None

    @override
    def find_rejected_files(self, result: JobResult, ranges: Sequence[FileRange]) -> dict[str, str]:
        """Apply `max_rejected` to each whole file, of which the job may have read only a part."""
        stats_by_path: dict[str, list[LineStats]] = defaultdict(list)
        for stats in result.line_stats:
            stats_by_path[stats.path].append(stats)
        last_ranges = {file_range.path: file_range for file_range in ranges}
        errors = {}
        for path, line_stats in stats_by_path.items():
            error = self._find_rejects_error(line_stats)
            if error and last_ranges[path].start:
                whole_file = replace(
                    last_ranges[path],
                    start=0,
                    log_format=self.log_format,
                    client_field=self.client_field,
                )
                batches = (parse() for parse in Logs("time").read([whole_file], self.encoding))
                error = self._find_rejects_error([s for batch in batches for s in batch.line_stats])
            if error:
                errors[path] = error
        return errors

    @override
    def commit(self, batch: IngestBatch) -> bool:
        database = self.database.get_database()
        database.create(get_source_permissions(batch.files))
        try:
            return self._get_table().append(
                batch.previous_checkpoints[self.server],
                batch.checkpoints[self.server],
                sorted(batch.parts_directory.iterdir()),
                list(Rejects(batch.result.line_stats, self.encoding).rows()),
                batch.get_run_record,
            )
        except UnstorableValueError as error:
            line = _find_character(error.character, batch.ranges, self.encoding) or "a record"
            hint = " Use a database whose encoding is UTF8." if error.character else ""
            raise NightmillError(f"{database.name} cannot store {line}: {error}.{hint}") from None

    def _get_table(self) -> LogTable:
        return LogTable(self.database.get_database(), self.table, self.server)

    def _find_rejects_error(self, line_stats: Sequence[LineStats]) -> str | None:
        try:
            Rejects(line_stats, self.encoding).check(self.max_rejected)
        except NightmillError as error:
            return str(error)
        return None


def _find_character(character: str, ranges: Sequence[FileRange], encoding: str) -> str | None:
    """Return the file and line of the first record with `character`, literally or escaped."""
    if not character:
        return None
    spellings = [character.encode(), json.dumps(character).strip('"').encode()]
    spellings.append(b"".join(rb"\x%02x" % byte for byte in character.encode()))
    with suppress(UnicodeError):
        spellings.append(character.encode(encoding))
    pattern = re.compile(b"|".join(map(re.escape, spellings)), re.IGNORECASE)
    for file_range in ranges:
        for chunk in read_chunks(file_range, encoding):
            for index, line in enumerate(chunk.data.split(b"\n")):
                if not (pattern.search(line) and is_record(line)):
                    continue
                line_number = chunk.get_line_number(index, encoding)
                return f"{character!r} in {redact_secrets(file_range.path)}, line {line_number}"
    return None
