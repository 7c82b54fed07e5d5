"""The tasks that `benchmarks.cluster` runs: the built-in ones, and a textbook `ReduceJoin`."""

from pipelines import ReduceJoin
from tasks.mapreduce import MapReduceTask


class TextbookTag(MapReduceTask):
    job = "benchmarks.cluster_jobs:TextbookTag"


class TextbookReduceJoin(ReduceJoin):
    job = "benchmarks.cluster_jobs:TextbookUnion"

    def requires(self):
        logs = {"tag-first": self.first, "tag-second": self.second}
        return [self.step(TextbookTag, name, source=log) for name, log in logs.items()]
