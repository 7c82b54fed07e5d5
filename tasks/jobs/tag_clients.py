"""Tags a log's clients with their side: rows of `client side records`."""

import polars as pl

from tasks.formats.logs import Logs
from tasks.jobs.join import Tag
from tasks.jobs.sums import SumTable, sum_by_key


class TagClientsJob(Tag):
    """Emits each client as the `key`, with its number of records as the `value`."""

    reads = Logs("client")

    def pairs(self, records: pl.LazyFrame) -> pl.LazyFrame:
        return records.select(key="client", value=pl.lit(1, pl.Int64))

    def map_into(self, records: pl.LazyFrame, table: SumTable) -> None:
        table.add(records.select(key="client"), "key", count="value")

    def combine(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        # A job has one side, so it need not be part of the key.
        return self.tagged(sum_by_key(mapped, "key", "value"))

    def map_final(self, combined: pl.LazyFrame) -> pl.LazyFrame:
        return self.tagged(combined.select("key", "value"))
