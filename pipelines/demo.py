"""Every pipeline, run on sample data."""

import glob
import os
from collections.abc import Generator, Iterator
from datetime import timedelta
from itertools import chain, islice
from typing import Any

import luigi

from pipelines.compare_aggregation import CompareAggregation
from pipelines.drop_column import DropColumn
from pipelines.export_table import ExportTable
from pipelines.filter_log import FilterLog
from pipelines.interval_histogram import IntervalHistogram
from pipelines.load_log import LoadLog
from pipelines.map_join import MapJoin
from pipelines.median_size import MedianSize
from pipelines.nightly import Nightly
from pipelines.reduce_join import ReduceJoin
from pipelines.run_job import RunJob
from pipelines.samples import DAYS, FIRST_DAY, DemoSamples
from pipelines.word_count import WordCount
from tasks.core.job_task import EngineOptions
from tasks.errors import NightmillError
from tasks.filesystems.urls import is_url
from tasks.mapreduce import MapReduceTask
from tasks.runtime.parameters import Location
from tasks.runtime.run_record import RunRecord
from tasks.runtime.terminal import shorten_path

SHOWN_ROW_COUNT = 3


class Demo(EngineOptions):
    """Makes sample data, runs the pipelines, and prints the results and where they are."""

    dest: str = Location(default="nightmill-demo", description="The directory for all outputs.")

    @property
    def output_location(self) -> str:
        return self.dest

    def requires(self) -> DemoSamples:
        return DemoSamples(dest=f"{self.dest}/samples")

    def list_stages(self) -> list[list[luigi.Task]]:
        """Return the pipelines. Each stage reads what exists only after the stage before it."""
        samples = self.requires().dest
        text, topics, orders = (f"{samples}/{n}" for n in ("text.txt", "topics.tsv", "orders.csv"))
        logs = {server: f"{samples}/{server}.log" for server in ("web1", "web2")}
        both = f"{glob.escape(samples)}/*.log"
        table = {"database": f"sqlite:///{self.dest}/logs.db", "table": "hits"}
        last_day = (FIRST_DAY + timedelta(DAYS - 1)).date()

        def create(task: type[luigi.Task], name: str, **options: Any) -> luigi.Task:
            return self.clone(task, dest=f"{self.dest}/{name}", **options)

        return [
            [
                create(WordCount, "word-count", source=text),
                create(IntervalHistogram, "histogram", source=text),
                create(CompareAggregation, "aggregation", source=text, mappers=1),
                create(ReduceJoin, "reduce-join", first=logs["web1"], second=logs["web2"]),
                create(MapJoin, "map-join", source=both, topics=topics),
                create(MedianSize, "median-size", source=both),
                create(FilterLog, "filter-log", source=both, ip="192.0.2.0/30"),
                create(DropColumn, "drop-column", source=orders, column="email"),
                create(RunJob, "run-job", source=text, job="mrjob.examples.mr_wc"),
                self.clone(LoadLog, source=logs["web1"], server="web1", **table),
            ],
            [create(ExportTable, "export-table", **table)],
            [create(Nightly, "nightly", logs=logs, topics=topics, date=last_day)],
        ]

    def get_stale_reason(self) -> str | None:
        pending = (task for task in chain(*self.list_stages()) if not task.complete())
        return next((f"{task.task_family} must run first" for task in pending), None)

    def validate_destination(self) -> None:
        if is_url(self.dest):
            raise NightmillError("Demo needs a local --dest.")
        names = os.listdir(self.dest) if os.path.isdir(self.dest) else []
        visible = sorted(name for name in names if not name.startswith("."))
        if visible and not self.requires().output().read_manifest():
            raise NightmillError(
                f"--dest {self.dest} holds {visible[0]}, which Demo did not write. Choose another."
            )

    def run(self) -> Generator[list[luigi.Task], Any]:  # type: ignore[override]
        for tasks in self.list_stages():  # noqa: UP028 (Luigi sends values, which a list rejects.)
            yield tasks

    def get_run_record(self) -> RunRecord | None:
        return self.requires().get_run_record()

    def get_summary_notes(self) -> Iterator[str]:
        for task in chain(*self.list_stages()):
            if isinstance(task, MapReduceTask):
                yield f"\n{task.title}: {shorten_path(task.dest)}"
                with open(task.output().list_parts()[0].path, encoding="utf-8") as part:
                    yield from (f"  {row.rstrip()}" for row in islice(part, SHOWN_ROW_COUNT))
        yield "\nSee this run with `nightmill runs`, or with `nightmill scheduler` at /runs."
        yield f"Open the nightly report: {self.dest}/nightly/index.html"
