"""A case for each built-in pipeline and reader, with peers that compute the same rows."""

import json
from dataclasses import replace
from functools import partial

from benchmarks import outputs
from benchmarks.candidates import Candidate, Case, build_duckdb, build_mrjob, build_nightmill
from benchmarks.data import Customers, Dataset, Events, Log, Text, Topics
from benchmarks.data.tables import EVENT_COLUMNS
from benchmarks.measurement import Argument
from benchmarks.outputs import DEST, DUCKDB_FILE, SQLITE_FILE, TABLE, RowReader
from benchmarks.paths import PEERS_DIRECTORY

SQLITE_OPTIONS = {"database": f"sqlite:///{SQLITE_FILE}", "table": TABLE}
LOG_COLUMNS = ("server", "time", "client", "method", "url", "status", "size", "referrer", "agent")
# The scripts in peers/sql/logs for each format that does not have one script of its own name.
LOG_SCRIPTS = {
    "common": ["no_host", "access"],
    "combined": ["no_host", "access"],
    "vhost": ["virtual_host", "access"],
}


class LazyFilePath:
    """The path of the single file of `dataset`, which is generated only when the path is used."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def __fspath__(self) -> str:
        return str(self.dataset.get_single_file())


TOPICS_FILE = LazyFilePath(Topics())


def build_word_count(text: Text, strategy: str = "in-mapper") -> Case:
    peer = build_duckdb("words", "word_count", source=text)
    return _build_case("WordCount", peer, source=text, strategy=strategy)


def build_histogram(text: Text) -> Case:
    peer = build_duckdb("words", "histogram", source=text)
    return _build_case("IntervalHistogram", peer, source=text)


def split_log(log: Log) -> tuple[Log, Log]:
    """Return two logs whose sizes and file counts add up to those of `log`."""
    first = replace(log, size=log.size // 2, file_count=max(1, log.file_count // 2))
    return first, replace(first, seed=1)


def build_reduce_join(log: Log) -> Case:
    first, second = split_log(log)
    peer = build_duckdb_for_log(log.format, "reduce_join", first=first, second=second)
    return _build_case("ReduceJoin", peer, first=first, second=second)


def build_map_join(log: Log) -> Case:
    peer = build_duckdb_for_log(log.format, "topics", "map_join", source=log, topics=TOPICS_FILE)
    return _build_case("MapJoin", peer, source=log, topics=TOPICS_FILE)


def build_median_size(log: Log) -> Case:
    peer = build_duckdb_for_log(log.format, "median_size", source=log)
    return _build_case("MedianSize", peer, source=log)


def build_filter_log(log: Log) -> Case:
    peer = build_duckdb_for_log(log.format, "filter_log", source=log, prefix="192.")
    return _build_case("FilterLog", peer, source=log, ip="192.0.0.0/8")


def build_drop_column(customers: Customers) -> Case:
    peer = build_duckdb("drop_column", source=customers)
    options = {"source": customers, "column": "email"}
    return _build_case("DropColumn", peer, outputs.read_csv_records, **options)


def build_run_job(text: Text, *job_arguments: str) -> Case:
    script = "mr_textbook.py"
    options = {"job": PEERS_DIRECTORY / script, "job_args": json.dumps(job_arguments)}
    peers = [build_mrjob(runner, script, *job_arguments, text) for runner in ("inline", "local")]
    return Case("RunJob", build_nightmill("RunJob", source=text, dest=DEST, **options), peers)


def build_event_totals(events: Events) -> Case:
    """Return a case that sums `events` by user, with the typed reader of their format."""
    peer = build_duckdb(f"events/{events.format}", "event_totals", source=events)
    task = f"{events.format.capitalize()}Totals"
    return _build_case(task, peer, module="event_pipelines", source=events)


def build_parquet_conversion(events: Events) -> Case:
    peer = build_duckdb("events/jsonl", "events_to_parquet", source=events)
    options = {"module": "event_pipelines", "source": events}
    return _build_case("JsonlToParquet", peer, outputs.read_parquet_records, **options)


def build_load_table(events: Events) -> Case:
    """Return a case that loads the Parquet output of `build_parquet_conversion`."""
    nightmill = build_nightmill("LoadTable", source=DEST, **SQLITE_OPTIONS)
    peer = build_duckdb("load_table", database=DUCKDB_FILE)
    case = _build_load_case("LoadTable", nightmill, peer, EVENT_COLUMNS)
    return replace(case, previous=build_parquet_conversion(events))


def build_load_log(log: Log) -> Case:
    nightmill = build_nightmill("LoadLog", source=log, server="web1", **SQLITE_OPTIONS)
    peer = build_duckdb_for_log(log.format, "load_log", source=log, database=DUCKDB_FILE)
    return _build_load_case("LoadLog", nightmill, peer, LOG_COLUMNS)


def build_export_table(log: Log) -> Case:
    """Return a case that exports the table of `build_load_log`."""
    peer = build_duckdb("export_table", database=DUCKDB_FILE)
    case = _build_case("ExportTable", peer, outputs.read_csv_records, **SQLITE_OPTIONS)
    return replace(case, previous=build_load_log(log))


def build_duckdb_for_log(log_format: str, *scripts: str, **variables: Argument) -> Candidate:
    """Return a DuckDB candidate with a parser for `log_format`, which it need not detect."""
    parsers = [f"logs/{name}" for name in LOG_SCRIPTS.get(log_format, [log_format])]
    return build_duckdb("clients", *parsers, *scripts, **variables)


def _build_case(
    task: str, peer: Candidate, read_rows: RowReader = outputs.read_lines, **options: Argument
) -> Case:
    nightmill = replace(build_nightmill(task, dest=DEST, **options), read_rows=read_rows)
    return Case(task, nightmill, [replace(peer, read_rows=read_rows)])


def _build_load_case(
    name: str, nightmill: Candidate, peer: Candidate, columns: tuple[str, ...]
) -> Case:
    # DuckDB writes its own file format, because its SQLite extension is a separate download.
    return Case(
        name,
        replace(nightmill, read_rows=partial(outputs.read_sqlite_table, columns)),
        [replace(peer, read_rows=partial(outputs.read_duckdb_table, columns))],
    )
