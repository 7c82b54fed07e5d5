"""Sources on S3, against a server on loopback."""

import gzip
import os

import pytest
from s3fs import S3FileSystem

import pipelines
from tasks.errors import NightmillError
from tasks.filesystems import get_file_system, open_bytes
from tasks.targets.sources import EmptySourceError, list_source_files
from tests.support import RunError, build, read_rows
from tests.support.s3 import put_object, s3_bucket, s3_endpoint, s3_environment

__all__ = ["s3_bucket", "s3_endpoint", "s3_environment"]


def count_words(source, tmp_path, **options):
    return build(pipelines.WordCount(source=source, dest=tmp_path / "out", **options))


def list_keys(bucket, pattern):
    return [file.path[len(bucket) + 1 :] for file in list_source_files(f"{bucket}/{pattern}")]


def test_a_prefix_on_every_engine(s3_bucket, engine, tmp_path):
    put_object(f"{s3_bucket}/day/a,b::c [1].txt", b"a b\n" * 50)
    put_object(f"{s3_bucket}/day/deeper/c.gz", gzip.compress(b"a c"))
    put_object(f"{s3_bucket}/day/_hidden", b"never")
    put_object(f"{s3_bucket}/day-two/d", b"never")
    count_words(f"{s3_bucket}/day", tmp_path, engine=engine, mappers=3)
    assert read_rows(tmp_path / "out") == [("a", "51"), ("b", "50"), ("c", "1")]


def test_a_key_is_literal_if_it_exists_and_otherwise_a_glob(s3_bucket):
    for key in ("a[1].log", "a1.log", "a2.log", ".a3.log", "d/e/a4.log", "d/_tmp/a5.log"):
        put_object(f"{s3_bucket}/{key}", b"x")
    assert list_keys(s3_bucket, "a[1].log") == ["a[1].log"]
    assert list_keys(s3_bucket, "*a?.log") == ["a1.log", "a2.log"]
    assert list_keys(s3_bucket, "**/a[2-5].log") == ["a2.log", "d/e/a4.log"]
    assert list_keys(s3_bucket, "?/*") == ["d/e/a4.log"]
    with pytest.raises(EmptySourceError, match="matches no file"):
        list_keys(s3_bucket, "b*")


def test_a_key_that_is_also_a_prefix(s3_bucket):
    objects = {"x": b"", "x/a": b"1", "x/b": b"2", "y": b"3", "y/c": b"4", "z/d": b"5"}
    for key, data in objects.items():
        put_object(f"{s3_bucket}/{key}", data)
    client = get_file_system(s3_bucket).client
    client.call_s3("put_object", Bucket=s3_bucket.removeprefix("s3://"), Key="z/")
    for pattern in ("x/", "x", "x/*"):
        assert list_keys(s3_bucket, pattern) == ["x/a", "x/b"]
    assert list_keys(s3_bucket, "y") == ["y"]
    assert list_keys(s3_bucket, "y/") == list_keys(s3_bucket, "y/*") == ["y/c"]
    assert list_keys(s3_bucket, "z/") == list_keys(s3_bucket, "z/*") == ["z/d"]
    assert list_keys(s3_bucket, "") == list_keys(s3_bucket, "*") == list(objects)
    with open_bytes(f"{s3_bucket}/y") as file:
        assert file.read() == b"3"


def test_a_changed_object_makes_the_output_stale(s3_bucket, tmp_path):
    put_object(source := f"{s3_bucket}/a", b"one")
    assert count_words(source, tmp_path)
    assert not count_words(source, tmp_path)
    put_object(source, b"two")
    assert count_words(source, tmp_path)
    assert read_rows(tmp_path / "out") == [("two", "1")]


def test_an_empty_compressed_object_is_an_error(s3_bucket, tmp_path):
    put_object(f"{s3_bucket}/a.gz", b"")
    with pytest.raises(RunError, match=rf"{s3_bucket}/a\.gz: .*empty"):
        count_words(s3_bucket, tmp_path)


def test_s3_is_refused_as_a_destination(s3_bucket):
    put_object(f"{s3_bucket}/a", b"one")
    with pytest.raises(RunError, match="Choose a local or hdfs:// directory"):
        build(pipelines.WordCount(source=f"{s3_bucket}/a", dest=f"{s3_bucket}/out"))
    assert list_keys(s3_bucket, "") == ["a"]


def test_instance_metadata_is_disabled_by_default(s3_bucket, monkeypatch):
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    get_file_system(s3_bucket)
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"


def test_missing_credentials_name_the_variables(s3_environment, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setattr(S3FileSystem, "_cache", {})
    with pytest.raises(NightmillError, match="Set AWS_PROFILE"):
        list_source_files("s3://logs/a")
