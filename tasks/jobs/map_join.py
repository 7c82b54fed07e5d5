"""Finds each client's most frequent topic: rows of `client topic`.

The topics table is in the distributed cache, so the join happens in the mapper.
"""

import polars as pl

from tasks.formats.logs import Logs
from tasks.formats.topics import read_topics
from tasks.jobs.frame import FrameJob
from tasks.jobs.key_index import KeyIndex
from tasks.jobs.sums import SumTable, sum_by_key


def without_query(url: pl.Expr) -> pl.Expr:
    """Return `url` up to its first `?`."""
    return url.str.split_exact("?", 0).struct[0].alias(url.meta.output_name())


class TopicIndex:
    """Looks up URLs in `topics`, which has the columns `url` and `topic`."""

    def __init__(self, topics: pl.DataFrame) -> None:
        self._topics = topics.drop_nulls("url").unique("url", keep="first").rechunk()
        self._index = KeyIndex(self._topics["url"])

    def add_topics(self, records: pl.LazyFrame) -> pl.LazyFrame:
        """Add the `topic` of each `url`: looked up whole, then without its query string."""
        rows = records.collect(engine="in-memory")
        indexes = self._index.find_indexes(rows["url"])
        unmatched = indexes.is_null().arg_true()
        paths = rows["url"].gather(unmatched).to_frame().select(without_query(pl.col("url")))["url"]
        indexes.scatter(unmatched, self._index.find_indexes(paths))
        return rows.lazy().with_columns(self._topics["topic"].gather(indexes))


def with_topics(records: pl.LazyFrame, topics: pl.DataFrame) -> pl.LazyFrame:
    """Call `TopicIndex.add_topics` once."""
    return TopicIndex(topics).add_topics(records)


def favourite_topics(hits: pl.LazyFrame) -> pl.LazyFrame:
    """Return each `client` and its `topic` with the most `hits`, or the first by name of those."""
    is_most_frequent = pl.col("hits") == pl.col("hits").max().over("client")
    return hits.filter(is_most_frequent).group_by("client").agg(pl.col("topic").min())


class MapJoinJob(FrameJob):
    reads = Logs("client", "url")
    key = ("client",)
    in_mapper_combining = True

    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--topics", required=True, help="The file's name in the cache.")
        self.add_passthru_arg("--topics-encoding", default="utf-8")

    def setup(self) -> None:
        self.topics = TopicIndex(read_topics(self.options.topics, self.options.topics_encoding))

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        joined = self.topics.add_topics(records)
        matched = self.keep(joined, pl.col("topic").is_not_null(), "matched", "unmatched")
        return matched.select("client", "topic", hits=pl.lit(1, pl.Int64))

    def map_into(self, records: pl.LazyFrame, table: SumTable) -> None:
        table.add(self.map(records), ("client", "topic"), "hits")

    def combine(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        return sum_by_key(mapped, ("client", "topic"), "hits")

    def reduce(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        return favourite_topics(self.combine(mapped))
