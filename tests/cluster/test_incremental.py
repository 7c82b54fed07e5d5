"""Reuse of map output on each cluster, against a cold run on the embedded engine."""

import random

import pytest

import pipelines
from tests.cluster.hdfs_files import download_output, list_names, write_url
from tests.support import build, read_counters, read_rows
from tests.support.incremental import COMPARED_COUNTERS, assert_equals_cold_run, format_log_lines

pytestmark = pytest.mark.cluster

LINE_COUNT = 2000  # About 140 KB, which is enough for segments to be kept.


def test_segments_on_hdfs_are_reused_after_a_file_is_added(cluster, hdfs, tmp_path):
    generator = random.Random(0)
    write_url(f"{hdfs}/in/a.log", old_lines := format_log_lines(generator, LINE_COUNT))
    task = pipelines.MedianSize(source=f"{hdfs}/in", dest=f"{hdfs}/out", engine=cluster, reducers=2)
    build(task)
    assert "index" in list_names(f"{hdfs}/.out.nightmill-segments")

    write_url(f"{hdfs}/in/b.log", format_log_lines(generator, LINE_COUNT // 2))
    build(task)
    build(task.clone(dest=(cold := tmp_path / "cold"), engine="embedded"))
    output = download_output(task.dest, tmp_path / "out")
    assert read_counters(output)["reused_input_bytes"] == len(old_lines)
    assert read_rows(output) == read_rows(cold) != []
    assert (output / "_rejected.tsv").read_text() == (cold / "_rejected.tsv").read_text()
    for name in COMPARED_COUNTERS:
        assert read_counters(output).get(name) == read_counters(cold).get(name), name
    assert list_names(hdfs) == [".out.nightmill-segments", "in", "out"]


def test_only_the_new_lines_of_a_local_file_are_mapped(cluster, tmp_path):
    generator = random.Random(0)
    old_lines, new_lines = (format_log_lines(generator, LINE_COUNT) for _ in range(2))
    (source := tmp_path / "a.log").write_bytes(old_lines + new_lines[:20])
    task = pipelines.MedianSize(source=source, dest=tmp_path / "out", engine=cluster)
    build(task)
    with source.open("ab") as file:
        file.write(new_lines[20:])
    assert assert_equals_cold_run(task) == len(old_lines)
