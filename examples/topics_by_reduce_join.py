r"""`MapJoin`'s rows, for a topics table too large for each mapper to hold.

    PYTHONPATH=examples luigi --module topics_by_reduce_join TopicsByReduceJoin \
        --source logs/ --topics topics.tsv --dest out/topics --local-scheduler

Both sides are keyed by the URL without its query string. So one reducer sees a request together
with every entry of the table that could match it, and makes the same lookup as the map join.
"""

import polars as pl

from tasks.formats.logs import Logs
from tasks.formats.rows import Rows
from tasks.jobs.frame import FrameJob
from tasks.jobs.join import Tag, Union
from tasks.jobs.map_join import favourite_topics, with_topics, without_query
from tasks.join import TagTask
from tasks.mapreduce import MapReduceTask
from tasks.runtime.parameters import Source


class TagRequestsJob(Tag):
    reads = Logs("client", "url")

    def pairs(self, records: pl.LazyFrame) -> pl.LazyFrame:
        return records.drop_nulls().with_columns(key=without_query(pl.col("url")))


class TagTopicsJob(Tag):
    reads = Rows(url=pl.String, topic=pl.String)

    def pairs(self, records: pl.LazyFrame) -> pl.LazyFrame:
        topics = records.select(pl.all().str.strip_chars())
        return topics.with_columns(key=without_query(pl.col("url")))


class LookUpJob(Union):
    def reduce(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        topics = self.side(mapped, "topics").drop("key").unique().collect()
        found = with_topics(self.side(mapped, "requests"), topics)
        return found.drop_nulls("topic").group_by("client", "topic").len("hits")


class TopTopicJob(FrameJob):
    reads = Rows(client=pl.String, topic=pl.String, hits=pl.Int64)
    key = ("client",)

    def reduce(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        return favourite_topics(mapped.group_by("client", "topic").sum())


class TagRequests(TagTask):
    job = TagRequestsJob


class TagTopics(TagTask):
    job = TagTopicsJob


class LookUp(MapReduceTask):
    job = LookUpJob
    topics = Source()

    def requires(self) -> list[TagTask]:
        return [
            self.step(TagRequests, "tag-requests", side="requests"),
            self.step(TagTopics, "tag-topics", side="topics", source=self.topics),
        ]


class TopicsByReduceJoin(MapReduceTask):
    job = TopTopicJob
    topics = Source()

    def requires(self) -> LookUp:
        return self.step(LookUp, "look-up")
