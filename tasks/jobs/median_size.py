"""Finds each URL's exact median response size: rows of `url median`.

The reducer cannot be a combiner, because a median of medians is not the median. The frequency of
each size can be summed early, and the median follows from the frequencies.
"""

import polars as pl

from tasks.formats.logs import Logs
from tasks.jobs.frame import FrameJob
from tasks.jobs.sums import sum_by_key


class MedianSizeJob(FrameJob):
    reads = Logs("url", "size", require_sizes=True)
    key = ("url",)

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        with_urls = self.keep(records, pl.col("url").is_not_null())
        return with_urls.with_columns(frequency=pl.lit(1, pl.Int64))

    def combine(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        return sum_by_key(mapped, ("url", "size"), "frequency")

    def reduce(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        # The sorted sizes of all URLs are concatenated, so one binary search finds every median.
        frequency, total = pl.col("frequency"), pl.col("total")
        grouped = mapped.sort("size").group_by("url").agg("size", frequency, total=frequency.sum())
        urls = grouped.collect(engine="streaming")
        sizes = pl.lit(urls["size"].explode())
        end_ranks = pl.lit(urls["frequency"].explode().cum_sum())

        def get_size(rank: pl.Expr) -> pl.Expr:
            return sizes.gather(end_ranks.search_sorted(total.cum_sum() - total + rank, "right"))

        sums = urls.select("url", doubled=get_size((total - 1) // 2) + get_size(total // 2))
        doubled = pl.col("doubled")
        fraction = pl.when(doubled % 2 == 1).then(pl.lit(".5")).otherwise(pl.lit(""))
        return sums.lazy().select("url", median=pl.concat_str(doubled // 2, fraction))
