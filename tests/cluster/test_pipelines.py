"""Every pipeline once on each cluster, against the embedded engine.

Even a trivial job takes about 15 seconds, so each test checks several things.
"""

import bz2
import gzip
import json
import lzma
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date
from pathlib import Path

import luigi
import pytest
from mrjob.job import MRJob

import pipelines
from tasks.filesystems import get_file_system
from tasks.filesystems.hdfs_client import HdfsClient
from tasks.mapreduce import MapReduceTask
from tests.cluster.hdfs_files import download_output, list_names, write_url
from tests.nightly.sites import Site, make_hit
from tests.support import (
    RunError,
    build,
    read_counters,
    read_manifest_json,
    read_output_text,
    read_rows,
    reference,
    run_luigi,
)
from tests.support.s3 import s3_endpoint, s3_environment
from tests.support.web import web_server

__all__ = ["s3_endpoint", "s3_environment", "web_server"]
pytestmark = pytest.mark.cluster

LOG = "".join(reference.format_log_lines(reference.generate_hits(1), reference.SIZED_FORMATS))


@pytest.fixture
def log(tmp_path):
    (tmp_path / "my logs").mkdir()
    (path := tmp_path / "my logs/a,b [1].log").write_text(LOG)
    return path


@pytest.fixture
def run_both(cluster, tmp_path):
    """Runs a task embedded and on the cluster, and returns the two outputs."""

    def run_task(task, **options):
        outputs = [tmp_path / "embedded", tmp_path / "out, [1]"]
        for engine, dest in zip(("embedded", cluster), outputs, strict=True):
            build(task(dest=dest, engine=engine, **options))
        assert read_rows(outputs[1]) == read_rows(outputs[0]) != []
        return outputs

    return run_task


def record_paths(method, paths):
    def recording_method(self, path, *arguments, **options):
        paths.append(path)
        return method(self, path, *arguments, **options)

    return recording_method


def test_histogram_from_hdfs_to_hdfs(cluster, hdfs, tmp_path, monkeypatch):
    prose = reference.generate_prose(1)
    write_url(f"{hdfs}/in/a,b [1]#?.txt", prose)
    write_url(f"{hdfs}/in/more.xz", lzma.compress(prose.encode()))
    opened = []
    monkeypatch.setattr(HdfsClient, "_open", record_paths(HdfsClient._open, opened))
    task = pipelines.IntervalHistogram(
        source=f"{hdfs}/in", dest=f"{hdfs}/out", width=10, engine=cluster, mappers=3, reducers=2
    )
    assert len(build(task)) == 2
    data = re.compile(r"/test-\w+/(in/|.*/part-)|/parts/")
    assert opened
    assert not list(filter(data.search, opened)), "data passed through this process"
    assert read_rows(download_output(task.dest, tmp_path / "out")) == reference.compute_histogram(
        prose * 2, 10
    )
    assert list_names(hdfs) == ["in", "out", "out.steps"]
    assert build(task) == []


def test_a_dated_pipeline_from_json_lines_through_parquet(cluster, hdfs, tmp_path):
    class Collect(MapReduceTask):
        job = "tests.cluster.typed_jobs:CollectEvents"
        date = luigi.DateParameter()
        source = f"{tmp_path}/events/{{date}}"
        dest = f"{hdfs}/collected/{{date}}"

    class Total(MapReduceTask):
        job = "tests.cluster.typed_jobs:SumAmounts"
        date = luigi.DateParameter()
        dest = f"{tmp_path}/totals/{{date}}"

        def requires(self):
            return self.clone(Collect)

    (source := tmp_path / "events/2026-10-01/a.jsonl.gz").parent.mkdir(parents=True)
    events = [{"user": "ab"[amount % 2], "amount": amount} for amount in range(200)]
    source.write_bytes(gzip.compress("\n".join([*map(json.dumps, events), "{"]).encode()))
    task = Total(date=date(2026, 10, 1), engine=cluster, reducers=2)
    assert len(build(task)) == 2
    assert read_rows(task.dest) == [("a", "9900", str(source)), ("b", "10000", str(source))]
    collected = download_output(task.requires().dest, tmp_path / "collected")
    assert read_manifest_json(collected)["schema"]["amount"] == "List(Int64)"
    assert (collected / "_rejected.tsv").read_text() == f"{source}\t201\t{{\n"
    assert build(Total(date=task.date)) == []


def test_a_job_in_a_function_reads_a_url_without_seeing_its_query(cluster, web_server, tmp_path):
    class ShowsEnvironment(MRJob):
        def mapper(self, _, line):
            cached = [path.read_text() for path in Path().glob("*.json")]
            yield line, [*os.environ.values(), *cached]

    class Show(MapReduceTask):
        job = ShowsEnvironment

    (web_server.directory / "a.log").write_text("x\n")
    url = f"{web_server.url}/a.log"
    build(Show(source=f"{url}?token=s3cret", dest=tmp_path / "out", engine=cluster))
    assert f"{url}?redacted-" in read_output_text(tmp_path / "out")
    assert "s3cret" not in read_output_text(tmp_path / "out")


def test_every_word_count_strategy(cluster, tmp_path):
    (source := tmp_path / "text").write_text(reference.generate_prose(2))
    for engine in ("embedded", cluster):
        build(pipelines.CompareAggregation(source=source, dest=tmp_path / engine, engine=engine))
    steps = sorted((tmp_path / "embedded.steps").iterdir())
    assert len(steps) == 4
    for embedded in steps:
        step = tmp_path / f"{cluster}.steps" / embedded.name
        assert read_rows(step) == read_rows(embedded)
        assert read_counters(step).items() >= read_counters(embedded).items()


def test_reduce_join(run_both, log, tmp_path):
    second = "".join(reference.format_log_lines(reference.generate_hits(2)))
    (tmp_path / "second.bz2").write_bytes(bz2.compress(second.encode()))
    run_both(pipelines.ReduceJoin, first=log, second=tmp_path / "second.bz2", reducers=2)


def test_median_size_names_the_original_file_of_a_reject(run_both, log):
    log.write_text(LOG + "not a record\n")
    for dest in run_both(pipelines.MedianSize, source=log, mappers=2):
        assert (dest / "_rejected.tsv").read_text() == f"{log}\t301\tnot a record\n"


def test_filter_log_is_map_only(run_both, cluster, log):
    embedded, dest = run_both(pipelines.FilterLog, source=log, ip="192.0.2.0/24", mappers=2)
    assert read_output_text(dest) == read_output_text(embedded)
    if cluster == "hadoop":
        assert read_counters(dest)["hadoop.launched_map_tasks"] == 2
        assert read_counters(dest)["hadoop.launched_reduce_tasks"] == 0


def test_drop_column_from_s3(run_both, cluster, s3_environment):
    source = f"s3://{cluster}/t.csv.gz"
    s3 = get_file_system(source).client
    s3.mkdir(cluster)
    s3.pipe_file(source, gzip.compress(b'a,b\n"x\ny",2\n'))
    assert (
        read_output_text(run_both(pipelines.DropColumn, source=source, column="b")[1])
        == 'a\n"x\ny"\n'
    )


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    archive = tmp_path_factory.mktemp("packed") / "libraries.tar"
    subprocess.run([sys.executable, "-m", "tasks.engines.clusters.pack", archive], check=True)
    yield archive
    archive.unlink()


def test_map_join_on_bare_nodes_with_packed_libraries(
    cluster, bare_python, libraries, log, tmp_path
):
    """The settings are in luigi.cfg, and reach a Luigi worker process."""
    (tmp_path / "luigi.cfg").write_text(
        f"[mrjob_{cluster}]\npython_bin = {bare_python}\n"
        f'upload_archives = ["{libraries}#libraries"]\ncmdenv = {{"PYTHONPATH": "libraries"}}\n'
    )
    (tmp_path / "my topics.tsv").write_text(
        "".join(f"{url}\t{topic}\n" for url, topic in reference.TOPICS.items())
    )
    options = ["--source", log, "--topics", "my topics.tsv", "--dest", "out", "--workers", 2]
    result = run_luigi("MapJoin", *options, "--engine", cluster, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert read_rows(tmp_path / "out") == reference.compute_top_topics(reference.generate_hits(1))


def test_a_node_without_the_libraries_says_how_to_send_them(hadoop, bare_python, log, tmp_path):
    (tmp_path / "luigi.cfg").write_text(f"[mrjob_hadoop]\npython_bin = {bare_python}\n")
    options = ["--source", log, "--dest", "out", "--engine", hadoop, "--workers", 2]
    result = run_luigi("WordCount", *options, cwd=tmp_path)
    assert result.returncode
    assert "No module named 'polars'" in result.stderr
    assert "tasks.engines.clusters.pack" in result.stderr


def test_a_decoding_error_names_the_original_file(cluster, tmp_path):
    (source := tmp_path / "latin.txt").write_bytes(b"tea\ncaf\xe9\n")
    with pytest.raises(RunError, match=f"^{source}, line 2, is not utf-8 text"):
        build(pipelines.WordCount(source=source, dest=tmp_path / "out", engine=cluster))
    assert [path.name for path in tmp_path.iterdir()] == ["latin.txt"]


FLAKY = """
import os
from tasks.jobs.load_log import LoadLogJob

class Flaky(LoadLogJob):
    def map_pairs(self, pairs, step_num=0):
        yield from super().map_pairs(pairs, step_num)
        if os.environ["mapreduce_task_attempt_id"].endswith("_0"):
            open({marker!r}, "w").close()
            raise RuntimeError("the part is written, and now the attempt fails")
"""


def test_a_retried_attempt_loads_no_row_twice_and_the_table_exports(
    run_both, cluster, log, tmp_path
):
    (tmp_path / "flaky.py").write_text(FLAKY.format(marker=str(tmp_path / "failed")))

    class FlakyLoad(pipelines.LoadLog):
        job = f"{tmp_path}/flaky.py:Flaky"

    table = {"database": f"sqlite:///{tmp_path}/hits.db", "table": "hits"}
    build(FlakyLoad(source=log, engine=cluster, **table))
    assert (tmp_path / "failed").exists()
    with closing(sqlite3.connect(tmp_path / "hits.db")) as database:
        loaded = database.execute("SELECT client, url FROM hits").fetchall()
    assert sorted(loaded) == sorted((hit.client, hit.url) for hit in reference.generate_hits(1))
    run_both(pipelines.ExportTable, **table)


def test_nightly(cluster, tmp_path):
    site = Site(tmp_path)
    site.serve(
        make_hit(1),
        make_hit(1, server="web2", url="/news"),
        make_hit(1, client="192.0.2.8", status=404),
    )
    site.rotate()
    site.serve(make_hit(1, 13, url="/news?page=2", size=70))
    site.build(1, engine=cluster)
    site.check(1)
