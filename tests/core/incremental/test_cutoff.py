"""Tasks stay fresh when their sources keep their content, or their requirements their rows."""

import os
import shutil
from datetime import date
from pathlib import Path

import luigi
import polars as pl
import pytest

import pipelines
from pipelines.cli import main
from tasks.formats.parquet import Parquet
from tasks.jobs.frame import FrameJob
from tasks.mapreduce import FreshnessMixin, MapReduceTask
from tasks.targets import checksums
from tests.support import build, read_output_text, write_file
from tests.support.jobs import CopyLines, SumLines

WORDS = [f"word{index}" for index in range(200)]


class CopyParquet(FrameJob):
    reads = writes = Parquet()


class CountToParquet(FrameJob):
    writes = Parquet()

    def reduce(self, mapped):
        return mapped.select(pl.len(), lines=pl.col("line").unique().sort().implode())


class CutoffProducer(MapReduceTask):
    job = luigi.Parameter()
    source = "in"
    dest = "first"


class CutoffConsumer(MapReduceTask):
    first_job = luigi.Parameter()
    dest = "second"

    @property
    def job(self):
        return CopyParquet if "Parquet" in self.first_job else CopyLines

    def requires(self):
        return CutoffProducer(job=self.first_job)


class CutoffReport(FreshnessMixin, luigi.Task):
    def requires(self):
        return CutoffProducer(job="tests.support.jobs:SumLines")

    def run(self):
        with open("sent", "a") as sent:
            sent.write(read_output_text("first"))


class MovableDay(MapReduceTask):
    job = SumLines
    date = luigi.DateParameter()
    source = "events/{date}"
    dest = "out/{date}"


@pytest.mark.parametrize(
    ("job", "is_cut_off"),
    [
        ("tasks.jobs.word_count:InMapperWordCount", True),
        ("mrjob.examples.mr_word_freq_count", True),
        (f"{__file__}:CountToParquet", True),
        ("tests.support.jobs:CopyLines", False),  # It keeps the order of its input.
    ],
)
def test_equal_rows_leave_dependents_fresh(job, is_cut_off):
    task = CutoffConsumer(first_job=job)
    write_file("in", "\n".join(WORDS) + "\n")
    build(task)
    write_file("in", "\n".join(reversed(WORDS)) + "\n")
    assert build(task) == ["CutoffProducer"] + ["CutoffConsumer"] * (not is_cut_off)
    assert task.complete()
    write_file("in", "\n".join(reversed(WORDS)).replace("word7", "other") + "\n")
    assert build(task) == ["CutoffProducer", "CutoffConsumer"]


def test_reset_rebuilds_dependents_although_the_rows_are_the_same():
    write_file("in", "1\n")
    build(task := CutoffConsumer(first_job="tests.support.jobs:SumLines"))
    main(["reset", "first"])
    assert build(task) == ["CutoffProducer", "CutoffConsumer"]


def test_an_ordinary_task_does_not_run_again_for_the_same_rows():
    for lines in ("1\n2\n", "3\n", "4\n"):
        write_file("in", lines)
        build(CutoffReport())
    assert Path("sent").read_text() == "3\n4\n"


@pytest.mark.parametrize("change", ["touch", "chmod", "copy"])
def test_a_source_with_the_same_content_rebuilds_nothing_and_is_hashed_once(change, monkeypatch):
    write_file("in", "a b\n")
    build(task := pipelines.IntervalHistogram(source="in", dest="out"))
    match change:
        case "touch":
            os.utime("in", (1, 1))
        case "chmod":
            os.chmod("in", 0o664)
        case "copy":
            os.replace(shutil.copy("in", "copy"), "in")
    hashed_names, compute_digest = [], checksums.compute_digest
    monkeypatch.setattr(
        checksums, "compute_digest", lambda f: hashed_names.append(f.name) or compute_digest(f)
    )
    assert build(task) == build(task) == []
    assert hashed_names.count("in") <= 1
    write_file("in", "a c\n")
    assert not task.complete()
    assert "in" in hashed_names


def test_a_moved_project_rebuilds_nothing(monkeypatch, tmp_path):
    tasks = [MovableDay(date=date(2026, 10, day)) for day in (1, 2)]
    for task in tasks:
        write_file(f"old/events/{task.date}/a", "1\n")
    monkeypatch.chdir("old")
    build(*tasks, pipelines.IntervalHistogram(source="events", dest="histogram"))
    monkeypatch.chdir(shutil.copytree(tmp_path / "old", tmp_path / "new"))
    assert build(pipelines.IntervalHistogram(source="events", dest="histogram")) == []
    shutil.rmtree("events/2026-10-01")
    assert build(*tasks) == []
    write_file("events/2026-10-02/a", "2\n")
    assert build(*tasks) == ["MovableDay 2026-10-02"]


RATE_JOB = """
from pathlib import Path
from mrjob.job import MRJob

class ReadRate(MRJob):
    def mapper(self, _, line):
        yield line, Path(__file__).with_name("rate").read_text()
"""


def test_a_copied_project_reads_its_own_files(tmp_path):
    for name, content in {"in": "a\n", "rate": "1", "read_rate.py": RATE_JOB}.items():
        write_file(f"old/{name}", content)
    build(pipelines.RunJob(job="old/read_rate.py", source="old/in", dest="old/out"))
    shutil.copytree("old", "new")
    write_file("new/rate", "2")
    build(pipelines.RunJob(job="new/read_rate.py", source="new/in", dest="new/out"))
    assert read_output_text("new/out") == '"a"\t"2"\n'
