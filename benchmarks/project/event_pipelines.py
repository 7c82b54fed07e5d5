"""A task for each reader, and a dated pipeline: daily totals, their rollup, and a table."""

from datetime import timedelta

import luigi

from pipelines import LoadTable
from tasks.mapreduce import MapReduceTask


class JsonlTotals(MapReduceTask):
    job = "event_jobs:JsonlTotals"


class CsvTotals(MapReduceTask):
    job = "event_jobs:CsvTotals"


class ParquetTotals(MapReduceTask):
    job = "event_jobs:ParquetTotals"


class JsonlToParquet(MapReduceTask):
    job = "event_jobs:JsonlToParquet"


class Daily(MapReduceTask):
    job = "event_jobs:JsonlTotals"
    date = luigi.DateParameter()
    source = "in/events/{date}.jsonl"
    dest = "daily/{date}"


class Rollup(MapReduceTask):
    job = "event_jobs:RollupTotals"
    date = luigi.DateParameter()
    days = luigi.IntParameter(default=7)
    dest = "out/{date}"

    def requires(self):
        return [self.clone(Daily, date=self.date - timedelta(age)) for age in range(self.days)]

    def job_args(self):
        return [f"--date={self.date}"]


class LoadRollup(LoadTable):
    date = luigi.DateParameter()
    days = luigi.IntParameter()

    def requires(self):
        return self.clone(Rollup)


class DatedPipeline(luigi.WrapperTask):
    """Loads the two-day rollup of each of `dates` into one table."""

    dates = luigi.DateIntervalParameter()
    database = luigi.Parameter()
    table = luigi.Parameter()

    def requires(self):
        return [self.clone(LoadRollup, date=date, days=2) for date in self.dates]
