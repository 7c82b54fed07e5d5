"""A two-job pipeline to hold in mid-run: a job waits while its `hold-*` file exists."""

import os
import time
from pathlib import Path

import luigi

from tasks.jobs.frame import FrameJob
from tasks.mapreduce import MapReduceTask


class Copy(FrameJob):
    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--gate")

    def map(self, records):
        lines = records.collect()["line"]
        gate = Path(self.options.gate)
        if gate.exists() and "wait" in lines:
            gate.with_suffix(".reached").write_text(str(os.getpid()))
            while gate.exists():
                time.sleep(0.02)
        if "raise" in lines:
            raise ValueError("<b>bad</b> line")
        self.count("<i>own</i>")
        return records


class First(MapReduceTask):
    job = Copy

    def job_args(self):
        return [f"--gate={Path.cwd()}/hold-{self.task_family}"]


class Second(First):
    def requires(self):
        return self.step(First, "first")


class Plain(luigi.Task):
    """Someone's own Luigi task, downstream of Nightmill's."""

    def requires(self):
        return Second(source="in", dest="out")

    def output(self):
        return luigi.LocalTarget("plain")

    def run(self):
        Path("plain").touch()
