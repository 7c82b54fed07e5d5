"""Reading and writing an `OutputDirectory` from ordinary Python and Luigi code."""

from datetime import date
from pathlib import Path

import duckdb
import luigi
import pandas as pd
import polars as pl
import pytest

import pipelines
from tasks.errors import NightmillError
from tasks.formats.parquet import Parquet
from tasks.formats.text import Text
from tasks.jobs.frame import FrameJob
from tasks.mapreduce import MapReduceTask
from tasks.targets import scan_output
from tasks.targets.directory import OutputDirectory
from tasks.targets.sources import list_source_files
from tests.cluster.conftest import hadoop, hadoop_running, hdfs
from tests.support import build

__all__ = ["hadoop", "hadoop_running", "hdfs"]

SCHEMA = {"line": pl.String, "length": pl.UInt32, "day": pl.Date}
EXPECTED = [("a\tb\\", 4, date(2026, 10, 2)), ("\\N", 2, date(2026, 10, 2))]


class MeasureLines(FrameJob):
    reads = Text("line")

    def map(self, lines):
        length = pl.col("line").str.len_chars()
        return lines.with_columns(length=length, day=date(2026, 10, 2)).filter(length > 1)


class MeasureLinesToParquet(MeasureLines):
    writes = Parquet()


class TsvLengths(MapReduceTask):
    job = MeasureLines


class ParquetLengths(MapReduceTask):
    job = MeasureLinesToParquet


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "in.txt").write_text("a\tb\\\n\\N\n")
    return path


@pytest.mark.parametrize("task_class", [TsvLengths, ParquetLengths])
@pytest.mark.parametrize("root", ["tmp_path", pytest.param("hdfs", marks=pytest.mark.cluster)])
def test_scan_returns_typed_rows(request, source, root, task_class):
    task = task_class(source=source, dest=f"{request.getfixturevalue(root)}/out [1]")
    build(task)
    for frame in (task.output().scan(), scan_output(task.dest)):
        assert frame.collect_schema() == SCHEMA
        assert frame.sort("length", descending=True).collect().rows() == EXPECTED
    assert list_source_files(task.dest)[0].schema == task.output().read_manifest().schema


@pytest.mark.parametrize("is_empty", [False, True])
def test_duckdb_and_pandas_read_a_parquet_output(source, tmp_path, is_empty):
    if is_empty:
        source.write_text("x\n")
    build(task := ParquetLengths(source=source, dest=tmp_path / "out"))
    expected = [] if is_empty else EXPECTED
    relation = duckdb.sql(f"FROM '{task.output()}/*.parquet' ORDER BY length DESC")
    assert (relation.columns, relation.fetchall()) == (list(SCHEMA), expected)
    frame = pd.read_parquet(task.output()).sort_values("length", ascending=False)
    assert (list(frame), list(frame.itertuples(index=False))) == (list(SCHEMA), expected)
    with pytest.raises(NightmillError, match=r"Read it with scan\(\)"):
        task.output().open()


def test_an_absent_or_damaged_output_is_not_read(source, tmp_path):
    with pytest.raises(NightmillError, match="is not a Nightmill output"):
        scan_output(tmp_path / "out")
    build(TsvLengths(source=source, dest=tmp_path / "out"))
    (tmp_path / "out/part-00000").write_text("")
    with pytest.raises(NightmillError, match="is damaged: part-00000 was edited"):
        scan_output(tmp_path / "out")


def test_an_ordinary_task_reads_and_writes_outputs(source, tmp_path):
    source.write_text("b a b\n")

    class UpperCase(luigi.Task):
        def requires(self):
            return pipelines.WordCount(source=source, dest=tmp_path / "counts")

        def output(self):
            return OutputDirectory(tmp_path / "upper")

        def run(self):
            with self.input().open() as lines, self.output().temporary_path() as directory:
                for index, line in enumerate(sorted(lines)):
                    Path(directory, f"part-{index}").write_text(line.upper())

    assert build(UpperCase()) == ["WordCount", "UpperCase"]
    assert build(UpperCase()) == []
    with UpperCase().output().open() as file:
        assert file.read() == "A\t1\nB\t2\n"


def test_parts_with_headers_are_not_concatenated(tmp_path):
    output = OutputDirectory(tmp_path / "out")
    with output.temporary_path() as directory:
        for index in range(2):
            Path(directory, f"part-{index}").write_text(f"id\n{index}\n")
    with pytest.raises(NightmillError, match="such as a CSV header"):
        output.open()
