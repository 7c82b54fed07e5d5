"""Sessions by secondary sort: events are shuffled by user, and sorted by time in the reducer."""

from datetime import timedelta

import polars as pl

from tasks.formats.json_lines import JsonLines
from tasks.formats.parquet import Parquet
from tasks.jobs.frame import FrameJob
from tasks.mapreduce import MapReduceTask

SESSION_TIMEOUT = timedelta(minutes=30)


class SessionsJob(FrameJob):
    reads = JsonLines(user=pl.String, time=pl.Datetime("us", "UTC"), page=pl.String)
    writes = Parquet()
    key = ("user",)

    def map(self, records):
        return self.keep(records, pl.col("user").is_not_null() & pl.col("time").is_not_null())

    def reduce(self, mapped):
        time = pl.col("time")
        starts_session = (time.diff() > SESSION_TIMEOUT).fill_null(True)
        events = mapped.sort("user", "time", "page")
        numbered = events.with_columns(session=starts_session.cum_sum().over("user"))
        return numbered.group_by("user", "session").agg(
            start=time.min(), duration=time.max() - time.min(), pages="page"
        )


class Sessions(MapReduceTask):
    """Rows of `user session start duration pages`."""

    job = SessionsJob
