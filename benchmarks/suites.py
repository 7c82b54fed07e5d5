"""The suites. Each varies one factor at a time from a base input.

The base input is one uncompressed file with skewed keys: ASCII text, or a combined-format log.
A suite function's docstring is its description in `--help`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from benchmarks import dags, incremental, jobs, nightly
from benchmarks.candidates import Case, build_mrjob, build_pyspark
from benchmarks.data import Customers, Dataset, Events, Log, Text
from benchmarks.data.logs import FORMATS
from benchmarks.sizes import GB, KB, MB, format_size

SMALL_FILE_BYTES = 2 * KB


@dataclass(frozen=True)
class Suite:
    """A group of cases that is reported as one table.

    Attributes:
        build_cases: Yields the cases for one size.
        sizes: The default sizes.
        unit: What a size counts, or None for bytes.
    """

    build_cases: Callable[[int], Iterator[Case]]
    sizes: tuple[int, ...]
    unit: str | None = None

    def format_size(self, size: int) -> str:
        return f"{size:,} {self.unit}" if self.unit else format_size(size)


def build_pipeline_cases(size: int) -> Iterator[Case]:
    """Each pipeline on its base input, against DuckDB."""
    text, log = _divide_into_copies(Text(size)), _divide_into_copies(Log(size))
    yield jobs.build_word_count(text)
    yield jobs.build_histogram(text)
    yield jobs.build_reduce_join(replace(log, format="tabbed")).add_label("tabbed")
    yield jobs.build_reduce_join(log).add_label("combined")
    for build_case in (jobs.build_map_join, jobs.build_median_size, jobs.build_filter_log):
        yield build_case(log).add_label("combined")
    yield jobs.build_drop_column(_divide_into_copies(Customers(size)))


def build_database_cases(size: int) -> Iterator[Case]:
    """LoadLog, ExportTable and LoadTable on SQLite, against DuckDB's own file format."""
    yield jobs.build_export_table(Log(size))
    yield jobs.build_load_table(Events(size))


def build_reader_cases(size: int) -> Iterator[Case]:
    """JsonLines, typed Csv and Parquet, against DuckDB."""
    events = _divide_into_copies(Events(size), 500 * MB)
    for event_format in ("jsonl", "csv", "parquet"):
        yield jobs.build_event_totals(replace(events, format=event_format))
    yield jobs.build_parquet_conversion(events)


def build_shape_cases(size: int) -> Iterator[Case]:
    """Other key distributions, key lengths, file counts and strategies, against DuckDB."""
    file_count = min(5000, size // SMALL_FILE_BYTES)
    text, log = Text(size), Log(size)
    for build_case, base in ((jobs.build_word_count, text), (jobs.build_reduce_join, log)):
        yield build_case(replace(base, keys="few")).add_label("few keys")
        yield build_case(replace(base, keys="distinct")).add_label("distinct keys")
        yield build_case(replace(base, file_count=file_count)).add_label(f"{file_count:,} files")
        yield build_case(replace(base, gzip=True)).add_label("gzip")
    yield jobs.build_reduce_join(replace(log, ipv6_interval=1)).add_label("IPv6")
    for keys in ("few", "distinct"):
        yield jobs.build_median_size(replace(log, keys=keys)).add_label(f"{keys} keys")
    for style in ("long", "non-ascii"):
        yield jobs.build_word_count(replace(text, key_style=style)).add_label(f"{style} keys")
        yield jobs.build_median_size(replace(log, url_style=style)).add_label(f"{style} keys")
    for strategy in ("none", "combiner", "per-line"):
        yield jobs.build_word_count(text, strategy).add_label(f"strategy {strategy}")


def build_format_cases(size: int) -> Iterator[Case]:
    """MapJoin on each log format, against DuckDB."""
    for name in FORMATS:
        log = _divide_into_copies(Log(size, format=name), 500 * MB)
        yield jobs.build_map_join(log).add_label(name)


def build_rerun_cases(size: int) -> Iterator[Case]:
    """No-op runs, against importing Luigi."""
    for case in (jobs.build_word_count(Text(size)), jobs.build_reduce_join(Log(size))):
        yield case.build_no_op(f"{case.name}, no-op run")


def build_incremental_cases(size: int) -> Iterator[Case]:
    """Cold runs, against no segments, and reruns after 1% is appended, against a full run."""
    text = _divide_into_copies(Text(size))
    yield incremental.build_word_count(text)
    yield incremental.build_reduce_join(_divide_into_copies(Log(size)))
    if size <= GB:  # These take minutes per GB.
        yield incremental.build_run_job(text)
        yield incremental.build_repeated_reruns(text)


def build_dag_cases(task_count: int) -> Iterator[Case]:
    """`nightmill plan`, a first run and a no-op run of trivial jobs, against plain Luigi."""
    for kind in ("Frame", "Plain"):
        for fan_in in (1, 2):
            case = dags.build_dag(f"{kind}Step", task_count, fan_in)
            yield case.add_label(f"{kind.lower()} jobs, fan-in {fan_in}")


def build_backfill_cases(day_count: int) -> Iterator[Case]:
    """RangeDaily over daily totals and their seven-day rollups, against DuckDB."""
    yield dags.build_dated_backfill(day_count)


def build_log_file_cases(file_count: int) -> Iterator[Case]:
    """LoadLog on many small files, against DuckDB."""
    case = jobs.build_load_log(Log(file_count * SMALL_FILE_BYTES, file_count=file_count))
    yield case.build_no_op("LoadLog, no-op run")


def build_nightly_cases(size: int) -> Iterator[Case]:
    """Nightly on 30 days of two servers' logs, against DuckDB on the raw logs."""
    yield nightly.build_consecutive_nights(size).add_label("uncompressed")
    yield nightly.build_consecutive_nights(size, gzip=True).add_label("gzip")


def build_history_cases(day_count: int) -> Iterator[Case]:
    """Nightly's backfill of many small days. DuckDB verifies the last reports."""
    yield nightly.build_backfill(day_count)


def build_url_cases(url_count: int) -> Iterator[Case]:
    """Nightly's memory use when every URL is distinct, against DuckDB."""
    yield nightly.build_distinct_urls(url_count)


def build_goaccess_cases(size: int) -> Iterator[Case]:
    """Nightly's first run, against GoAccess."""
    yield nightly.build_goaccess_comparison(size, day_count=1).add_label("1 day")
    yield nightly.build_goaccess_comparison(size, day_count=30).add_label("30 days")


def build_spark_cases(size: int) -> Iterator[Case]:
    """WordCount and ReduceJoin, against PySpark DataFrames on local[*]."""
    text, log = Text(size), Log(size, format="tabbed")
    yield replace(jobs.build_word_count(text), peers=[build_pyspark("word_count", text)])
    peer = build_pyspark("reduce_join", *jobs.split_log(log))
    yield replace(jobs.build_reduce_join(log), peers=[peer]).add_label("tabbed")


def build_mrjob_cases(size: int) -> Iterator[Case]:
    """WordCount and ReduceJoin, against mrjob's local runner with in-mapper combining."""
    text, log = Text(size), Log(size, format="tabbed")
    peer = build_mrjob("local", "mr_word_count.py", text)
    yield replace(jobs.build_word_count(text), peers=[peer])
    first, second = jobs.split_log(log)
    peer = build_mrjob("local", "mr_reduce_join.py", "--first", first, first, second)
    yield replace(jobs.build_reduce_join(log), peers=[peer]).add_label("tabbed")


def build_run_job_cases(size: int) -> Iterator[Case]:
    """An unchanged MRJob, against mrjob's own runners."""
    yield jobs.build_run_job(Text(size), "--combine").add_label("with combiner")
    yield jobs.build_run_job(Text(size)).add_label("without combiner")


def build_scale_cases(size: int) -> Iterator[Case]:
    """Large inputs: time should be linear in the size, and memory constant."""
    text, log = _divide_into_copies(Text(size)), _divide_into_copies(Log(size))
    for build_case, base in ((jobs.build_word_count, text), (jobs.build_reduce_join, log)):
        yield build_case(base).add_label("uncompressed")
        yield build_case(replace(base, gzip=True)).add_label("gzip")


def build_spill_cases(size: int) -> Iterator[Case]:
    """More keys than fit in memory: 100 million words per GB."""
    hot_text, hot_log = Text(size, keys="hot"), Log(size, keys="hot", format="common")
    yield jobs.build_word_count(Text(size, keys="distinct")).add_label("all distinct")
    yield jobs.build_word_count(hot_text).add_label("one hot key")
    yield jobs.build_word_count(hot_text, "none").add_label("one hot key, strategy none")
    yield jobs.build_median_size(hot_log).add_label("one hot key")


def _divide_into_copies[T: Dataset](dataset: T, max_size: int = GB) -> T:
    """Return a data set of the same total size, as copies of at most `max_size` bytes."""
    copy_count = math.ceil(dataset.size / max_size)
    return replace(dataset, size=dataset.size // copy_count, copy_count=copy_count)


SUITES = {
    "pipelines": Suite(build_pipeline_cases, (1 * MB, 100 * MB, 1 * GB)),
    "databases": Suite(build_database_cases, (1 * MB, 100 * MB)),
    "readers": Suite(build_reader_cases, (1 * GB,)),
    "shapes": Suite(build_shape_cases, (200 * MB,)),
    "formats": Suite(build_format_cases, (1 * GB,)),
    "reruns": Suite(build_rerun_cases, (100 * MB,)),
    "incremental": Suite(build_incremental_cases, (500 * MB, 10 * GB)),
    "dag": Suite(build_dag_cases, (1000,), "tasks"),
    "backfill": Suite(build_backfill_cases, (36, 365), "days"),
    "logfiles": Suite(build_log_file_cases, (2000, 20_000), "files"),
    "nightly": Suite(build_nightly_cases, (300 * MB,)),
    "history": Suite(build_history_cases, (400, 3000), "days"),
    "urls": Suite(build_url_cases, (50_000_000,), "URLs"),
    "goaccess": Suite(build_goaccess_cases, (1 * GB,)),
    "spark": Suite(build_spark_cases, (1 * GB,)),
    "mrjob": Suite(build_mrjob_cases, (1 * GB,)),
    "runjob": Suite(build_run_job_cases, (100 * MB,)),
    "scale": Suite(build_scale_cases, (1 * GB, 10 * GB)),
    "spill": Suite(build_spill_cases, (1010 * MB,)),
}
DEFAULT_SUITES = ["pipelines", "databases", "readers", "shapes", "formats", "reruns", "nightly"]
