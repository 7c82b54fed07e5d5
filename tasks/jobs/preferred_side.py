"""Finds the side with each key's highest total value: rows of `key side`, or `key tie`."""

import polars as pl

from tasks.formats.rows import Rows
from tasks.jobs.join import Union
from tasks.jobs.sums import sum_by_key


class PreferredSide(Union):
    reads = Rows(key=pl.String, side=pl.String, value=pl.Int64)

    def reduce(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        value, side = pl.col("value"), pl.col("side")
        totals = sum_by_key(mapped, ("key", "side"), "value")
        highest = totals.filter(value == value.max().over("key"))
        counted = highest.group_by("key").agg(side.first(), side_count=pl.len())
        return counted.select(
            "key", pl.when(pl.col("side_count") == 1).then(side).otherwise(pl.lit("tie"))
        )
