"""Whether a pipeline is failing, or has stopped running on its schedule."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from tasks.monitoring.model import FAILURE_STATUSES, RunEntry, Status
from tasks.monitoring.store import RunFilter, RunStore

RECENT_RUN_COUNT = 20
MAX_PIPELINES = 300
MIN_PERIOD_SECONDS = 50
MIN_REGULAR_INTERVALS = 3


@dataclass(frozen=True)
class PipelineHealth:
    """The state of a pipeline, derived from its most recent `runs`, newest first."""

    runs: Sequence[RunEntry]

    @property
    def latest(self) -> RunEntry:
        return self.runs[0]

    @cached_property
    def last_failure(self) -> RunEntry | None:
        """The run that ended last, unless it succeeded."""
        finished = (run for run in self.runs if run.status != Status.RUNNING)
        last = max(finished, key=lambda run: run.updated, default=None)
        return last if last and last.status in FAILURE_STATUSES else None

    @cached_property
    def period(self) -> float | None:
        """The usual seconds between runs, or None if the runs follow no schedule."""
        if not self._intervals:
            return None
        median = statistics.median_high(self._intervals)
        regular_count = sum(abs(interval - median) <= median / 10 for interval in self._intervals)
        is_regular = regular_count >= max(MIN_REGULAR_INTERVALS, len(self._intervals) / 2)
        return median if is_regular and median >= MIN_PERIOD_SECONDS else None

    @cached_property
    def is_overdue(self) -> bool:
        """Whether the next run is late by over a quarter of the period."""
        if self.period is None or self.latest.status == Status.RUNNING:
            return False
        # The second longest interval allows for a pause that recurs, such as a weekend.
        expected = max(self._intervals[-2], self.period)
        return time.time() - self.latest.started > expected + self.period / 4

    @property
    def state(self) -> str:
        """One of `failing`, `overdue`, `running` and `ok`."""
        if self.last_failure:
            return "failing"
        if self.is_overdue:
            return "overdue"
        return "running" if any(run.status == Status.RUNNING for run in self.runs) else "ok"

    @cached_property
    def _intervals(self) -> list[float]:
        return sorted(new.started - old.started for new, old in pairwise(self.runs))


def get_pipeline_health(store: RunStore, pipeline_id: str) -> PipelineHealth:
    return PipelineHealth(store.list_runs(RunFilter(pipeline_id=pipeline_id), RECENT_RUN_COUNT))


def list_pipeline_health(store: RunStore) -> list[PipelineHealth]:
    """Return the pipelines in `store`: failing, overdue, running, then by their last run."""
    pipelines = [get_pipeline_health(store, key) for key in store.list_pipeline_ids(MAX_PIPELINES)]
    order = ("failing", "overdue", "running", "ok")
    return sorted(
        (pipeline for pipeline in pipelines if pipeline.runs),  # Another process may be pruning.
        key=lambda pipeline: (order.index(pipeline.state), -pipeline.latest.started),
    )
