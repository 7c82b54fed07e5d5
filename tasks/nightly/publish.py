"""The task that publishes one report.

A report outlives its steps. So its build spec names what the steps were built from, and it is
fresh whenever that is unchanged, even if the steps have expired.
"""

import hashlib
import json
import re
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, override

import luigi

from tasks.core.freshness import is_fresh
from tasks.core.inputs import TaskInput, describe_sources
from tasks.core.output_task import OutputTask
from tasks.engines.interface import JobResult
from tasks.errors import NightmillError
from tasks.filesystems.locks import scratch_directory
from tasks.filesystems.permissions import PUBLIC, Permissions
from tasks.jobcode.loader import JobCode, compute_code_digest
from tasks.nightly.catalog import Catalog
from tasks.nightly.history import History
from tasks.nightly.layout import AGGREGATE, Period, add_days
from tasks.nightly.steps import (
    NightlyHistogram,
    NightlyServers,
    NightlyStep,
    NightlyTally,
    NightlyTopics,
    PeriodTask,
)
from tasks.nightly.warnings import list_warnings
from tasks.runtime.context import get_run_context
from tasks.runtime.run_record import RunRecord
from tasks.targets.directory import OutputDirectory
from tasks.targets.manifest import BuildSpec, read_manifest
lazy from tasks.nightly.report.writer import ReportInputs, write_report

REPORT_PACKAGE = Path(__file__).with_name("report")


class NightlyReport(PeriodTask, OutputTask):
    """Writes the page, the summary and the full tables of one day or window."""

    servers: tuple[str, ...] = luigi.ListParameter(description="Those to show even if idle.")

    label = "Report"
    priority = 1  # Before a range's later dates, which would require the same reports.

    @property
    def dest(self) -> str:  # type: ignore[override]
        return f"{self.root}/{self.period.name}"

    @override
    def output(self) -> OutputDirectory:
        return self.period.get_report_directory()

    @cached_property
    def client_steps(self) -> dict[str, NightlyStep]:
        """The steps that read the aggregate, by directory name."""
        classes = [NightlyServers, *([NightlyTopics] if self.topics else []), NightlyHistogram]
        return {step.directory_name: self.clone(step) for step in classes}

    def requires(self) -> list[NightlyStep]:
        catalog = History(self.root).load_catalog()
        baselines = filter(None, self._get_baselines(catalog).values())
        days = [day for period in baselines for day in period.select_days(catalog.records)]
        return [self.aggregate, *self.client_steps.values(), *map(self.create_aggregate_task, days)]

    @override
    def get_inputs(self) -> list[TaskInput]:
        return [entry.get_input() for entry in self.get_topics_cache()]

    @override
    def get_permissions(self) -> Permissions:
        return PUBLIC  # The mode of the destination decides who can read the reports.

    @override
    def is_retained(self) -> bool:
        return self.get_stale_reason() is None

    @override
    def get_build_spec(self) -> BuildSpec:
        catalog = History(self.root).load_catalog()
        periods = [self.period, *filter(None, self._get_baselines(catalog).values())]
        records = {d: files for p in periods for d, files in p.select_days(catalog.records).items()}
        rejects = {n: size for p in periods for n, size in p.list_reject_files(catalog).items()}
        parameters = {
            "period": str(self.period),
            "servers": json.dumps(self.servers),
            "width": str(self.width),
            "encoding": self.encoding,
            "warnings": " ".join(list_warnings(self.period, catalog)),
        }
        sources: dict[str, list[Any]] = {
            **{
                day: [sum(files.values()), f"{len(files)} {catalog.day_bounds.get(day)}"]
                for day, files in records.items()
            },
            **{name: [size, ""] for name, size in rejects.items()},
            **{name: [0, ""] for name in self.period.list_undated_files(catalog)},
            **describe_sources(self.get_tracked_files()),
        }
        upstream = {
            Period("../..", day).get_step_path(AGGREGATE): self._get_aggregate_build_id(day)
            for day in records
        }
        code = get_run_context().get_or_compute(__name__, _compute_code_digest)
        return BuildSpec(self.task_family, parameters, code, sources=sources, upstream=upstream)

    @override
    def build(self, staging: str) -> JobResult:
        # This run's cached results do not show what another run has ingested since.
        steps = [*self.aggregate.get_requirements(), *self.requires()]
        if any(step.get_stale_reason() for step in steps):
            raise NightmillError(f"Another run added records to {self.dest}. Run again.")
        catalog = History(self.root).load_catalog()
        inputs = ReportInputs(
            period=self.period,
            catalog=catalog,
            servers=self.servers,
            width=self.width,
            client_outputs={name: step.output() for name, step in self.client_steps.items()},
            baselines=self._get_baselines(catalog),
            warnings=list(list_warnings(self.period, catalog)),
            stages=self._list_stages(catalog),
        )
        parent = Path(self.scratch or self.output().workspace)
        parent.mkdir(parents=True, exist_ok=True)
        with scratch_directory(parent) as scratch:
            return JobResult(write_report(inputs, Path(staging), scratch))

    def needs_damaged_file(self) -> bool:
        """Return whether building the report would read a damaged file of the history."""
        history = History(self.root)
        catalog, damaged = history.load_catalog(), history.get_damaged_files().keys()
        return not damaged.isdisjoint(self.period.list_reject_files(catalog)) or any(
            not damaged.isdisjoint(files) and not is_fresh(self.create_aggregate_task(day))
            for day, files in self.period.select_days(catalog.records).items()
        )

    def _get_baselines(self, catalog: Catalog) -> dict[str, Period | None]:
        """Return the periods to compare with, by label. One without whole data is None."""
        period, damaged = self.period, History(self.root).get_damaged_files().keys()
        offsets = {"day before": 1, "week before": 7}
        if period.window_days:
            offsets = {"previous window": period.window_days}
        baselines: dict[str, Period | None] = {}
        for label, offset in offsets.items():
            baseline = replace(period, last_day=add_days(period.last_day, -offset))
            records = baseline.select_days(catalog.records)
            names = chain(baseline.list_reject_files(catalog), *records.values())
            # A window that begins before the history does would be compared with fewer days.
            is_covered = records and (
                not period.window_days or min(catalog.records) <= baseline.first_day
            )
            baselines[label] = baseline if is_covered and damaged.isdisjoint(names) else None
        return baselines

    def _list_stages(self, catalog: Catalog) -> list[dict[str, list[RunRecord]]]:
        """Return the runs that led to the report, by stage and job."""

        def get_records(*steps: NightlyStep) -> list[RunRecord]:
            return [record for step in steps if (record := step.get_run_record())]

        stages = [
            {"Ingest": [catalog.batches[n - 1] for n in self.period.list_batch_numbers(catalog)]},
            {NightlyTally.label: get_records(*self.aggregate.get_requirements())},
            {self.aggregate.label: get_records(self.aggregate)},
            {step.label: get_records(step) for step in self.client_steps.values()},
        ]
        return [stage for stage in stages if any(stage.values())]

    def _get_aggregate_build_id(self, day: str) -> str:
        manifest = read_manifest(Period(self.root, day).get_step_path(AGGREGATE))
        return manifest.build_id if manifest and not manifest.reset else ""


def _compute_code_digest() -> str:
    """Return a digest of the steps' jobs and the report package that ignores comments."""
    parts = [
        # Its module imports the other steps' jobs.
        JobCode.of(NightlyServers.job).compute_digest(),
        *map(compute_code_digest, sorted(REPORT_PACKAGE.glob("*.py"))),
        *(
            re.sub(r"(?s)\s*\{#.*?#\}", "", path.read_text(encoding="utf-8"))
            for path in sorted(REPORT_PACKAGE.glob("templates/*"))
        ),
    ]
    return hashlib.sha256("".join(parts).encode()).hexdigest()
