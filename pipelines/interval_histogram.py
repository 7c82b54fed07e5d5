"""How many words occur 1 to 1000 times, 1001 to 2000 times, and so on. Two jobs."""

from tasks.mapreduce import MapReduceTask
from tasks.runtime.parameters import Count

WIDTH = Count(default=1000, description="How many counts each interval spans.")


class WordIntervals(MapReduceTask):
    """Assigns each word to the interval of its count. Rows of `low high word`."""

    job = "tasks.jobs.word_intervals:WordIntervalsJob"
    width: int = WIDTH

    def job_args(self) -> list[str]:
        return [f"--width={self.width}"]


class IntervalHistogram(MapReduceTask):
    """Counts the words in each interval of word counts. Rows of `low high words`."""

    job = "tasks.jobs.interval_counts:IntervalCounts"
    width: int = WIDTH

    def requires(self) -> WordIntervals:
        return self.step(WordIntervals, "word-intervals")
