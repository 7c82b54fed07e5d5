"""Map-only: log lines become Parquet parts, each with one day's records or rejected lines.

Rejected lines pass through the job as rows, so that memory does not grow with their number.
"""

import sys
from collections.abc import Iterable
from itertools import accumulate
from typing import override
from zoneinfo import ZoneInfo

import polars as pl

from tasks.formats.blocks import Block
from tasks.formats.interface import Batch, OutputChunk, Writer
from tasks.formats.line_stats import MAX_SAMPLES
from tasks.formats.logs import Logs
from tasks.jobs.frame import FrameJob
from tasks.jobs.nightly.parquet import encode_parquet
from tasks.jobs.nightly.records import MAX_TIME, MIN_TIME, RECORD_SCHEMA, compute_days

# `offset` is that of the line's chunk in its file, and `index` that of the line in its chunk.
REJECT_COLUMNS = ["server", "file", "offset", "index", "text", "day"]


class LogsWithRejects(Logs):
    """Appends a row for each rejected line, with the time of the record before it in its file."""

    max_samples = sys.maxsize

    @override
    def parse(self, block: Block, encoding: str) -> Batch:
        scan = self.scan(block, encoding)
        frames = [scan.records]
        starts = [0, *accumulate(stats.record_count for stats in scan.line_stats)]
        for (index,), lines in scan.rejected.partition_by("chunk", as_dict=True).items():
            source, stats = block[index].range, scan.line_stats[index]
            samples = lines.head(MAX_SAMPLES).select("index", "text").iter_rows()
            stats.samples = [(line, text[: self.sample_length]) for line, text in samples]
            previous = (lines["records_before"] - 1).clip(starts[index])
            rows = lines.select(
                "index",
                "text",
                time=scan.records["time"].gather(previous) if stats.record_count else None,
                label=pl.lit(source.label),
                file=pl.lit(source.name),
                offset=pl.lit(stats.offset, pl.Int64),
            )
            frames.append(rows)
        return Batch(pl.concat(frames, how="diagonal_relaxed"), scan.line_stats)


class IngestWriter(Writer):
    """Writes a part for each day's records, and for each day's rejected lines."""

    @override
    def encode(self, rows: pl.DataFrame, separator: str = ",") -> Iterable[OutputChunk]:
        record_count = _count_records(rows)
        frames = [rows[:record_count][list(RECORD_SCHEMA)]]
        if record_count < rows.height:
            frames.append(rows[record_count:][REJECT_COLUMNS])
        for frame in frames:
            for part in [frame] if frame["day"].n_unique() == 1 else frame.partition_by("day"):
                yield encode_parquet(part, compression_level=1, statistics=False)


class IngestJob(FrameJob):
    """Adds the server and the local day to each record and each rejected line."""

    reads: LogsWithRejects = LogsWithRejects(
        "label", *(n for n in RECORD_SCHEMA if n not in ("server", "day"))
    )
    writes = IngestWriter()
    passes_records = True

    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--timezone", required=True)

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        rows = records.collect()
        for counter in ("map_input_records", "map_output_records"):  # These count only records.
            self.count(counter, _count_records(rows) - rows.height)
        return add_days_and_servers(rows, ZoneInfo(self.options.timezone)).lazy()


def add_days_and_servers(rows: pl.DataFrame, zone: ZoneInfo) -> pl.DataFrame:
    """Return the reader's `rows` with the history's columns `day` and `server`."""
    times = rows["time"].clip(MIN_TIME, MAX_TIME)
    return rows.with_columns(times, compute_days(times, zone)).rename({"label": "server"})


def _count_records(rows: pl.DataFrame) -> int:
    return rows["text"].null_count() if "text" in rows.columns else rows.height
