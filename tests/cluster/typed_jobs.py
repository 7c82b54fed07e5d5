"""Frame jobs with typed input and output, for the cluster tests."""

import polars as pl

from tasks.formats.json_lines import JsonLines
from tasks.formats.parquet import Parquet
from tasks.jobs.frame import FrameJob


class CollectEvents(FrameJob):
    reads = JsonLines("file", user=pl.String, amount=pl.Int64)
    writes = Parquet()
    key = ("user",)

    def reduce(self, mapped):
        return mapped.group_by("user").agg(pl.col("amount").sort(), pl.col("file").min())


class SumAmounts(FrameJob):
    reads = Parquet()

    def map(self, records):
        return records.select("user", pl.col("amount").list.sum(), "file")
