"""Writes a report's full tables from the outputs of its steps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from tasks.formats.escapes import UNESCAPES
from tasks.formats.rows import Tsv
from tasks.formats.spreadsheets import escape_formulas
from tasks.jobs.nightly.aggregate import AGGREGATE_SCHEMA, SUMS, AggregateTable
from tasks.nightly.rejects import read_reject_blocks, write_reject_rows
from tasks.nightly.report.charts import format_local_hour
from tasks.nightly.report.sorting import sort_frame, sort_rows
from tasks.targets.directory import OutputDirectory

TOP_ROW_COUNT = 15
URLS_PER_STATUS = 5
ROWS_PER_WRITE = 1 << 18
MAX_CACHED_BYTES = 4 << 20  # A smaller aggregate is read once, instead of once per table.


@dataclass
class TableWriter:
    """Writes the TSV files in `directory`. Each `write_` method returns what the page shows.

    URLs, errors and referrers are sorted in bounded memory. Clients are joined in memory.
    """

    aggregate: OutputDirectory
    client_outputs: Mapping[str, OutputDirectory]  # By step directory name.
    zone: ZoneInfo
    directory: Path
    scratch: Path

    def write_urls(self) -> tuple[pl.DataFrame, int]:
        """Return the top URLs, and the number of distinct ones."""
        return self._write_ranking("urls", AggregateTable.URL, "url", "hits", "bytes")

    def write_referrers(self) -> tuple[pl.DataFrame, int]:
        """Return the top referring hosts, and the number of distinct ones."""
        return self._write_ranking("referrers", AggregateTable.REFERRER, "host", "hits")

    def write_errors(self) -> dict[int, list[tuple[str | None, int]]]:
        """Return the top URLs of each error status, with their hits."""

        def read_frames() -> Iterator[pl.DataFrame]:
            columns = pl.col("side").cast(int).alias("status"), pl.col("key").alias("url"), "hits"
            return (rows.select(columns) for rows in self._read_parts(AggregateTable.ERROR))

        top_urls: dict[int, list[tuple[str | None, int]]] = {}
        frames = sort_rows(
            read_frames, (pl.col("status"), -pl.col("hits"), pl.col("url")), self.scratch
        )
        for rows in self._write_frames("errors", frames):
            for status, url, hits in rows.group_by("status").head(URLS_PER_STATUS).iter_rows():
                top_urls[status] = [*top_urls.get(status, ()), (url, hits)][:URLS_PER_STATUS]
        return top_urls

    def write_hours(self) -> pl.DataFrame:
        """Return the hits of each hour and server."""
        hours = self.sum_hours(AggregateTable.QUARTER).rename({"side": "server"})
        return self._write_table("hours", hours)

    def write_statuses(self) -> pl.DataFrame:
        statuses = self.read_table(AggregateTable.STATUS)
        statuses = statuses.select(pl.col("key").cast(int).alias("status"), "hits", "bytes")
        return self._write_table("statuses", statuses.sort("status", nulls_last=True))

    def write_clients(self) -> pl.DataFrame:
        """Return all clients, ranked, with their preferred server and favourite topic."""
        clients = (
            self.read_table(AggregateTable.CLIENT)
            .select(pl.col("key").alias("client"), "hits", "bytes")
            .join(self._read_client_rows("servers", "server"), "client", "left")
            .join(self._read_client_rows("topics", "topic"), "client", "left")
        )
        return self._write_table(
            "clients", sort_frame(clients, (-pl.col("hits"), pl.col("client")))
        )

    def write_servers(
        self, names: Sequence[str], hours: pl.DataFrame, clients: pl.DataFrame
    ) -> pl.DataFrame:
        """Return the servers that are in `names` or have records."""
        servers = (
            pl.DataFrame({"server": sorted({*names, *hours["server"]})})
            .join(hours.group_by("server").agg(SUMS), "server", "left")
            .join(clients.group_by("server").len("clients"), "server", "left")
        )
        return self._write_table("servers", servers.fill_null(0).sort("server"))

    def write_topics(self, clients: pl.DataFrame) -> pl.DataFrame:
        topics = self.read_table(AggregateTable.TOPIC)
        topics = topics.select(pl.col("key").alias("topic"), "hits", "bytes")
        topics = topics.join(clients.group_by("topic").len("clients"), "topic", "left")
        return self._write_table("topics", topics.fill_null(0).sort(-pl.col("hits"), "topic"))

    def write_histogram(self) -> pl.DataFrame:
        rows = self._read_step("histogram", low=pl.Int64, high=pl.Int64, clients=pl.Int64)
        return self._write_table("histogram", rows.sort("low"))

    def write_rejects(self, paths: Iterable[Path]) -> None:
        """Copy the history's files of rejected lines at `paths`."""
        with (self.directory / "rejected.tsv").open("wb") as file:
            for rows in (rows for path in paths for rows in read_reject_blocks(path)):
                write_reject_rows(rows.select(escape_formulas(pl.all())), file)

    def read_table(self, table: AggregateTable) -> pl.DataFrame:
        """Return all rows of one table of the aggregate."""
        return pl.concat([pl.DataFrame(schema=AGGREGATE_SCHEMA), *self._read_parts(table)])

    def sum_hours(self, table: AggregateTable) -> pl.DataFrame:
        """Return a table whose keys are quarters of an hour as `hour side hits bytes`, in order."""
        quarters = self.read_table(table).cast({"key": int}).sort("key")
        hours = {seconds: format_local_hour(seconds, self.zone) for seconds in set(quarters["key"])}
        hour = pl.col("key").replace_strict(hours, return_dtype=pl.String)
        sums = quarters.with_columns(hour=hour).group_by("hour", "side").agg(SUMS, pl.min("key"))
        return sums.sort(pl.min("key").over("hour"), "side").drop("key")

    @cached_property
    def _parts(self) -> list[pl.LazyFrame]:
        files = [part for part in self.aggregate.list_parts() if part.size]
        scans = [pl.scan_parquet(f.path, glob=False, hive_partitioning=False) for f in files]
        if sum(file.size for file in files) > MAX_CACHED_BYTES:
            return scans
        return [scan.collect().lazy() for scan in scans]

    def _read_parts(self, table: AggregateTable) -> Iterator[pl.DataFrame]:
        for part in self._parts:
            if (rows := part.filter(table=table.value).collect(engine="in-memory")).height:
                yield rows

    def _read_client_rows(self, step: str, column: str) -> pl.DataFrame:
        return self._read_step(step, client=pl.String, **{column: pl.String})

    def _read_step(self, step: str, **schema: type[pl.DataType]) -> pl.DataFrame:
        output = self.client_outputs.get(step)
        if not output or not any(part.size for part in output.list_parts()):
            return pl.DataFrame(schema=schema)
        return (
            output.scan().select(pl.nth(i).alias(name) for i, name in enumerate(schema)).collect()
        )

    def _write_ranking(
        self, name: str, table: AggregateTable, key_name: str, *value_names: str
    ) -> tuple[pl.DataFrame, int]:
        def read_frames() -> Iterator[pl.DataFrame]:
            for rows in self._read_parts(table):
                yield rows.select(pl.col("key").alias(key_name), *value_names).drop_nulls(key_name)

        top_frames, row_count = [], 0
        frames = sort_rows(read_frames, (-pl.col("hits"), pl.col(key_name)), self.scratch)
        for rows in self._write_frames(name, frames):
            if row_count < TOP_ROW_COUNT:
                top_frames.append(rows.head(TOP_ROW_COUNT - row_count))
            row_count += rows.height
        return pl.concat(top_frames or [pl.DataFrame()]), row_count

    def _write_table(self, name: str, rows: pl.DataFrame) -> pl.DataFrame:
        [rows] = self._write_frames(name, [rows])
        return rows

    def _write_frames(self, name: str, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Write `frames` to the table `name`, yielding each one after it is written."""
        with (self.directory / f"{name}.tsv").open("wb") as file:
            for frame in frames:
                for rows in frame.iter_slices(ROWS_PER_WRITE):
                    chunks = Tsv().encode(rows.with_columns(escape_formulas(pl.col(pl.String))))
                    file.writelines(chunk.data for chunk in chunks)
                yield frame


def read_reject_samples(paths: Iterable[Path]) -> list[tuple[str, ...]]:
    """Return the server, file, line number and text of the first rejected lines in `paths`."""
    frames = (next(read_reject_blocks(path)).head(TOP_ROW_COUNT) for path in paths)
    unescaped = (frame.select(pl.all().str.replace_many(UNESCAPES)) for frame in frames)
    return list(islice((row for frame in unescaped for row in frame.iter_rows()), TOP_ROW_COUNT))
