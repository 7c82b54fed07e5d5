"""Jobs over the records of `benchmarks.data.Events`."""

import polars as pl

from tasks.formats.csv import Csv
from tasks.formats.json_lines import JsonLines
from tasks.formats.parquet import Parquet
from tasks.formats.rows import Rows
from tasks.jobs.frame import FrameJob

SCHEMA = {
    "id": pl.Int64,
    "user": pl.String,
    "kind": pl.String,
    "url": pl.String,
    "amount": pl.Int64,
}
TOTALS_SCHEMA = {name: SCHEMA[name] for name in ("user", "kind", "amount")}


class SumTotals(FrameJob):
    """Sums `events` and `amount` by user."""

    reads = Rows()
    key = ("user",)
    in_mapper_combining = True

    def combine(self, mapped):
        return mapped.group_by("user").agg(pl.col("events", "amount").sum())

    reduce = combine


class JsonlTotals(SumTotals):
    """Counts and sums each user's events, except refunds."""

    reads = JsonLines(**TOTALS_SCHEMA)

    def map(self, records):
        selected = records.filter(pl.col("kind") != "refund")
        return selected.select("user", pl.lit(1, pl.Int64).alias("events"), "amount")


class CsvTotals(JsonlTotals):
    reads = Csv(**TOTALS_SCHEMA)


class ParquetTotals(JsonlTotals):
    reads = Parquet()


class RollupTotals(SumTotals):
    """Sums daily totals, with `--date` as the first column."""

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--date")

    def reduce(self, mapped):
        return self.combine(mapped).select(pl.lit(self.options.date).alias("date"), pl.all())


class JsonlToParquet(FrameJob):
    reads = JsonLines(**SCHEMA)
    writes = Parquet()
