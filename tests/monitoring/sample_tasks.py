"""Tasks that fail, retry, or block while the file `gate` exists, in the current directory."""

import datetime
import time
from pathlib import Path

import luigi
from luigi.parameter import ParameterVisibility

from tasks.jobs.frame import FrameJob
from tasks.mapreduce import MapReduceTask

TRACKING_URL = "http://127.0.0.1:1/proxy/application_1/"


def wait_at_gate(directory="."):
    if (gate := Path(directory, "gate")).exists():
        gate.with_name("reached").touch()
    while gate.exists():
        time.sleep(0.02)


class GatedCopy(FrameJob):
    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--directory")

    def map(self, records):
        wait_at_gate(self.options.directory)
        if "raise" in records.collect()["line"]:
            raise ValueError("<b>bad</b> line")
        self.count("<i>own</i>")
        return records


class GatedJob(MapReduceTask):
    job = GatedCopy

    def job_args(self):
        return [f"--directory={Path.cwd()}"]


class GatedReducerJob(MapReduceTask):
    job = f"{Path(__file__).with_name('gated_reducer.py')}:GatedReducer"

    def job_args(self):
        return [f"--gate={Path.cwd()}/gate"]


class Marker(luigi.Task):
    """An ordinary task that writes the file `name`."""

    name = luigi.Parameter(default="marker", description="The file to write.")

    def output(self):
        return luigi.LocalTarget(self.name)

    def run(self):
        Path(self.name).touch()


class GatedMarker(Marker):
    def requires(self):
        return Marker("before")

    def run(self):
        self.set_tracking_url(TRACKING_URL)
        self.set_progress_percentage(40)
        wait_at_gate()
        super().run()


class AfterGate(Marker):
    def requires(self):
        return GatedMarker("gated")


class AfterJob(Marker):
    def requires(self):
        return GatedJob(source="in", dest="out")


class YieldingMarker(Marker):
    def run(self):
        yield Marker("dynamic")
        super().run()


class FlakyMarker(Marker):
    def run(self):
        if not Path("tried").exists():
            Path("tried").touch()
            raise ConnectionError("first attempt")
        super().run()


class AbsentInput(luigi.ExternalTask):
    def output(self):
        return luigi.LocalTarget("absent")


class AfterAbsentInput(Marker):
    def requires(self):
        return AbsentInput()


class DatedMarker(luigi.Task):
    date = luigi.DateParameter(default=datetime.date(2026, 10, 2))

    def output(self):
        return luigi.LocalTarget(f"day-{self.date}")

    def run(self):
        if Path(f"fail-{self.date}").exists():
            raise ValueError(f"no data for {self.date}")
        Path(self.output().path).touch()


class SecretEcho(luigi.Task):
    """Writes its parameters to the file `echo`, and fails with them as the message."""

    text = luigi.Parameter()
    url = luigi.Parameter()
    database = luigi.Parameter()
    phrase = luigi.Parameter(visibility=ParameterVisibility.PRIVATE)

    def run(self):
        message = " ".join(self.param_kwargs.values())
        Path("echo").write_text(message, errors="surrogateescape")
        raise ValueError(message)
