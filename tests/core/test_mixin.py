"""Ordinary Luigi tasks downstream of Nightmill's, with and without `FreshnessMixin`."""

from pathlib import Path

import luigi
import pytest

from pipelines.cli import main
from tasks.errors import NightmillError
from tasks.mapreduce import FreshnessMixin, MapReduceTask
from tests.support import build, read_output_text, write_file
from tests.support.jobs import CopyLines, SumLines


class Total(MapReduceTask):
    job = SumLines
    source = "in"
    dest = "total"


class WrappedTotal(luigi.WrapperTask):
    def requires(self):
        return Total()


class PlainReport(luigi.Task):
    def requires(self):
        return Total()

    def output(self):
        return luigi.LocalTarget("report")

    def run(self):
        if Path("fail").exists():
            raise ValueError("failing on request")
        with self.output().open("w") as report:
            report.write(read_output_text("total"))


class OpenReport(FreshnessMixin, PlainReport):
    pass


class SubclassReport(OpenReport):
    def run(self):
        super().run()


class WrappedReport(OpenReport):
    def requires(self):
        return WrappedTotal()


class TemporaryPathReport(OpenReport):
    def run(self):
        with self.output().temporary_path() as path:
            write_file(path, read_output_text("total"))


class DynamicReport(OpenReport):
    def requires(self):
        return []

    def run(self):
        total = yield Total()
        write_file("report", read_output_text(total.path))


class DirectoryReport(OpenReport):
    def run(self):
        with self.output().temporary_path() as path:
            write_file(f"{path}/{read_output_text('total').strip()}", "")


class Notification(FreshnessMixin, luigi.Task):
    """It has no output."""

    def requires(self):
        return OpenReport()

    def run(self):
        with open("sent", "a") as sent:
            sent.write(Path("report").read_text())


class ReportCopy(MapReduceTask):
    job = CopyLines
    dest = "copy"

    def requires(self):
        return OpenReport()


@pytest.fixture(autouse=True)
def source():
    write_file("in/a", "1\n")


@pytest.mark.parametrize(
    "task_class", [OpenReport, SubclassReport, WrappedReport, TemporaryPathReport, DynamicReport]
)
def test_late_data_passes_a_task_with_the_mixin(task_class):
    build(task_class())
    assert build(task_class()) == []
    write_file("in/late", "2\n")
    build(task_class())
    assert Path("report").read_text() == "3\n"

    write_file("in/later", "4\n")
    build(Total())
    assert build(task_class()) == [task_class.__name__]
    assert Path("report").read_text() == "7\n"
    Path("report").unlink()
    assert build(task_class()) == [task_class.__name__]


def test_a_directory_is_replaced_whole():
    build(DirectoryReport())
    write_file("in/late", "2\n")
    build(DirectoryReport())
    assert [path.name for path in Path("report").iterdir()] == ["3"]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_task_without_an_output_runs_once_for_each_change(workers):
    for line in ("2\n", None, "4\n"):
        if line:
            write_file("in/late", line)
        build(Notification(), ReportCopy(), workers=workers)
    assert Path("sent").read_text() == "3\n5\n"
    assert read_output_text("copy") == "5\n"


def test_a_failed_rebuild_stays_stale():
    build(OpenReport())
    write_file("in/late", "2\n")
    write_file("fail", "")
    with pytest.raises(ValueError, match="failing on request"):
        build(OpenReport())
    assert Path("report").read_text() == "1\n"
    assert not OpenReport().complete()


def test_without_the_mixin_the_run_and_the_plan_say_what_is_left_stale(luigi_log, capsys):
    build(PlainReport())
    write_file("in/late", "2\n")
    assert build(PlainReport()) == []
    expected = "PlainReport is complete, so Luigi will not rebuild Total, which is stale: late is"
    assert expected in luigi_log.text

    assert main(["plan", "PlainReport"]) == 0
    [row] = capsys.readouterr().out.splitlines()[1:]
    assert row.split()[:3] == ["PlainReport", "fresh", "report"]
    assert expected in row


def test_the_mixin_must_be_the_first_base():
    with pytest.raises(NightmillError, match="must list FreshnessMixin as its first base"):
        type("Misordered", (luigi.Task, FreshnessMixin), {})
