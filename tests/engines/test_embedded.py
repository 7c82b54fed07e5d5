"""The embedded engine gives a plain job the rows that mrjob gives it."""

import io
import os
from pathlib import Path

import mrjob.examples
import pytest
from mrjob.job import MRJob
from mrjob.protocol import PickleProtocol, ReprProtocol, TextProtocol
from mrjob.step import MRStep

from tasks.engines.interface import ProgressListener
from tasks.engines.record import record_codecs, sort_buffers, sorted_runs
from tasks.errors import JobError, NightmillError
from tasks.jobcode.loader import JobCode
from tests.support.engines import run_job, write_job

POEMS = sorted((Path(mrjob.examples.__file__).parent / "docs-to-classify").iterdir())


def run_with_mrjob(job, paths, args=()):
    """Return the rows from mrjob's own inline runner, with nothing of Nightmill's in between."""
    job = JobCode.of(job).create(["--no-conf", "--num-cores=1", *args, *map(str, paths)])
    with job.sandbox(stdin=io.BytesIO()).make_runner() as runner:
        runner.run()
        return sorted(b"".join(runner.cat_output()).decode().split("\n")[:-1])


@pytest.fixture
def small_buffers(monkeypatch):
    monkeypatch.setattr(sort_buffers, "BUFFER_BYTES", 20_000)
    monkeypatch.setattr(sorted_runs, "FAN_IN", 3)
    monkeypatch.setattr(record_codecs, "COUNTER_BYTES", 20_000)
    monkeypatch.setattr(record_codecs, "COUNTER_BATCH_SIZE", 50)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "example",
    [
        "count_lines_by_file",
        "count_lines_right",
        "most_used_word",
        "next_word_stats",
        "text_classifier",
        "wc",
        "word_freq_count",
    ],
)
def test_mrjobs_examples(example, tmp_path, small_buffers):
    job = f"mrjob.examples.mr_{example}"
    expected = run_with_mrjob(job, POEMS[:4])
    assert expected
    assert sorted(run_job("embedded", job, POEMS[:4], tmp_path, reducers=3).lines) == expected


def test_mrjobs_sampler_and_filtered_count(tmp_path):
    sampler = "mrjob.examples.mr_log_sampler"
    sample = run_job("embedded", sampler, [b"a\nb\nc\n"], tmp_path, ["--sample-size=2"]).lines
    assert len(set(sample) & set("abc")) == 2
    filtered = "mrjob.examples.mr_words_containing_u_freq_count"
    assert run_job("embedded", filtered, [b"up up\nno\n"], tmp_path).lines == ['"up"\t2']


class Evaluates(MRJob):
    """Yields each line's Python value, and shows what the reducer receives."""

    def mapper(self, _, line):
        yield eval(line)

    def reducer(self, key, values):
        yield repr(key), repr(list(values))


class Sorts(Evaluates):
    SORT_VALUES = True


class Combines(Evaluates):
    def combiner(self, key, values):
        yield [key], repr(list(values))


class Reprs(Evaluates):
    INTERNAL_PROTOCOL = ReprProtocol


class Pickles(Sorts):
    INTERNAL_PROTOCOL = PickleProtocol


class Resorts(Sorts):
    def steps(self):
        return [MRStep(mapper=self.mapper), MRStep(reducer=self.reducer)]


class OnlyCombines(MRJob):
    mapper, combiner = Evaluates.mapper, Evaluates.reducer


class Hooks(Evaluates):
    def reduce_pairs(self, pairs, step_num=0):
        yield None, repr(list(pairs))


PAIRS = r"""
(1, 2), (3, (4,))
[1, 2], {5: 6}
1, 1
1.0, 1.0
True, True
1, None
2, 10
2, 9
2, -1e100
2, 0.1 + 0.2
"1", "a\tb\nc,d"
"é\ud83d\ude00", "\ud83d\ude00"
"é😀", "],["
{"a": 1, "b": 2}, 1
{"b": 2, "a": 1}, 2
{1: 1}, 10**30
None, ""
"", []
""".lstrip().encode()


@pytest.mark.parametrize(
    "job", [Evaluates, Sorts, Combines, Reprs, Pickles, Resorts, OnlyCombines, Hooks]
)
def test_protocols_do_to_keys_and_values_what_they_do_under_mrjob(job, tmp_path):
    embedded, inline = (
        run_job(engine, job, [PAIRS], tmp_path) for engine in ("embedded", "inline")
    )
    assert embedded == inline


def test_what_json_does_to_keys_and_values(tmp_path):
    pairs = b"(1, 2), {3: (4,)}\n1, 10\n2, 0\nTrue, 0\n1.0, 1\n1, 9\n"
    assert run_job("embedded", Sorts, [pairs], tmp_path).lines == [
        '"1"\t"[10, 9, 1]"',  # 1.0 equals 1 and sorts next to it. Values sort as text.
        '"2"\t"[0]"',
        '"[1, 2]"\t"[{\'3\': [4]}]"',
        '"True"\t"[0]"',
    ]


class CountsOnes(Evaluates):
    def mapper(self, _, line):
        yield from eval(line)


@pytest.mark.parametrize("other", ["'a', True", "'a', 1.0", "'a', 2", "1, 1", "['a'], 1"])
def test_counting_ones_keeps_each_keys_values_and_their_order(other, tmp_path, small_buffers):
    line = f"[('a', 1)] * 450 + [('b', 1), ({other}), ('a', 1)]".encode()
    embedded, inline = (run_job(e, CountsOnes, [line], tmp_path) for e in ("embedded", "inline"))
    assert embedded == inline


def test_small_buffers_spill(tmp_path, small_buffers):
    text = " ".join(f"w{number % 500}" for number in range(2000)).encode()
    output = run_job("embedded", "mrjob.examples.mr_word_freq_count", [text], tmp_path)
    assert sorted(output.lines) == sorted(f'"w{number}"\t4' for number in range(500))
    assert output.counters["combine_output_records"] > 500


class Stops(MRJob):
    def mapper(self, _, line):
        return [(line, next(iter(line)))]


def test_a_stop_iteration_in_a_mapper_is_a_failure(tmp_path):
    with pytest.raises(JobError, match="StopIteration"):
        run_job("embedded", Stops, [b"a\n\nb\n"], tmp_path)


class NumbersLines(MRJob):
    line_count = 0

    def mapper(self, _, line):
        self.line_count += 1
        name = os.environ["mapreduce_map_input_file"].rpartition("/")[2]  # noqa: SIM112
        task = os.environ["mapreduce_task_partition"]  # noqa: SIM112
        yield name, [self.line_count, task, 1 / len(line)]

    def mapper_final(self):
        yield None, self.line_count


class NumbersLinesInList(NumbersLines):
    def __init__(self, args):
        super().__init__(args)
        self.lines = []

    def mapper(self, _, line):
        self.lines.append(line)
        yield len(self.lines), 1

    def reducer(self, key, values):
        yield key, sum(values)


@pytest.mark.parametrize("job", [NumbersLines, NumbersLinesInList])
def test_a_job_cannot_tell_that_small_files_share_a_task(job, tmp_path):
    inputs = [b"a\nb\n"] * 6
    packed, inline = (run_job(e, job, inputs, tmp_path, mappers=2) for e in ("embedded", "inline"))
    assert (packed.lines, packed.counters) == (inline.lines, inline.counters)
    assert job is NumbersLinesInList or (len(packed.parts), len(inline.parts)) == (2, 6)


def test_a_failure_in_a_shared_task_names_its_file(tmp_path):
    with pytest.raises(JobError, match=r"reading .*/2\) failed"):
        run_job("embedded", NumbersLines, [b"a", b"a", b"\n", b"a"], tmp_path, mappers=1)


@pytest.mark.parametrize(("key", "combined_count"), [("word", 1), ("getenv('map_input_file')", 5)])
def test_files_are_combined_together_unless_the_job_can_tell(key, combined_count, tmp_path):
    job = f"""
        from os import getenv

        class Combines(MRJob):
            def combiner(self, word, lines):
                yield {key}, len(list(lines))

            def reducer(self, key, counts):
                yield key, sum(counts)
        """
    job = write_job(tmp_path / "combines.py", job)
    output = run_job("embedded", job, [b"a\n"] * 5, tmp_path, mappers=1)
    assert output.counters["combine_output_records"] == combined_count


class Mutates(MRJob):
    def mapper(self, _, line):
        key, value = ["k"], []
        for _ in range(300):
            value[:] = [len(value) and value[0] + 1]
            yield key, value
        key.append("later")
        self.mapped = True

    def reducer(self, key, values):
        key.append("reduced")
        yield key, [sum(number for [number] in values), hasattr(self, "mapped")]


def test_values_are_fixed_when_yielded_and_tasks_share_no_state(tmp_path):
    assert run_job("embedded", Mutates, [b"x"], tmp_path).lines == [
        f'["k", "reduced"]\t[{sum(range(300))}, false]'
    ]


class Texts(MRJob):
    INTERNAL_PROTOCOL = TextProtocol

    def mapper(self, _, line):
        yield "a\tb", "c\nd"
        yield "e", "é\r"
        self.stdout.write(b"e\twritten\n")

    def reducer(self, key, values):
        yield key, list(values)


def test_raw_text_is_split_at_tabs_and_line_feeds(tmp_path):
    assert run_job("embedded", Texts, [b"x"], tmp_path).lines == [
        '"a"\t["b\\tc"]',
        '"d"\t[null]',
        '"e"\t["\\u00e9", "written"]',
    ]


class Prints(Evaluates):
    def mapper(self, _, line):
        print("debugging")


def test_invalid_mapper_output_is_explained(tmp_path):
    with pytest.raises(NightmillError, match=r"'debugging' to standard output.*sys\.stderr"):
        run_job("embedded", Prints, [b"x"], tmp_path)
    with pytest.raises(JobError, match=r"(?s)mapper of Evaluates.*set is not JSON serializable"):
        run_job("embedded", Evaluates, [b"1, {2}"], tmp_path)


class OwnStreams(MRJob):
    def run_mapper(self, step_num=0):
        self.stdout.write(self.stdin.read().upper())

    mapper = Evaluates.mapper


def test_a_job_that_handles_its_own_streams_gets_them(tmp_path):
    assert run_job("embedded", OwnStreams, [b"ab\n"], tmp_path).lines == ["AB"]


def test_progress_rises_to_one(tmp_path):
    listener, fractions = ProgressListener(), []
    listener.progress = fractions.append
    run_job("embedded", "mrjob.examples.mr_most_used_word", POEMS[:3], tmp_path, listener=listener)
    assert fractions == sorted(fractions)
    assert fractions[0] < 0.2
    assert fractions[-1] == 1
