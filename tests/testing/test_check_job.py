import statistics

import polars as pl
import pytest
from mrjob.job import MRJob

from tasks.cache import CacheFile
from tasks.errors import JobError
from tasks.formats.rows import Rows
from tasks.jobs.frame import FrameJob
from tasks.testing import check_job

NUMBERS = [f"{'ab'[number % 3 == 0]}\t{number * number % 17}" for number in range(20)]


class Numbers(MRJob):
    def mapper(self, _, line):
        key, number = line.split("\t")
        yield key, float(number)


class Mean(Numbers):
    def reducer(self, key, values):
        yield key, statistics.mean(values)


class MeanOfMeans(Mean):
    combiner = Mean.reducer


class MedianOfMedians(Numbers):
    def reducer(self, key, values):
        yield key, statistics.median(values)

    combiner = reducer


class First(Numbers):
    def reducer(self, key, values):
        yield key, next(values)


class Least(First):
    SORT_VALUES = True


class NeedsItsCombiner(Numbers):
    def combiner(self, key, values):
        yield key, list(values)

    def reducer(self, key, lists):
        yield key, sum(map(len, lists))


class KeysSeen(Numbers):
    keys = 0

    def reducer(self, key, values):
        self.keys += 1

    def reducer_final(self):
        yield None, self.keys


class KeysSeenByOneReducer(KeysSeen):
    def jobconf(self):
        return {"mapreduce.job.reduces": 1}


class Tenths(Numbers):
    def reducer(self, key, values):
        total = 0
        for value in values:
            total += value / 10
        yield key, total


class FrameMean(FrameJob):
    reads = Rows(name=pl.String, number=pl.Float64)
    key = ("name",)

    def reduce(self, mapped):
        return mapped.group_by("name").mean()


class FrameMeanOfMeans(FrameMean):
    combine = FrameMean.reduce


class FrameWithWrongKey(FrameMean):
    key = ("number",)


@pytest.mark.parametrize(
    ("job", "cause", "records"),
    [
        (MeanOfMeans, "the input split between 2 mappers", 3),
        (MedianOfMedians, "the input split between 2 mappers", 3),
        (First, "each key's values reversed", 2),
        (NeedsItsCombiner, "the combiner not run", 1),
        (KeysSeen, "2 reducers", 1),
        ("mrjob.examples.mr_count_lines_wrong", "the input split between 2 mappers", 2),
        (FrameMeanOfMeans, "the input split between 2 mappers", 3),
        (FrameWithWrongKey, "2 reducers", 2),
    ],
)
def test_a_fault_is_shown_on_the_smallest_input(job, cause, records):
    with pytest.raises(AssertionError) as failure:
        check_job(job, NUMBERS)
    headline, _, *lines = str(failure.value).splitlines()
    assert headline.endswith(f"gives other rows with {cause}.")
    assert [line.startswith(" ") for line in lines].index(False) == records


def test_the_report_shows_both_results():
    with pytest.raises(AssertionError) as failure:
        check_job(MeanOfMeans, ["a\t0", "b\t5", "a\t3", "a\t9"])
    assert str(failure.value).splitlines()[2:] == [
        "    a\t0",
        "    a\t3",
        "    a\t9",
        "With one mapper, one reducer and any combiner run once:",
        '    "a"\t4.0',
        "With the input split between 2 mappers:",
        '    "a"\t3.0',
    ]


@pytest.mark.parametrize("job", [Mean, Least, KeysSeenByOneReducer, Tenths, FrameMean])
def test_a_correct_job_passes(job):
    assert check_job(job, NUMBERS)


@pytest.mark.parametrize("job", [Mean, FrameMean])
def test_an_empty_sample_has_no_rows(job):
    assert check_job(job, []) == []


def test_a_job_of_two_steps_opens_its_own_files():
    sample = "the cat and the dog\nthe cat\nthe end\n"
    assert check_job("mrjob.examples.mr_most_used_word", sample) == ['"cat"']


def test_a_job_that_always_fails_shows_its_traceback():
    with pytest.raises(JobError, match=r"(?s)line\.split.*not enough values"):
        check_job(Mean, ["no tab"])


TEXT = ["a b a", "", "c a b", "a", "d d"]
LOG = [
    f'192.0.2.{client} - - [02/Oct/2026:10:00:00 +0000] "GET {url} HTTP/1.1" 200 {size}'
    for client, url, size in [(1, "/a", 1), (2, "/a", 9), (1, "/b", 4), (1, "/a", 2), (1, "/b", 5)]
]
COUNTS = ["a\t4", "b\t2", "c\t1", "d\t2"]
BUILT_IN = {
    "word_count:WordCountJob": (TEXT, [], COUNTS),
    "word_count:PerLineWordCount": (TEXT, [], COUNTS),
    "word_count:CombinerWordCount": (TEXT, [], COUNTS),
    "word_count:InMapperWordCount": (TEXT, [], COUNTS),
    "word_intervals:WordIntervalsJob": (
        TEXT,
        ["--width=2"],
        ["1\t2\tb", "1\t2\tc", "1\t2\td", "3\t4\ta"],
    ),
    "interval_counts:IntervalCounts": (
        ["1\t2\tb", "3\t4\ta", "1\t2\tc", "1\t2\td"],
        [],
        ["1\t2\t3", "3\t4\t1"],
    ),
    "tag_clients:TagClientsJob": (LOG, ["--side=x"], ["192.0.2.1\tx\t4", "192.0.2.2\tx\t1"]),
    "preferred_side:PreferredSide": (
        ["a\tx\t2", "a\ty\t3", "b\tx\t1", "a\tx\t2", "b\ty\t1"],
        [],
        ["a\tx", "b\ttie"],
    ),
    "map_join:MapJoinJob": (LOG, ["--topics=topics"], ["192.0.2.1\tart", "192.0.2.2\tcars"]),
    "median_size:MedianSizeJob": (LOG, [], ["/a\t2", "/b\t4.5"]),
    "filter_log:FilterLogJob": (LOG, ["--ip=192.0.2.2"], [LOG[1]]),
    "drop_column:DropColumnJob": (["a;b;c", "1;2;3", "4;5;6"], ["--column=b"], ["1;3", "4;6"]),
    "export_table:ExportTableJob": (["\tx", "\ty"], ['--columns=["name"]'], ["x", "y"]),
    "load_log:LoadLogJob": (LOG, [], None),
}


@pytest.mark.parametrize("job", BUILT_IN)
def test_built_in_jobs(job, tmp_path):
    sample, args, expected = BUILT_IN[job]
    (tmp_path / "topics").write_text("/a\tcars\n/b\tart\n")
    rows = check_job(f"tasks.jobs.{job}", sample, args=args, cache=[CacheFile(tmp_path / "topics")])
    assert rows == expected if expected else len(rows) == len(sample)
