"""The reusable tag and union steps, and the distributed cache, as a user would build on them."""

import tarfile
import zipfile
from datetime import date
from pathlib import Path

import luigi
import polars as pl
import pytest

import pipelines
from examples.topics_by_reduce_join import TopicsByReduceJoin
from tasks.cache import CacheArchive, CacheFile
from tasks.formats.csv import Csv
from tasks.formats.json_lines import JsonLines
from tasks.formats.parquet import Parquet
from tasks.jobs.frame import FrameJob
from tasks.jobs.join import Tag, Union
from tasks.mapreduce import MapReduceTask
from tests.support import build, read_rows, reference
from tests.support.frames import JobOutput, write_file


def test_reduce_join_equals_map_join(tmp_path):
    hits = reference.generate_hits(1)
    inputs = {"source": tmp_path / "log", "topics": tmp_path / "topics"}
    inputs["source"].write_text("".join(reference.format_log_lines(hits)))
    inputs["topics"].write_text("".join(f"{u} \t{t}\n" for u, t in reference.TOPICS.items()))
    build(TopicsByReduceJoin(**inputs, dest=tmp_path / "reduce", reducers=2))
    build(pipelines.MapJoin(**inputs, dest=tmp_path / "map"))
    assert (
        read_rows(tmp_path / "reduce")
        == read_rows(tmp_path / "map")
        == reference.compute_top_topics(hits)
    )


class TagUsers(Tag):
    reads = Csv(id=pl.Int32, value=pl.String, since=pl.Date)

    def pairs(self, records):
        return records.rename({"id": "key"})


class TagOrders(Tag):
    reads = JsonLines(user=pl.Int64, value=pl.Float64, items=pl.List(pl.String))
    writes = Parquet()

    def pairs(self, records):
        return records.rename({"user": "key"})


class JoinOrders(Union):
    writes = Parquet()

    def reduce(self, mapped):
        return self.side(mapped, "users").join(self.side(mapped, "orders"), on="key", how="left")


def tag_file(job, side, data, tmp_path):
    file = write_file(tmp_path / side, data)
    return JobOutput(job, [file], tmp_path, args=[f"--side={side}"]).parts


@pytest.mark.parametrize(
    ("orders", "engine", "expected"),
    [
        ('{"user": 1, "value": 2.5, "items": ["a"]}', "embedded", (2.5, ["a"])),
        ('{"user": 1, "value": 2.5, "items": ["a"]}', "inline", (2.5, ["a"])),
        ("", "embedded", (None, None)),
    ],
)
def test_sides_keep_their_columns_and_types(tmp_path, orders, engine, expected):
    users = tag_file(TagUsers, "users", 'id,value,since\n1,"a\tb",2026-10-02\n', tmp_path)
    inputs = users + tag_file(TagOrders, "orders", orders, tmp_path)
    joined = JobOutput(JoinOrders, inputs, tmp_path, engine, mappers=2, reducers=2).collect()
    assert joined.rows() == [(1, "a\tb", date(2026, 10, 2), *expected)]
    assert joined.dtypes == [pl.Int64, pl.String, pl.Date, pl.Float64, pl.List(pl.String)]


class TagLengths(Tag):
    def pairs(self, records):
        return records.select(key="line", value=pl.col("line").str.len_chars())


def test_side_of_key_and_value_is_text_named_after_the_side(tmp_path):
    inputs = [p for side in ("users", "orders") for p in tag_file(TagLengths, side, "ab", tmp_path)]
    joined = JobOutput(JoinOrders, inputs, tmp_path).collect()
    assert joined.to_dicts() == [{"key": "ab", "users": "2", "orders": "2"}]


class ReadCache(FrameJob):
    def setup(self):
        names = ["alias", "zipped/in/a", "b.tgz/b", "counts"]
        self.texts = [" ".join(sorted(Path(name).read_text().split())) for name in names]

    def map(self, records):
        return pl.LazyFrame([self.texts], orient="row")


class WithCache(MapReduceTask):
    job = ReadCache
    directory = luigi.Parameter()

    def cache(self):
        counts = self.step(pipelines.WordCount, "counts", reducers=2)
        return [
            CacheFile(f"{self.directory}/file#alias"),
            CacheArchive(f"{self.directory}/a.zip#zipped"),
            CacheArchive(f"{self.directory}/b.tgz"),
            CacheFile(counts),
        ]


@pytest.fixture
def cached(tmp_path):
    (tmp_path / "in").write_text("x y z\n")
    (tmp_path / "file").write_text("one")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("in/a", "two")
    with tarfile.open(tmp_path / "b.tgz", "w:gz") as archive:
        archive.add(tmp_path / "file", "b")
    return {"source": tmp_path / "in", "dest": tmp_path / "out", "directory": str(tmp_path)}


def test_cache_entries_are_opened_by_name_and_count_as_inputs(cached, tmp_path, engine):
    assert build(WithCache(**cached, engine=engine)) == ["WordCount", "WithCache"]
    assert read_rows(tmp_path / "out") == [("one", "two", "one", "1 1 1 x y z")]
    (tmp_path / "file").write_text("three")
    assert WithCache(**cached).get_stale_reason() == "file grew"
    assert build(WithCache(**cached)) == ["WithCache"]
    assert read_rows(tmp_path / "out")[0][0] == "three"
