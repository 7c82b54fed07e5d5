"""An inverted index: for each word, the files that contain it and how often."""

import polars as pl

from tasks.formats.parquet import Parquet
from tasks.formats.text import Text
from tasks.jobs.frame import FrameJob
from tasks.mapreduce import MapReduceTask


class InvertedIndexJob(FrameJob):
    reads = Text("file", "line")
    writes = Parquet()  # The posting list is a list of structs.
    key = ("word",)

    def map(self, records):
        words = pl.col("line").str.to_lowercase().str.extract_all(r"\w+")
        postings = records.select("file", word=words, count=pl.lit(1, pl.Int64))
        return postings.explode("word").drop_nulls()

    def combine(self, mapped):
        return mapped.group_by("file", "word").agg(pl.col("count").sum())

    def reduce(self, mapped):
        postings = pl.struct("file", "count").sort_by("file")
        return self.combine(mapped).group_by("word").agg(postings=postings)


class InvertedIndex(MapReduceTask):
    """Rows of `word postings`."""

    job = InvertedIndexJob
