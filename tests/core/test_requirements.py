"""Requirements that are not data."""

from pathlib import Path

import luigi
import pytest

from tasks.mapreduce import MapReduceTask
from tasks.targets.directory import OutputDirectory
from tests.support import RunError, build, read_output_text, write_file
from tests.support.jobs import CopyLines


class ExternalFile(luigi.ExternalTask):
    path = luigi.Parameter()

    def output(self):
        return luigi.LocalTarget(self.path)


class WrappedFile(luigi.WrapperTask):
    path = luigi.Parameter()

    def requires(self):
        return ExternalFile(self.path)


class Download(luigi.Task):
    def output(self):
        return luigi.LocalTarget("download.done")

    def run(self):
        write_file("day/downloaded", "2\n")
        write_file("download.done", "not data\n")


class CopyAfter(MapReduceTask):
    job = CopyLines
    dest = "out"
    case = luigi.Parameter()

    def requires(self):
        return {
            "marker": ExternalFile("day/_READY"),
            "wrapper": WrappedFile("ready.flag"),
            "data": ExternalFile("ready.flag"),
        }.get(self.case, [])

    def wait_for(self):
        return {"wait_for": ExternalFile("ready.flag"), "download": Download()}.get(self.case, [])


class CopyExternal(MapReduceTask):
    job = CopyLines

    def requires(self):
        return ExternalFile(self.source)


@pytest.fixture(autouse=True)
def source():
    write_file("day/events", "1\n")


@pytest.mark.parametrize(
    ("case", "marker"),
    [("marker", "day/_READY"), ("wrapper", "ready.flag"), ("wait_for", "ready.flag")],
)
def test_a_task_waits_for_a_marker_and_reads_and_tracks_its_source(case, marker):
    task = CopyAfter(case=case, source="day")
    with pytest.raises(RunError, match="missing external"):
        build(task)
    write_file(marker, "not data\n")
    assert build(task) == ["CopyAfter"]
    assert read_output_text("out") == "1\n"

    write_file(marker, "written again\n")
    assert build(task) == []
    write_file("day/late", "2\n")
    assert build(task) == ["CopyAfter"]
    assert read_output_text("out") == "1\n2\n"


@pytest.mark.parametrize("workers", [1, 2])
def test_the_source_is_listed_after_the_awaited_task_has_run(workers):
    build(CopyAfter(case="download", source="day"), workers=workers)
    assert read_output_text("out") == "2\n1\n"


def test_a_source_that_no_task_reads_is_refused():
    write_file("ready.flag", "")
    with pytest.raises(RunError, match=r"No task reads --source .*/day.*wait_for"):
        build(CopyAfter(case="data", source="day"))
    assert not Path("out").exists()


def test_a_source_may_be_read_through_an_external_task():
    build(CopyExternal(source="day", dest="out"))
    assert read_output_text("out") == "1\n"


def test_a_task_with_only_markers_needs_a_source():
    write_file("day/_READY", "")
    with pytest.raises(RunError, match=r"needs --source\. No task in its requires"):
        build(CopyAfter(case="marker"))


class WriteDirectory(luigi.Task):
    def output(self):
        return OutputDirectory("written")

    def run(self):
        with self.output().temporary_path() as directory:
            write_file(f"{directory}/part-00000", "3\n")


class CopyWritten(CopyExternal):
    def requires(self):
        return WriteDirectory()


def test_an_ordinary_task_may_publish_a_relative_output_directory():
    build(CopyWritten(dest="out"))
    assert read_output_text("out") == "3\n"
