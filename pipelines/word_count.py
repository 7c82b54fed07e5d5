"""How often each word occurs."""

from tasks.mapreduce import MapReduceTask
from tasks.runtime.parameters import OrderedChoice

STRATEGIES = {
    "none": "WordCountJob",
    "combiner": "CombinerWordCount",
    "per-line": "PerLineWordCount",
    "in-mapper": "InMapperWordCount",
}


class WordCount(MapReduceTask):
    """Counts how often each word occurs. Rows of `word count`."""

    strategy: str = OrderedChoice(
        list(STRATEGIES),
        default="in-mapper",
        description="Where counts are summed before the shuffle",
    )

    @property
    def job(self) -> str:  # type: ignore[override]
        return f"tasks.jobs.word_count:{STRATEGIES[self.strategy]}"
