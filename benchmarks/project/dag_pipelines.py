"""DAGs of any depth, in which each task reads the outputs of the previous `fan_in` tasks."""

import luigi

from tasks.mapreduce import MapReduceTask


class Input(luigi.ExternalTask):
    def output(self):
        return luigi.LocalTarget("input.tsv")


class FrameStep(MapReduceTask):
    job = "dag_jobs:FrameSum"
    index = luigi.IntParameter()
    fan_in = luigi.IntParameter()
    dest = "out/{index}"

    def requires(self):
        indices = range(max(0, self.index - self.fan_in), self.index)
        return [type(self)(index=index, fan_in=self.fan_in) for index in indices] or Input()


class PlainStep(FrameStep):
    job = "dag_jobs:PlainSum"
