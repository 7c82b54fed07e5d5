"""Map-only: each log record becomes a row that a database can load unparsed.

The job writes files and never connects to the database. Its input's label is the server's name.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import override

import polars as pl

from tasks.formats.interface import OutputChunk
from tasks.formats.logs import Logs
from tasks.formats.rows import Tsv
from tasks.jobs.frame import FrameJob


class LoadableRows(Tsv):
    r"""Database text cannot hold a NUL, so it becomes `\x00`, like a byte that does not decode."""

    @override
    def encode(self, rows: pl.DataFrame, separator: str = ",") -> Iterable[OutputChunk]:
        return [OutputChunk(chunk.data.replace(b"\0", rb"\\x00")) for chunk in super().encode(rows)]


class LoadLogJob(FrameJob):
    """Writes the columns of `tasks.database.log_table.COLUMNS` as TSV."""

    reads = Logs("label", "time", "client", "method", "url", "status", "size", "referrer", "agent")
    writes = LoadableRows()
    passes_records = True

    @override
    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        # One time from the year 0 would otherwise fail the whole load.
        time = pl.col("time").dt.replace_time_zone(None).clip(datetime.min, datetime.max)
        return records.with_columns(time.dt.to_string("%Y-%m-%d %H:%M:%S%.f"))


if __name__ == "__main__":
    LoadLogJob.run()
