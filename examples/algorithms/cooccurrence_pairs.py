"""Co-occurrence by pairs: how many lines contain both words. The shuffle key is the pair."""

import polars as pl

from tasks.jobs.frame import FrameJob
from tasks.mapreduce import MapReduceTask


class PairsJob(FrameJob):
    key = ("word", "neighbor")

    def map(self, records):
        words = pl.col("line").str.extract_all(r"\w+").list.unique()
        pairs = records.select(word=words, neighbor=words).explode("word").explode("neighbor")
        distinct = pairs.filter(pl.col("word") != pl.col("neighbor"))
        return distinct.with_columns(count=pl.lit(1, pl.Int64))

    def combine(self, mapped):
        return mapped.group_by(self.key).agg(pl.col("count").sum())

    def reduce(self, mapped):
        return self.combine(mapped)


class Pairs(MapReduceTask):
    """Rows of `word neighbor count`."""

    job = PairsJob
