"""Counts the members of each interval: rows of `low high members`."""

import polars as pl

from tasks.formats.rows import Rows
from tasks.jobs.frame import FrameJob


class IntervalCounts(FrameJob):
    reads = Rows(low=pl.Int64, high=pl.Int64, member=pl.String)
    key = ("low", "high")
    in_mapper_combining = True

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        return records.select("low", "high", members=pl.lit(1, pl.Int64))

    def combine(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        return mapped.group_by(self.key).agg(pl.col("members").sum())

    def reduce(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        return self.combine(mapped).sort("low")
