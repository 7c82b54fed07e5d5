"""Top N: each mapper keeps its own N largest records, and one reducer picks among those."""

import luigi
import polars as pl

from tasks.formats.csv import Csv
from tasks.jobs.frame import FrameJob
from tasks.mapreduce import MapReduceTask


class TopNJob(FrameJob):
    reads = Csv(name=pl.String, score=pl.Int64)
    key = ()  # Without a key, all records go to one reducer.

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--top", type=int, required=True)

    def combine(self, mapped):
        # The name breaks ties, so the result does not depend on how the input is split.
        ranked = mapped.drop_nulls("score").sort("score", "name", descending=[True, False])
        return ranked.head(self.options.top)

    def reduce(self, mapped):
        return self.combine(mapped)


class TopN(MapReduceTask):
    """Rows of `name score`, highest first."""

    job = TopNJob
    top = luigi.IntParameter(default=10)

    def job_args(self):
        return [f"--top={self.top}"]
