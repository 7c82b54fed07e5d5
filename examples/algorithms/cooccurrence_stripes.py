"""Co-occurrence by stripes: each shuffled record holds all of one word's neighbors and counts.

There are fewer records than with pairs, and one reducer gets a word's whole row of the matrix.
"""

import polars as pl

from tasks.formats.parquet import Parquet
from tasks.jobs.frame import FrameJob
from tasks.mapreduce import MapReduceTask


class StripesJob(FrameJob):
    writes = Parquet()
    key = ("word",)

    def map(self, records):
        words = pl.col("line").str.extract_all(r"\w+").list.unique()
        lines = records.select(word=words, words=words).filter(pl.col("words").list.len() > 1)
        neighbors = pl.col("words").list.set_difference(pl.list("word"))
        entry = pl.struct(neighbor=pl.element(), count=pl.lit(1, pl.Int64))
        return lines.explode("word").select("word", stripe=neighbors.list.eval(entry))

    def combine(self, mapped):
        entries = mapped.explode("stripe").unnest("stripe")
        totals = entries.group_by("word", "neighbor").agg(pl.col("count").sum())
        stripe = pl.struct("neighbor", "count").sort_by("neighbor")
        return totals.group_by("word").agg(stripe=stripe)

    def reduce(self, mapped):
        return self.combine(mapped)


class Stripes(MapReduceTask):
    """Rows of `word stripe`, where a stripe is a list of `neighbor` and `count`."""

    job = StripesJob
