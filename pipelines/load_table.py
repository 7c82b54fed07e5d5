"""`LoadTable`: the rows of Nightmill outputs into a database table."""

import os
from contextlib import suppress
from typing import Any, override

import luigi
from luigi.task import flatten

from tasks.core.freshness import unwrap_tasks
from tasks.core.job_task import EngineOptions
from tasks.core.templates import PathTemplate
from tasks.database.parameters import DatabaseParameter
from tasks.database.url import DatabaseUrl
from tasks.errors import NightmillError
from tasks.runtime.context import get_run_context
from tasks.runtime.parameters import Source
from tasks.runtime.run_record import RunRecord
from tasks.targets.directory import OutputDirectory
lazy from tasks.database.output_table import OutputRebuiltError, OutputTable

MAX_ATTEMPTS = 3


class LoadTable(EngineOptions):
    """Loads an output into a table, replacing the rows that it loaded from that output before.

    It loads the outputs of `requires()`, or `source` if that gives none. A subclass may set
    `database`, `table` and `source` as plain class attributes; `source` is then a template. The
    engine options only pass on to tasks made with `clone`.

    ```
    class LoadDaily(LoadTable):
        date = luigi.DateParameter()
        database = "sqlite:///shop.db"
        table = "daily"

        def requires(self):
            return self.clone(Daily)
    ```
    """

    source: str | None = Source(default=None, description="The output directory to load.")
    database: DatabaseUrl | str = DatabaseParameter()
    table: str = luigi.Parameter(description="The table to load. It is created if missing.")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isinstance(template := cls.source, str | os.PathLike):
            cls.source = PathTemplate(os.fspath(template))  # type: ignore[assignment]

    @property
    @override
    def title(self) -> str:
        return " ".join(filter(None, (self.task_family, self.get_date())))

    @property
    @override
    def output_location(self) -> str:
        return f"{self.table} in {self._get_url()}"

    def get_outputs(self) -> list[OutputDirectory]:
        """Return the output directories to load."""
        targets = flatten([task.output() for task in unwrap_tasks(flatten(self.requires()))])
        if outputs := [target for target in targets if isinstance(target, OutputDirectory)]:
            return outputs
        if not self.source:
            raise NightmillError(
                f"{self.task_family} needs --source, or a Nightmill output in its requires()."
            )
        return [OutputDirectory(self.source)]

    @override
    def get_stale_reason(self) -> str | None:
        outputs = self.get_outputs()
        for output, loaded in zip(outputs, self._get_table().find_loaded(outputs), strict=True):
            manifest = output.read_manifest()
            if not (loaded and manifest):
                return "not loaded yet"
            if loaded.build_id != manifest.build_id:
                return f"{os.path.basename(output)} was rebuilt"
        return None

    @override
    def get_run_record(self) -> RunRecord | None:
        try:
            builds = self._get_table().find_loaded(self.get_outputs())
        except NightmillError, OSError:
            return None
        records = [build.run_record for build in builds if build]
        own_records = [record for record in records if record.run_id == get_run_context().id]
        if not (records := own_records or records):
            return None
        return RunRecord(
            records[0].run_id,
            sum(record.seconds for record in records),
            {"loaded_rows": sum(record.counters["loaded_rows"] for record in records)},
        )

    @override
    def get_build_id(self) -> str:
        builds = self._get_table().find_loaded(self.get_outputs())
        return " ".join(f"{b.build_id}:{b.run_record.run_id}" for b in builds if b)

    @override
    def execute(self) -> None:
        for _ in range(MAX_ATTEMPTS - 1):
            with suppress(OutputRebuiltError):
                return self._load()
        return self._load()

    def _load(self) -> None:
        row_count = self._get_table().load(self.get_outputs(), get_run_context().id)
        self.report_counters({"loaded_rows": row_count})

    def _get_url(self) -> DatabaseUrl:
        return DatabaseUrl.parse(self.database) if isinstance(self.database, str) else self.database

    def _get_table(self) -> OutputTable:
        return OutputTable(self._get_url().get_database(), self.table)
