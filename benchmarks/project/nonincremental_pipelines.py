"""The built-in pipelines, with `is_incremental` off for each of their steps."""

from pipelines import ReduceJoin, RunJob, WordCount
from tasks.mapreduce import MapReduceTask

__all__ = ["ReduceJoin", "RunJob", "WordCount"]

MapReduceTask.is_incremental = False
