"""A rerun maps only what is new, and its result equals that of a cold run."""

import json
import random
import shutil
from pathlib import Path

import polars as pl
import pytest
from mrjob.job import MRJob
from mrjob.step import MRStep

import pipelines
from pipelines.cli import main
from tasks.core.incremental.plan import MAX_SEGMENTS
from tasks.core.incremental.store import SegmentStore
from tasks.formats.logs import Logs
from tasks.formats.parquet import Parquet
from tasks.jobs.frame import FrameJob
from tasks.mapreduce import MapReduceTask
from tasks.targets import scan_output
from tasks.targets.directory import OutputDirectory
from tests.support import RunError, build, read_counters, read_rows, write_file
from tests.support.incremental import ChangingSource, assert_equals_cold_run, format_log_lines

SEGMENT_DIRECTORY = Path(".out.nightmill-segments")


class ListInvalidLines(MRJob):
    """It has no combiner, and its rows depend on the order of the values."""

    def mapper(self, _, line):
        if line.startswith("invalid"):
            yield "invalid", line

    def reducer(self, key, lines):
        yield key, list(lines)


class KeepInvalidLines(MRJob):
    def mapper(self, _, line):
        if line.startswith("invalid"):
            yield None, line


class FilterThenCount(MRJob):
    def steps(self):
        return [MRStep(mapper=self.filter), MRStep(mapper=self.key_by_line, reducer=self.count)]

    def filter(self, _, line):
        self.increment_counter("lines", "seen")
        if line.startswith("invalid"):
            yield None, line

    def key_by_line(self, _, line):
        yield line, 1

    def count(self, line, ones):
        yield line, sum(ones)


class RareRequests(FrameJob):
    """It reduces without a combiner."""

    reads = Logs("client", "url", "size")
    key = ("client",)

    def map(self, records):
        return self.keep(records, (pl.col("url") == "/0") & (pl.col("size") == 0))

    def reduce(self, mapped):
        return mapped.group_by("client").len()


class CopyToParquet(FrameJob):
    reads = Logs("client", "size")
    writes = Parquet()


class CopyToParquetTask(MapReduceTask):
    job = CopyToParquet


def run_job(job):
    return lambda **paths: pipelines.RunJob(job=job, **paths)


# Each case has a function that creates the task, and whether the order of its rows counts.
CASES = {
    "in-mapper combining": (pipelines.WordCount, False),
    "combiner": (pipelines.MedianSize, False),
    "no combiner": (run_job(f"{__file__}:RareRequests"), False),
    "map-only": (lambda **paths: pipelines.FilterLog(ip="192.0.2.1", **paths), True),
    "plain combiner": (run_job("mrjob.examples.mr_word_freq_count"), True),
    "plain reducer": (run_job(f"{__file__}:ListInvalidLines"), True),
    "plain map-only": (run_job(f"{__file__}:KeepInvalidLines"), True),
    "plain steps": (run_job(f"{__file__}:FilterThenCount"), True),
}


def append_lines(count=50, seed=1):
    with open("in.log", "ab") as log:
        log.write(format_log_lines(random.Random(seed), count))
    return Path("in.log").stat().st_size


@pytest.mark.parametrize("case", CASES)
def test_any_sequence_of_changes_gives_the_result_of_a_cold_run(case, tmp_path):
    create_task, is_ordered = CASES[case]
    source = ChangingSource(tmp_path / "in", seed=case, line_count=300)
    task = create_task(source="in", dest="out")
    reused_sizes = []
    for _ in range(14):
        reused_sizes.append(assert_equals_cold_run(task, is_ordered))
        source.change()
    assert sum(map(bool, reused_sizes)) >= 5


@pytest.mark.parametrize("task_class", [pipelines.MedianSize, CopyToParquetTask])
def test_only_appended_bytes_are_mapped_on_each_engine(task_class, engine):
    size = append_lines(1000)
    build(task := task_class(source="in.log", dest="out", engine=engine, mappers=2))
    append_lines()
    build(task)
    build(task.clone(dest="cold"))
    assert read_counters("out")["reused_input_bytes"] == size
    assert sorted(scan_output("out").collect().rows()) == sorted(
        scan_output("cold").collect().rows()
    )


def test_an_unfinished_last_line_is_read_again():
    write_file("in", "word\n" * 2000 + "unfin")
    build(task := pipelines.WordCount(source="in", dest="out"))
    write_file("in", "word\n" * 2000 + "unfinished\n")
    build(task)
    assert read_rows("out") == [("unfinished", "1"), ("word", "2000")]
    assert read_counters("out")["reused_input_bytes"] == 10_000


def test_the_join_reuses_its_tagging_steps():
    size = append_lines(1000)
    shutil.copy("in.log", "other.log")
    build(task := pipelines.ReduceJoin(first="in.log", second="other.log", dest="out"))
    append_lines()
    assert build(task) == ["TagClients first", "ReduceJoin"]
    assert read_counters("out.steps/tag-first")["reused_input_bytes"] == size
    build(task.clone(dest="cold"))
    assert read_rows("out.steps/tag-first") == read_rows("cold.steps/tag-first")
    assert read_rows("out") == read_rows("cold")


def test_max_rejected_applies_to_the_whole_file():
    append_lines(1000)
    build(task := pipelines.MedianSize(source="in.log", dest="out"))
    for count, is_accepted in ((3, True), (30, False)):
        with open("in.log", "a") as log:
            log.write("invalid\n" * count)
        assert bool(assert_equals_cold_run(task)) == is_accepted
    with pytest.raises(RunError, match="--max-rejected"):
        build(task)


JOB = """
import os
from mrjob.job import MRJob

class Weigh(MRJob):
    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--weight", type=int, default=1)

    def mapper(self, _, line):
        if line == "first":  # Only the reused input makes the job read the file.
            with open(os.environ["WEIGHT_FILE"]) as file:
                yield "sum", int(file.read())
        yield "sum", self.options.weight * 1

    def combiner(self, key, values):
        yield key, sum(values)

    reducer = combiner
"""


@pytest.mark.parametrize("change", ["code", "argument", "dependency", "reset", "removed output"])
def test_any_other_change_discards_the_segments(change, monkeypatch, tmp_path):
    write_file("weigh.py", JOB)
    write_file("weight", "5")
    monkeypatch.setenv("WEIGHT_FILE", f"{tmp_path}/weight")
    task = pipelines.RunJob(job="weigh.py", source="in", dest="out")
    for line_count in (1000, 1001):
        write_file("in", "first\n" + "line\n" * line_count)
        build(task)
    assert read_counters("out")["reused_input_bytes"]
    match change:
        case "code":
            write_file("weigh.py", JOB.replace("weight * 1", "weight * 10"))
        case "argument":
            task = task.clone(job_args=["--weight=2"])
        case "dependency":
            write_file("weight", "70")
        case "reset":
            main(["reset", "out"])
        case "removed output":
            shutil.rmtree("out")
    assert not task.complete()
    assert assert_equals_cold_run(task) == 0


@pytest.mark.parametrize("damage", [b"", b"\0"])
@pytest.mark.parametrize("pattern", ["index", "[0-9a-f]*"])
def test_damaged_segments_cost_no_rows(pattern, damage):
    append_lines(1000)
    build(task := pipelines.MedianSize(source="in.log", dest="out"))
    [path] = SEGMENT_DIRECTORY.glob(pattern)
    path.write_bytes(damage * path.stat().st_size)
    append_lines()
    assert assert_equals_cold_run(task) == 0


def test_an_edited_part_of_a_map_only_job_is_not_reused():
    append_lines(1000)
    build(task := pipelines.FilterLog(ip="192.0.2.1", source="in.log", dest="out"))
    Path("out/part-00000").write_text(Path("out/part-00000").read_text().swapcase())
    append_lines()
    assert assert_equals_cold_run(task, is_ordered=True) == 0


def test_segments_are_kept_only_if_they_are_much_smaller_than_the_input():
    write_file("in", "".join(f"{random.Random(index).random()}\n" for index in range(5000)))
    build(pipelines.WordCount(source="in", dest="out"))
    assert not SEGMENT_DIRECTORY.exists()


def test_segments_do_not_grow_with_the_number_of_runs():
    append_lines(10_000)
    task = pipelines.WordCount(source="in.log", dest="out")
    segment_counts = []
    for run_index in range(MAX_SEGMENTS):
        size = append_lines(60, seed=run_index)
        build(task)
        segment_counts.append(len(SegmentStore(OutputDirectory("out")).read_index().segments))
    assert max(segment_counts) <= 8
    assert len(list(SEGMENT_DIRECTORY.iterdir())) == segment_counts[-1] + 1
    assert assert_equals_cold_run(task) > 0.85 * size


def test_segments_are_as_private_as_their_source():
    append_lines(1000)
    Path("in.log").chmod(0o600)
    build(pipelines.MedianSize(source="in.log", dest="out"))
    modes = {
        path.stat().st_mode & 0o077 for path in (SEGMENT_DIRECTORY, *SEGMENT_DIRECTORY.iterdir())
    }
    assert modes == {0}


def test_the_plan_and_the_status_show_the_segments(capsys):
    size = append_lines(1000)
    build(pipelines.MedianSize(source="in.log", dest="out"))
    append_lines()
    main(["plan", "MedianSize", "--source=in.log", "--dest=out"])
    assert f"in.log grew; reuses {size:,} bytes of input" in capsys.readouterr().out
    main(["status", ".", "--json"])
    [status] = json.loads(capsys.readouterr().out)
    assert status["segment_bytes"] == sum(p.stat().st_size for p in SEGMENT_DIRECTORY.iterdir())


class SkipHeader(MRJob):
    has_seen_header = False

    def mapper(self, _, line):
        yield "rows", int(self.has_seen_header)
        self.has_seen_header = True

    def combiner(self, key, counts):
        yield key, sum(counts)

    reducer = combiner


def test_a_mapper_with_state_reads_a_grown_file_from_its_start():
    task = pipelines.RunJob(job=f"{__file__}:SkipHeader", source="in.log", dest="out")
    for expected in ("49", "99"):
        append_lines()
        build(task)
        assert read_rows("out") == [('"rows"', expected)]
