"""Small jobs for tests of the tasks around them."""

import polars as pl

from tasks.jobs.frame import FrameJob


class CopyLines(FrameJob):
    """Copies its input lines."""


class SumLines(FrameJob):
    """Sums the integers that its input lines hold."""

    def reduce(self, mapped):
        return mapped.select(pl.col("line").cast(pl.Int64).sum())
