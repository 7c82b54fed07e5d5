"""The jobs behind one report. A day and a window differ only in the source of their aggregate."""

from functools import cached_property
from typing import ClassVar, override

import luigi
from luigi.task import flatten

from tasks.cache import CacheFile
from tasks.core.inputs import TaskInput, get_target_inputs
from tasks.filesystems.permissions import Permissions, intersect_permissions
from tasks.mapreduce import MapReduceTask
from tasks.nightly.failures import NightlyTask
from tasks.nightly.history import History
from tasks.nightly.layout import AGGREGATE, Period
from tasks.nightly.options import ReportOptions
from tasks.nightly.sliding import plan_incremental_merge
from tasks.runtime.parameters import Count, Location
from tasks.targets.sources import SourceFile


class PeriodTask(NightlyTask, ReportOptions):
    """Base of the tasks about one day or window. Subclasses set `label`."""

    root: str = Location(description="Nightly's destination.")
    last_day: str = luigi.Parameter(description="The day, or the last day of the window.")
    window_days: int | None = Count(default=None, description="Omit it for a single day.")
    max_rejected, log_format, client_field = 0.0, None, None  # Not parameters: no log is read.

    label: ClassVar[str]

    @property
    def title(self) -> str:
        return f"{self.label} {self.period}"

    @cached_property
    def period(self) -> Period:
        return Period(self.root, self.last_day, self.window_days)

    @cached_property
    def aggregate(self) -> NightlyStep:
        """The task that publishes the period's aggregate."""
        task: NightlyStep = self.clone(NightlyMerge if self.window_days else NightlyTally)
        return task

    def create_aggregate_task(self, day: str) -> NightlyTally:
        task: NightlyTally = self.clone(NightlyTally, last_day=day, window_days=None)
        return task


class NightlyStep(PeriodTask, MapReduceTask):
    """A job that publishes in `_steps/`. Subclasses set `job`, `label` and `directory_name`."""

    directory_name: ClassVar[str]
    source = None
    is_incremental = False  # Cached segments would hold personal data that `prune` does not find.

    @property
    def dest(self) -> str:  # type: ignore[override]
        return self.period.get_step_path(self.directory_name)

    @override
    def get_data_inputs(self) -> list[TaskInput]:
        return get_target_inputs(flatten(self.requires()))

    @override
    def get_permissions(self) -> Permissions:
        history = History(self.root)
        return intersect_permissions([history.get_permissions(), super().get_permissions()])


class NightlyTally(NightlyStep):
    """Aggregates one day's records. The class name is stored in manifests."""

    job = "tasks.jobs.nightly.aggregate:AggregateRecords"
    label, directory_name = "Aggregate", AGGREGATE
    width = 0  # Not a parameter here, so a change of --width keeps the aggregates.

    @override
    def cache(self) -> list[CacheFile]:
        return self.get_topics_cache()

    @override
    def job_args(self) -> list[str]:
        topics = [f"--topics={entry.name}" for entry in self.cache()]
        return [*topics, f"--topics-encoding={self.encoding}"]

    @override
    def get_job_inputs(self) -> tuple[list[SourceFile], str]:
        return History(self.root).list_record_files(self.period.last_day), "utf-8"

    @override
    def get_tracked_files(self) -> list[SourceFile]:
        return super().get_tracked_files() + self.get_job_inputs()[0]


class NightlyMerge(NightlyStep):
    """Sums the aggregates of a window's days."""

    job = "tasks.jobs.nightly.aggregate:MergeAggregates"
    label, directory_name = "Merge", AGGREGATE
    width = 0

    def requires(self) -> list[NightlyTally]:
        days = self.period.select_days(History(self.root).load_catalog().records)
        return [self.create_aggregate_task(day) for day in days]

    @override
    def get_job_inputs(self) -> tuple[list[SourceFile], str]:
        parts = plan_incremental_merge(self.output(), self.get_build_spec())
        return parts or [part for output in self.input() for part in output.list_parts()], "utf-8"


class ClientStep(NightlyStep):
    """A job that reads the clients' rows of the period's aggregate."""

    def requires(self) -> NightlyStep:
        return self.aggregate


class NightlyServers(ClientStep):
    """Rows of `client server`: the reduce join."""

    job = "tasks.jobs.nightly.clients:PreferredServer"
    label, directory_name = "Preferred servers", "servers"


class NightlyTopics(ClientStep):
    """Rows of `client topic`: the reducer of the map join, whose mapper is the aggregate's."""

    job = "tasks.jobs.nightly.clients:FavouriteTopic"
    label, directory_name = "Favourite topics", "topics"


class NightlyHistogram(ClientStep):
    """Rows of `low high clients`."""

    job = "tasks.jobs.nightly.clients:RequestHistogram"
    label, directory_name = "Histogram", "histogram"

    @override
    def job_args(self) -> list[str]:
        return [f"--width={self.width}"]
