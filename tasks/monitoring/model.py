"""What the history holds of a run and of each of its tasks. Times are Unix timestamps."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self


class Status(StrEnum):
    """The state of a run, a task or an attempt. A run has one of the first five."""

    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    INTERRUPTED = "interrupted"  # By SIGINT or SIGTERM.
    KILLED = "killed"  # The process ended without recording a result.
    PENDING = "pending"
    FRESH = "fresh"  # Complete without running.
    MISSING = "missing"  # An external task whose data does not exist.
    NOT_RUN = "not run"
    SUSPENDED = "suspended"  # It yielded dynamic requirements, and waits for them.


FAILURE_STATUSES = (Status.FAILED, Status.KILLED, Status.INTERRUPTED)


def get_final_status(task_status: Status, run_status: Status) -> Status:
    """Return the status of a task that was last `task_status` when its run became `run_status`."""
    if run_status == Status.RUNNING:
        return task_status
    if task_status == Status.RUNNING:
        return Status.KILLED if run_status == Status.KILLED else Status.INTERRUPTED
    return Status.NOT_RUN if task_status == Status.PENDING else task_status


def count_output_records(counters: Mapping[str, int]) -> int | None:
    """Return how many records a job with `counters` wrote, or None if they do not say."""
    has_reducer = counters.get("shuffle_records") or counters.get("reduce_output_records")
    return counters.get("reduce_output_records" if has_reducer else "map_output_records")


@dataclass(frozen=True)
class PartitionResult:
    """What became of one dated task in the run `run_id`."""

    family: str
    date: str
    status: Status
    run_id: str


@dataclass
class Attempt:
    """One call of a task's `run()`."""

    started: float
    ended: float | None = None
    status: Status = Status.RUNNING
    error: str | None = None
    traceback: str | None = None

    @property
    def seconds(self) -> float:
        return max(0.0, (self.ended or time.time()) - self.started)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(
            started=stored["started"],
            ended=stored["ended"],
            status=Status(stored["status"]),
            error=stored["error"],
            traceback=stored["traceback"],
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "started": self.started,
            "ended": self.ended,
            "status": self.status,
            "error": self.error,
            "traceback": self.traceback,
        }


@dataclass
class TaskEntry:
    """One task in one run."""

    index: int  # Identifies the task within its run.
    name: str
    family: str
    status: Status = Status.PENDING
    reason: str | None = None  # Why it had to run.
    requirements: list[int] = field(default_factory=list)
    output: str | None = None
    date: str | None = None  # Its date parameter, in ISO 8601.
    attempts: list[Attempt] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=dict)
    error: str | None = None
    traceback: str | None = None
    progress: int | None = None  # A percentage.
    tracking_url: str | None = None

    @property
    def label(self) -> str:
        """The name, with the date unless the name has it."""
        lacks_date = self.date and self.date[:10] not in self.name
        return f"{self.name} {self.date}" if lacks_date else self.name

    @property
    def seconds(self) -> float | None:
        """The time spent in all attempts, or None if there was none."""
        return sum(attempt.seconds for attempt in self.attempts) if self.attempts else None

    def close(self, run_status: Status, ended: float) -> None:
        """Give a final status to this task if it was unfinished when its run ended."""
        self.status = get_final_status(self.status, run_status)
        for attempt in self.attempts:
            if attempt.ended is None:
                attempt.status, attempt.ended = self.status, ended

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(
            index=stored["index"],
            name=stored["name"],
            family=stored["family"],
            status=Status(stored["status"]),
            reason=stored["reason"],
            requirements=stored["requirements"],
            output=stored["output"],
            date=stored["date"],
            attempts=[Attempt.from_json(attempt) for attempt in stored["attempts"]],
            counters=stored["counters"],
            error=stored["error"],
            traceback=stored["traceback"],
            progress=stored["progress"],
            tracking_url=stored["tracking_url"],
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "index": self.index,
            "name": self.name,
            "family": self.family,
            "status": self.status,
            "reason": self.reason,
            "requirements": self.requirements,
            "output": self.output,
            "date": self.date,
            "attempts": [attempt.to_json() for attempt in self.attempts],
            "counters": self.counters,
            "error": self.error,
            "traceback": self.traceback,
            "progress": self.progress,
            "tracking_url": self.tracking_url,
        }


@dataclass
class RunEntry:
    """One invocation of `luigi` or `luigi.build`, without its tasks.

    Runs with equal `pipeline_id` have the same `pipeline_name`, `target` and `user`. It is None
    for a run whose task could not be instantiated.
    """

    id: str
    task: str
    started: float
    updated: float  # The last heartbeat while it runs, and its end afterwards.
    status: Status = Status.RUNNING
    cause: str | None = None
    pipeline_id: str | None = None
    pipeline_name: str = ""
    target: str = ""  # The output location with dates masked, or else the working directory.
    date: str | None = None
    user: str = ""
    host: str = ""
    uses_scheduler: bool = False
    command: str | None = None  # A shell command that repeats the run.
    task_count: int = 0
    built_count: int = 0
    input_records: int | None = None
    output_records: int | None = None

    @property
    def ended(self) -> float:
        """The end of the run, or the current time while it runs."""
        return time.time() if self.status == Status.RUNNING else self.updated

    @property
    def seconds(self) -> float:
        return max(0.0, self.ended - self.started)

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """Convert a row of the table `runs`, or the result of `to_json`."""
        return cls(
            id=stored["id"],
            task=stored["task"],
            started=stored["started"],
            updated=stored["updated"],
            status=Status(stored["status"]),
            cause=stored["cause"],
            pipeline_id=stored["pipeline_id"],
            pipeline_name=stored["pipeline_name"],
            target=stored["target"],
            date=stored["date"],
            user=stored["user"],
            host=stored["host"],
            uses_scheduler=bool(stored["uses_scheduler"]),
            command=stored["command"],
            task_count=stored["task_count"],
            built_count=stored["built_count"],
            input_records=stored["input_records"],
            output_records=stored["output_records"],
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "task": self.task,
            "started": self.started,
            "updated": self.updated,
            "status": self.status,
            "cause": self.cause,
            "pipeline_id": self.pipeline_id,
            "pipeline_name": self.pipeline_name,
            "target": self.target,
            "date": self.date,
            "user": self.user,
            "host": self.host,
            "uses_scheduler": self.uses_scheduler,
            "command": self.command,
            "task_count": self.task_count,
            "built_count": self.built_count,
            "input_records": self.input_records,
            "output_records": self.output_records,
        }
