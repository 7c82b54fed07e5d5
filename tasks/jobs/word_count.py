"""Counts words, in four variants that differ in how much they aggregate before the shuffle.

They share the definition of a word and the reducer, so only their counters differ.
"""

import polars as pl

from tasks.jobs.frame import FrameJob
from tasks.jobs.sums import WHITESPACE, SumTable, sum_by_key


def split_words(lines: pl.LazyFrame) -> pl.LazyFrame:
    """Replace the column `line` by one record for each `word` in it."""
    spaced = pl.col("line").str.replace_all(f"[{WHITESPACE.strip(' ')}]", " ")
    split = lines.with_columns(word=spaced.str.split(" ")).drop("line")
    return split.explode("word").filter(pl.col("word") != "")


class WordCountJob(FrameJob):
    """No combining: every word goes to the shuffle with a count of 1."""

    key = ("word",)

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        return split_words(records).with_columns(count=pl.lit(1, pl.Int64))

    def reduce(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        return sum_by_key(mapped, "word", "count")


class PerLineWordCount(WordCountJob):
    """The mapper sums the occurrences within each line."""

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        per_line = split_words(records.with_row_index()).group_by("index", "word")
        return per_line.agg(count=pl.len().cast(pl.Int64)).drop("index")


class CombinerWordCount(WordCountJob):
    """The mapper emits every word, and a combiner sums the counts."""

    def combine(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        return sum_by_key(mapped, "word", "count")


class InMapperWordCount(CombinerWordCount):
    """The mapper sums its whole split, and emits a word early only when its buffer is full."""

    in_mapper_combining = True

    def map_into(self, records: pl.LazyFrame, table: SumTable) -> None:
        table.add_words(records)
