"""Assigns each word's count to an interval: rows of `low high word`."""

import polars as pl

from tasks.jobs.word_count import InMapperWordCount


def compute_interval_bounds(count: pl.Expr, width: int) -> dict[str, pl.Expr]:
    """Return the inclusive `low` and `high` bounds of `count`. The first are 1 and `width`."""
    offset = (count - 1) // width * width
    return {"low": offset + 1, "high": offset + width}


class WordIntervalsJob(InMapperWordCount):
    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--width", type=int, default=1000)

    def reduce(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        bounds = compute_interval_bounds(pl.col("count"), self.options.width)
        return super().reduce(mapped).select(**bounds, word="word")
