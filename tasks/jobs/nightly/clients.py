"""Per-client results from an aggregate, by the logic of the two joins and the histogram."""

import polars as pl

from tasks.jobs.frame import FrameJob
from tasks.jobs.interval_counts import IntervalCounts
from tasks.jobs.map_join import favourite_topics
from tasks.jobs.nightly.aggregate import AggregateTable
from tasks.jobs.preferred_side import PreferredSide
from tasks.jobs.word_intervals import compute_interval_bounds


class PreferredServer(PreferredSide):
    """Rows of `client server`, or `client tie`. The aggregate is already tagged by server."""

    reads = AggregateTable.VISIT.create_reader("key", "side", "hits")  # type: ignore[assignment]

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        return records.rename({"hits": "value"})


class FavouriteTopic(FrameJob):
    """Rows of `client topic`."""

    reads = AggregateTable.INTEREST.create_reader("key", "side", "hits")
    key = ("client",)

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        return records.rename({"key": "client", "side": "topic"})

    def reduce(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        return favourite_topics(mapped)


class RequestHistogram(IntervalCounts):
    """Rows of `low high clients`."""

    reads = AggregateTable.CLIENT.create_reader("hits")  # type: ignore[assignment]

    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--width", type=int, required=True)

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        return super().map(
            records.select(**compute_interval_bounds(pl.col("hits"), self.options.width))
        )
