"""The record of the run that last built a task's output."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class RunRecord:
    """The run that built an output, how long the task took, and its counters."""

    run_id: str
    seconds: float
    counters: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["run"], stored["seconds"], stored["counters"])

    def to_json(self) -> dict[str, Any]:
        """Return the form stored in `nightmill_ledger` and in Nightly's `history.json`."""
        return {"run": self.run_id, "seconds": self.seconds, "counters": dict(self.counters)}
