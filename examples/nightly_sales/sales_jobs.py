"""The jobs of the sales pipeline: clean, join, aggregate and roll up."""

import polars as pl

from tasks.formats.csv import Csv
from tasks.formats.json_lines import JsonLines
from tasks.formats.parquet import Parquet
from tasks.formats.rows import Rows
from tasks.jobs.frame import FrameJob
from tasks.jobs.join import Tag, Union


class TagPurchases(Tag):
    """Keeps the valid purchases, keyed by user."""

    reads = JsonLines(user_id=pl.Int64, type=pl.String, cents=pl.Int64)

    def pairs(self, records):
        is_valid = (pl.col("type").str.to_lowercase() == "purchase") & (pl.col("cents") > 0)
        return self.keep(records, is_valid).select(key="user_id", cents="cents")


class TagUsers(Tag):
    reads = Csv(id=pl.Int64, country=pl.String)

    def pairs(self, records):
        return records.select(key="id", country=pl.col("country").str.to_uppercase())


class JoinUsers(Union):
    """Gives each purchase its user's country."""

    writes = Parquet()

    def reduce(self, mapped):
        purchases, users = self.side(mapped, "purchases"), self.side(mapped, "users")
        joined = purchases.join(users, on="key", how="left")
        return joined.select(pl.col("country").fill_null("unknown"), "cents")


class SumByCountry(FrameJob):
    """Sums orders and cents by country, and adds the date that it is given."""

    key = ("country",)

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--date", required=True)

    def combine(self, mapped):
        return mapped.group_by("country").agg(pl.col("orders", "cents").sum())

    def reduce(self, mapped):
        date = pl.lit(self.options.date).str.to_date().alias("date")
        return self.combine(mapped).select(date, "country", "orders", "cents")


class DailySales(SumByCountry):
    reads = Parquet()

    def map(self, records):
        return records.with_columns(orders=pl.lit(1, pl.Int64))


class WeeklySales(SumByCountry):
    reads = Rows(country=pl.String, orders=pl.Int64, cents=pl.Int64)
