"""`ExportTable`: a database table as CSV files.

This process copies one consistent state of the table to scratch, and the job turns that into CSV.
"""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import override

import luigi

from tasks.core.inputs import TaskInput
from tasks.database.parameters import DatabaseParameter
from tasks.database.url import DatabaseUrl
from tasks.engines.interface import JobResult
from tasks.filesystems.permissions import Permissions
from tasks.filesystems.urls import is_url
from tasks.formats.files import FileRange
from tasks.mapreduce import MapReduceTask
from tasks.runtime.context import get_run_context
from tasks.targets.manifest import BuildSpec
lazy from tasks.database.snapshot import Snapshot, take_snapshot, validate_table


class ExportTable(MapReduceTask):
    """Exports a table as CSV parts. NULL is an empty cell, and the empty string is `""`."""

    job = "tasks.jobs.export_table:ExportTableJob"
    source = log_format = client_field = None
    database: DatabaseUrl = DatabaseParameter()
    table: str = luigi.Parameter(description="The table or view to export.")
    verbatim: bool = luigi.BoolParameter(
        description="Do not put an apostrophe before values that a spreadsheet takes for formulas."
    )

    _dump: tuple[Snapshot, Path] | None = None  # Set during `execute`.

    @override
    def get_data_inputs(self) -> list[TaskInput]:
        return []

    @override
    def get_permissions(self) -> Permissions:
        return self.database.get_database().get_permissions()

    @override
    def job_args(self) -> list[str]:
        columns = json.dumps(self._get_snapshot().columns)
        return [f"--columns={columns}", *["--verbatim"] * self.verbatim]

    @override
    def get_build_spec(self) -> BuildSpec:
        manifest = self.output().read_manifest()
        if manifest and manifest.run_id == get_run_context().id and not self._dump:
            # Changes to the table since this run exported it are for the next run.
            names = {"database": str(self.database), "table": self.table}
            return replace(manifest.build_spec, parameters=manifest.build_spec.parameters | names)
        snapshot = self._get_snapshot()
        sources = {f"table {self.table}": [snapshot.size, snapshot.digest]}
        return replace(super().get_build_spec(), sources=sources)

    @override
    def get_stale_reason(self) -> str | None:
        output = self.output()
        if output.read_manifest() or output.is_manifest_damaged():
            return super().get_stale_reason()
        # There is no digest to compare with, so the rows need not be read.
        validate_table(self.database.get_database(), self.table)
        return "not built yet"

    @override
    def execute(self) -> None:
        # The dump comes first, so that the build spec describes exactly the exported rows.
        parent = None if is_url(self.dest) else os.path.dirname(self.dest)
        with self.scratch_directory(parent) as scratch:
            with (path := scratch / "rows").open("wb") as file:
                self._dump = take_snapshot(self.database.get_database(), self.table, file), path
            try:
                super().execute()
            finally:
                self._dump = None

    @override
    def build(self, staging: str) -> JobResult:
        assert self._dump
        snapshot, path = self._dump
        inputs = [FileRange(str(path), snapshot.size, end=snapshot.size)]
        return self.run_job(inputs, staging, path.parent, encoding="utf-8")

    def _get_snapshot(self) -> Snapshot:
        if self._dump:
            return self._dump[0]
        return get_run_context().get_or_compute(
            (self.database, self.table),
            lambda: take_snapshot(self.database.get_database(), self.table),
        )
