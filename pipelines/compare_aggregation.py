"""Word count by every strategy, with their counters side by side. Four jobs."""

from collections.abc import Iterator
from dataclasses import replace

from pipelines.word_count import STRATEGIES, WordCount
from tasks.core.job_task import MAX_TASKS, EngineOptions
from tasks.core.output_task import OutputTask
from tasks.engines.interface import COUNTERS, JobResult
from tasks.filesystems import open_bytes
from tasks.runtime.parameters import Count, Source
from tasks.runtime.terminal import format_table
from tasks.targets.manifest import BuildSpec


class MeasuredWordCount(WordCount):
    """A word count that is stale when `--mappers` changes, because its counters depend on that."""

    is_incremental = False

    @property
    def title(self) -> str:
        return f"WordCount {self.strategy}"

    def get_build_spec(self) -> BuildSpec:
        build_spec = super().get_build_spec()
        return replace(
            build_spec, parameters=build_spec.parameters | {"mappers": str(self.mappers)}
        )


class CompareAggregation(EngineOptions, OutputTask):
    """Counts words by each strategy, and compares their counters. A row for each strategy."""

    source: str = Source(description="The text: a file, a directory, a glob or a URL.")
    mappers = Count(MAX_TASKS, default=1, description="How many map tasks to run.")

    def requires(self) -> dict[str, MeasuredWordCount]:
        return {name: self.step(MeasuredWordCount, name, strategy=name) for name in STRATEGIES}

    def build(self, staging: str) -> JobResult:
        counters_by_strategy = self._read_counters()
        with open_bytes(f"{staging}/part-00000", "wb") as file:
            for strategy, counts in counters_by_strategy.items():
                file.write("\t".join(map(str, [strategy, *counts])).encode() + b"\n")
        counters = {
            f"{strategy}.{counter}": count
            for strategy, counts in counters_by_strategy.items()
            for counter, count in zip(COUNTERS, counts, strict=True)
        }
        return JobResult(counters)

    def get_summary_notes(self) -> Iterator[str]:
        counters_by_strategy = self._read_counters()
        yield "\n" + format_table(
            [
                ("", *counters_by_strategy),
                *zip(COUNTERS, *counters_by_strategy.values(), strict=True),
            ]
        )

    def _read_counters(self) -> dict[str, list[int]]:
        return {
            strategy: [output.read_manifest().counters[counter] for counter in COUNTERS]
            for strategy, output in self.input().items()
        }
