"""Trivial jobs that sum `key<TAB>value` rows by key."""

import polars as pl
from mrjob.job import MRJob
from mrjob.protocol import TextProtocol

from tasks.formats.rows import Rows
from tasks.jobs.frame import FrameJob

MODULUS = 1_000_003  # Bounds the values, which grow exponentially with a fan-in of 2.


class FrameSum(FrameJob):
    reads = Rows(key=pl.String, value=pl.Int64)
    key = ("key",)

    def reduce(self, mapped):
        return mapped.group_by("key").agg((pl.col("value").sum() + 1) % MODULUS)


class PlainSum(MRJob):
    INPUT_PROTOCOL = OUTPUT_PROTOCOL = TextProtocol

    def reducer(self, key, values):
        yield key, str((sum(map(int, values)) + 1) % MODULUS)
