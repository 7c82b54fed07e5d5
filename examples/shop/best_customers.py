"""A frame job that names each country's top spender. A tie goes to the first by name."""

import polars as pl

from tasks.formats.rows import Rows
from tasks.jobs.frame import FrameJob


class TopSpender(FrameJob):
    reads = Rows(country=pl.String, customer=pl.String, cents=pl.Int64)
    key = ("country",)

    def combine(self, mapped):
        # The best of several bests is the best, so this may run any number of times.
        ranked = mapped.sort("cents", "customer", descending=[True, False])
        return ranked.unique("country", keep="first")

    def reduce(self, mapped):
        return self.combine(mapped).sort("country")
