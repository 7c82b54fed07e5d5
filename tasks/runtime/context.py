"""The run context: the source listings and freshness results that the tasks of one run share.

Luigi calls `complete()` many times for each task. If each call listed the sources again, the cost
would be quadratic, and a growing log would make finished tasks stale in mid-run.
"""

import os
import uuid
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tasks.errors import NightmillError
from tasks.targets.sources import SourceFile, list_source_files


@dataclass
class RunContext:
    """The state of one run. `NightmillWorker` creates it and passes it to its task processes."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    working_directory: str = field(default_factory=os.getcwd)
    # Results of `check_freshness`. A task stays fresh for the whole run, while the reason or
    # error of a stale task is valid only until the next task starts or ends.
    fresh: set[Hashable] = field(default_factory=set)
    stale: dict[Hashable, str | Exception] = field(default_factory=dict)
    expired_inputs: dict[str, str] = field(default_factory=dict)  # Output to its expired source.
    # Results of `requires()`, which may depend on outputs and so are valid as long as `stale`.
    requirements: dict[Hashable, list[Any]] = field(default_factory=dict)
    # For each fresh output whose sources have new versions, its build ID and those sources.
    refreshed_sources: dict[str, tuple[str, dict[str, Any]]] = field(default_factory=dict)
    _listings: dict[Hashable, Any] = field(default_factory=dict)
    _values: dict[Hashable, Any] = field(default_factory=dict)

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value cached for `key`, calling `compute()` on the first access in this run.

        A `NightmillError` is cached too. Values must be picklable.
        """
        return _get_or_compute(self._values, key, compute)

    def list_source_files(self, source: str, option: str = "--source") -> list[SourceFile]:
        """Return the files of `source` as this run first listed them. Errors name `option`."""
        return _get_or_compute(self._listings, source, lambda: list_source_files(source, option))

    def discard_stale_results(self) -> None:
        """Discard what may change when a task builds its output."""
        self.stale.clear()
        self.requirements.clear()

    def discard_listings(self) -> None:
        """Make the next access to each source list it again."""
        self._listings.clear()

    def discard_values(self) -> None:
        """Make the next `get_or_compute` for each key compute its value again."""
        self._values.clear()


_active_context: RunContext | None = None


def get_run_context() -> RunContext:
    """Return the active context. Outside a run, each call returns a new, empty one."""
    return _active_context or RunContext()


def set_run_context(run_context: RunContext | None) -> None:
    """Make `run_context` the active context of all threads of this process."""
    global _active_context
    _active_context = run_context


@contextmanager
def use_run_context(run_context: RunContext | None = None) -> Iterator[RunContext]:
    """Activate `run_context` for a block. The default is the active context, or else a new one."""
    previous = _active_context
    set_run_context(run_context or get_run_context())
    try:
        yield get_run_context()
    finally:
        set_run_context(previous)


def _get_or_compute[T](cache: dict[Hashable, Any], key: Hashable, compute: Callable[[], T]) -> T:
    if key not in cache:
        try:
            cache[key] = compute()
        except NightmillError as error:
            cache[key] = error
    value: T = cache[key]
    if isinstance(value, NightmillError):
        raise value
    return value
