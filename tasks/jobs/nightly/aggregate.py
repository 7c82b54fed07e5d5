"""Sums hits and bytes into an aggregate: rows of `table key side hits bytes`.

Aggregates are additive, so a window's is the sum of its days' and needs no records.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Any, override

import polars as pl

from tasks.formats.interface import OutputChunk, Writer
from tasks.formats.topics import read_topics
from tasks.jobs.frame import FrameJob
from tasks.jobs.map_join import TopicIndex
from tasks.jobs.nightly.parquet import ParquetReader, encode_parquet
from tasks.jobs.nightly.records import RECORD_SCHEMA

AGGREGATE_SCHEMA: dict[str, Any] = {
    "table": pl.UInt8,
    "key": pl.String,
    "side": pl.String,
    "hits": pl.Int64,
    "bytes": pl.Int128,  # A sum of 64-bit sizes cannot overflow it.
}
SUMS = pl.col("hits", "bytes").sum()
QUARTER_SECONDS = 15 * 60  # Quarters of an hour add up to the hours of any time zone.
# An aggregate's counters include these, each with the prefix `total_`.
TOTAL_NAMES = (
    "hits",
    "clients",
    "bytes",
    "client_errors",
    "server_errors",
    "hits_without_status",
    "hits_without_size",
)
_HOST_PATTERN = r"^[A-Za-z][A-Za-z0-9+.-]*://(?:[^/?#]*@)?(\[[^\]/]+\]|[^/?#:]+)"


class AggregateTable(IntEnum):
    """Says what the `key` and `side` of an aggregate's row are."""

    QUARTER = 1  # The start of a quarter of an hour in unix time, and a server.
    STATUS = 2
    URL = 3
    VISIT = 4  # A client and a server.
    INTEREST = 5  # A client and a topic.
    CLIENT = 6  # Derived: the sum of a client's VISIT rows.
    ERROR = 7  # A URL and a status of 400 or above.
    ERROR_QUARTER = 8  # A quarter of an hour, and the first digit of such a status.
    REFERRER = 9  # A host.
    UNSIZED = 10  # A server, for its records without a size.
    TOPIC = 11

    def create_reader(self, *columns: str) -> ParquetReader:
        """Return a reader of `columns` of this table's rows."""
        return ParquetReader(AGGREGATE_SCHEMA, *columns, predicate=pl.col("table") == self.value)

    def sum_rows(self, rows: pl.LazyFrame, key: str = "key", side: str = "side") -> pl.LazyFrame:
        """Return this table, by summing the `hits` and `bytes` of `rows` by `key` and `side`."""
        has_side = self.name in ("QUARTER", "VISIT", "INTEREST", "ERROR", "ERROR_QUARTER")
        sums = rows.group_by([key, side] if has_side else key).agg(SUMS)
        return sums.select(
            pl.lit(self.value, pl.UInt8).alias("table"),
            pl.col(key).cast(pl.String).alias("key"),
            (pl.col(side).cast(pl.String) if has_side else pl.lit("")).alias("side"),
            "hits",
            "bytes",
        )


class AggregateWriter(Writer):
    """Writes Parquet in small row groups, so that reading one table skips the others."""

    @override
    def encode(self, rows: pl.DataFrame, separator: str = ",") -> Iterable[OutputChunk]:
        return (
            [encode_parquet(rows, compression="lz4", row_group_size=1 << 15)] if rows.height else []
        )


class MergeAggregates(FrameJob):
    """Adds aggregates, and subtracts those whose range has the label `-`."""

    reads = ParquetReader(
        AGGREGATE_SCHEMA,
        *AGGREGATE_SCHEMA,
        "label",
        predicate=pl.col("table") != AggregateTable.CLIENT.value,
    )
    writes = AggregateWriter()
    key = ("key",)

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        sign = pl.when(pl.col("label").first() == "-").then(-1).otherwise(1)
        return records.with_columns(pl.col("hits", "bytes") * sign).drop("label")

    def reduce(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        # One query per table is faster than one for all, since its keys are narrower.
        rows = mapped.collect()
        queries = {
            table: table.sum_rows(rows.filter(table=table.value).lazy()).remove(hits=0)
            for table in map(AggregateTable, rows["table"].unique())
        }
        tables = dict.fromkeys(AggregateTable, pl.DataFrame(schema=AGGREGATE_SCHEMA))
        tables.update(zip(queries, pl.collect_all(queries.values()), strict=True))
        visits = tables[AggregateTable.VISIT].lazy()
        tables[AggregateTable.CLIENT] = AggregateTable.CLIENT.sum_rows(visits).collect()
        for name, value in zip(TOTAL_NAMES, _compute_totals(tables), strict=True):
            self.count(f"total_{name}", value)
        return pl.concat(tables.values()).lazy()


class AggregateRecords(MergeAggregates):
    """Aggregates the history's records. The mapper joins them with the cached topics file."""

    reads = ParquetReader(
        RECORD_SCHEMA, "time", "server", "client", "url", "status", "size", "referrer"
    )

    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--topics", help="The topics file's name in the cache.")
        self.add_passthru_arg("--topics-encoding", default="utf-8")

    def setup(self) -> None:
        if self.options.topics:
            name, encoding = self.options.topics, self.options.topics_encoding
            self.topics = _read_cached_topics(name, encoding, Path(name).read_bytes())

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        rows = records.with_columns(
            hits=pl.lit(1, pl.Int64), bytes=pl.col("size").fill_null(0).cast(pl.Int128)
        )
        is_error = pl.col("status") >= 400
        quarter = pl.col("time").dt.epoch("s") // QUARTER_SECONDS * QUARTER_SECONDS
        # One pass over the records serves all the small tables.
        groups = rows.group_by("server", "status", pl.col("size").is_null(), quarter=quarter)
        sums = groups.agg(SUMS).collect().lazy().with_columns(digit=pl.col("status") // 100)
        hosts = pl.col("referrer").str.extract(_HOST_PATTERN).str.to_lowercase()
        referrers = rows.group_by("referrer").agg(SUMS).with_columns(hosts).drop_nulls()
        tables = [
            AggregateTable.QUARTER.sum_rows(sums, "quarter", "server"),
            AggregateTable.STATUS.sum_rows(sums, "status"),
            AggregateTable.ERROR_QUARTER.sum_rows(sums.filter(is_error), "quarter", "digit"),
            AggregateTable.UNSIZED.sum_rows(sums.filter("size"), "server"),
            AggregateTable.URL.sum_rows(rows, "url"),
            AggregateTable.VISIT.sum_rows(rows, "client", "server"),
            AggregateTable.ERROR.sum_rows(rows.filter(is_error), "url", "status"),
            AggregateTable.REFERRER.sum_rows(referrers, "referrer"),
        ]
        if self.options.topics:
            joined = self.topics.add_topics(rows.select("client", "url", "hits", "bytes"))
            matched = self.keep(
                joined.drop("url"), pl.col("topic").is_not_null(), "matched", "unmatched"
            )
            interests = (
                AggregateTable.INTEREST.sum_rows(matched, "client", "topic").collect().lazy()
            )
            tables += [interests, AggregateTable.TOPIC.sum_rows(interests, "side")]
        # Each filter in `reduce` would copy the rows if the columns' chunks differed in length.
        return pl.concat(tables).collect().rechunk().lazy()


@lru_cache(maxsize=1)  # A backfill runs this job once per day.
def _read_cached_topics(name: str, encoding: str, content: bytes) -> TopicIndex:
    """Return an index of the topics in the file `name`. Its `content` is the cache key."""
    return TopicIndex(read_topics(name, encoding))


def _compute_totals(tables: Mapping[AggregateTable, pl.DataFrame]) -> tuple[int, ...]:
    """Return the values of TOTAL_NAMES for the rows in `tables`."""
    statuses = tables[AggregateTable.STATUS].select(pl.col("key").cast(int), "hits", "bytes").rows()
    hits_by_class: Counter[int | None] = Counter()
    for status, hits, _ in statuses:
        hits_by_class[status and status // 100] += hits
    return (
        hits_by_class.total(),
        tables[AggregateTable.CLIENT].height,
        sum(byte_count for _, _, byte_count in statuses),
        hits_by_class[4],
        hits_by_class[5],
        hits_by_class[None],
        sum(tables[AggregateTable.UNSIZED]["hits"]),
    )
