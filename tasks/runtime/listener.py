"""The events of a run, as the run history and the terminal summary receive them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import luigi

from tasks.runtime.run_record import RunRecord

# "missing" is an external task without its data. "refused" is an error found while scheduling.
type ScheduledState = Literal["fresh", "pending", "missing", "refused"]
type RunStatus = Literal["succeeded", "failed", "interrupted"]


@dataclass(frozen=True)
class ScheduledTask:
    """A task of the run's DAG, as it was when it was scheduled."""

    task: luigi.Task
    title: str
    output_location: str  # Empty if the task has no output with a path.
    state: ScheduledState
    reason: str | None  # Why it must run, or why it was refused.
    requirement_ids: Sequence[str]
    record: RunRecord | None  # Of the last build, if the task is fresh and has one.


class RunListener:
    """Receives one run's events in the scheduling process. Subclasses override what they need.

    Texts are free of URL secrets. `on_run_started` comes first and `on_run_ended` last, also for a
    run that is refused before it has any task.
    """

    def on_run_started(
        self, run_id: str, roots: Sequence[luigi.Task], scheduler_url: str | None
    ) -> None:
        """`roots` is empty if the command line was invalid. `scheduler_url` is that of luigid."""

    def on_tasks_scheduled(self, tasks: Sequence[ScheduledTask]) -> None:
        """Tasks joined the DAG, each after its requirements. Dynamic requirements come later."""

    def on_requirements_added(self, task: luigi.Task, requirement_ids: Sequence[str]) -> None:
        """The running `task` yielded requirements. It is pending, and starts again after them."""

    def on_attempt_started(self, task: luigi.Task, reason: str | None) -> None:
        """`task` starts to run because of `reason`, in this process or in a child."""

    def on_attempt_ended(
        self, task: luigi.Task, record: RunRecord | None, error: str | None
    ) -> None:
        """`task` succeeded if `error` is None. Otherwise that holds the message and traceback."""

    def on_run_ended(self, status: RunStatus, cause: str | None) -> None:
        """`cause` says why the run did not succeed."""
