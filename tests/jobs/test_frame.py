"""Frame jobs' map and reduce tasks."""

import polars as pl
import pytest

import pipelines
from tasks.engines.frame import embedded
from tasks.errors import NightmillError
from tasks.formats import blocks
from tasks.formats.csv import Csv
from tasks.jobs.frame import FrameJob
from tasks.jobs.frame.shuffle import Partition
from tasks.mapreduce import MapReduceTask
from tests.support import RunError, build, read_counters, read_rows, reference
from tests.support.frames import JobOutput, write_file


@pytest.fixture
def low_memory_limits(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(embedded, "COMBINE_BYTES", 2000)
    monkeypatch.setattr(embedded, "PARTITION_BYTES", 4000)


@pytest.mark.parametrize("strategy", ["none", "combiner", "in-mapper"])
def test_spilling_changes_no_rows(tmp_path, low_memory_limits, monkeypatch, strategy):
    spill_files, scan_ipc = [], pl.scan_ipc

    def record_scan(files, **options):
        spill_files.extend(files)
        return scan_ipc(files, **options)

    monkeypatch.setattr(pl, "scan_ipc", record_scan)
    prose = reference.generate_prose(1)
    (tmp_path / "in").write_bytes(prose.encode())
    build(pipelines.WordCount(source=tmp_path / "in", dest=tmp_path / "out [1]", strategy=strategy))
    assert read_rows(tmp_path / "out [1]") == reference.to_sorted_rows(
        reference.count_words(prose).items()
    )
    measured = read_counters(tmp_path / "out [1]")
    assert measured["shuffle_records"] > measured["reduce_output_records"]
    assert len(spill_files) > 1


def test_median_is_exact_however_often_it_is_combined(tmp_path, low_memory_limits):
    hits = reference.generate_hits(2, 900)
    (tmp_path / "in").write_text("".join(map(reference.format_common, hits)))
    build(pipelines.MedianSize(source=tmp_path / "in", dest=tmp_path / "out", mappers=3))
    assert read_rows(tmp_path / "out") == reference.compute_medians(hits)


def test_buckets_share_no_key_even_with_a_skewed_key(tmp_path):
    partition = Partition(["key"], tmp_path, limit=20_000)
    for start in range(0, 4000, 1000):
        partition.add(pl.DataFrame({"key": [*range(start, start + 1000), *[-1] * 1000]}))
    groups = [keys.collect()["key"].value_counts() for keys in partition.iter_buckets()]
    assert len(groups) > 1
    assert sorted(pl.concat(groups).rows()) == [(-1, 4000), *((key, 1) for key in range(4000))]


class Failing(FrameJob):
    def map(self, records):
        raise ValueError("invalid record")


class Losing(FrameJob):
    passes_records = True

    def map(self, records):
        return records.head(1)


class FailingTask(MapReduceTask):
    job = Failing


class LosingTask(MapReduceTask):
    job = Losing


def test_failure_shows_the_jobs_traceback_and_input(tmp_path):
    (tmp_path / "in.txt").write_text("a\n")
    with pytest.raises(
        RunError, match=r"(?s)Failing.map .*in\.txt.*test_frame.*ValueError: invalid record"
    ):
        build(FailingTask(source=tmp_path / "in.txt", dest=tmp_path / "out"))


def test_lost_records_prevent_publishing(tmp_path):
    (tmp_path / "in.txt").write_text("a\nb\n")
    with pytest.raises(RunError, match="read 2 records, but accounts for"):
        build(LosingTask(source=tmp_path / "in.txt", dest=tmp_path / "out"))
    assert not (tmp_path / "out").exists()


class CopyCsv(FrameJob):
    reads = Csv()


class ShuffleCsv(CopyCsv):
    def reduce(self, mapped):
        return mapped


def test_reordered_columns_never_swap_values(tmp_path):
    inputs = [write_file(tmp_path / "x", "a,b\n1,2\n"), write_file(tmp_path / "y", "b,a\n2,1\n")]
    assert JobOutput(ShuffleCsv, inputs, tmp_path).collect().rows() == [("1", "2")] * 2
    with pytest.raises(NightmillError, match="rows have different schemas"):
        JobOutput(CopyCsv, inputs, tmp_path)
