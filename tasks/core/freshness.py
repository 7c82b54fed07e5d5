"""`check_freshness`: the one function that decides whether a task must run.

A task is fresh when all of its requirements are and its own `get_stale_reason` returns None. The
DAG is traversed without recursion and results are cached in the run context, so a run checks each
task a constant number of times.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from datetime import date
from itertools import islice
from typing import Any

import luigi
from luigi.task import flatten

from tasks.core.incremental.sources import refresh_sources, relocate_sources, strip_digests
from tasks.errors import NightmillError
from tasks.runtime.context import RunContext, get_run_context, use_run_context
from tasks.runtime.run_record import RunRecord
from tasks.targets.directory import OutputDirectory
from tasks.targets.manifest import BuildSpec

MAX_LISTED_CHANGES = 3
DATE_PARAMETER_TYPES = (
    luigi.DateParameter,
    luigi.DateHourParameter,
    luigi.DateMinuteParameter,
    luigi.DateSecondParameter,
)


class TrackedTask:
    """Mixin for a Luigi task whose `complete()` is `check_freshness`.

    A subclass implements `get_stale_reason` and `get_run_record`. Neither may have side effects.
    """

    task_id: str
    task_family: str
    get_params: Any
    requires: Callable[[], object]

    @property
    def title(self) -> str:
        """The task's name in summaries and plans."""
        return self.task_family

    def get_stale_reason(self) -> str | None:
        """Return why the task must run although its requirements are fresh, or None."""
        raise NotImplementedError

    def get_run_record(self) -> RunRecord | None:
        """Return the record of the last build, by this run or an earlier one, if there is one."""
        raise NotImplementedError

    def get_build_id(self) -> str | None:
        """Return a value that changes each time the task builds its output."""
        record = self.get_run_record()
        return record.run_id if record else None

    def get_requirements(self) -> list[luigi.Task]:
        """Return all tasks that must be complete before this one runs."""
        return self.list_required_tasks()

    def list_required_tasks(self) -> list[luigi.Task]:
        """Return `requires()` as a list. Tasks are slow to create, so it is cached."""
        cache, key = get_run_context().requirements, self.get_freshness_key()
        if key not in cache:
            cache[key] = list(flatten(self.requires()))
        return cache[key]

    def get_date(self) -> str | None:
        """Return the serialized value of the first date parameter, if the task has one."""
        for name, parameter in self.get_params():
            if isinstance(parameter, DATE_PARAMETER_TYPES):
                return str(parameter.serialize(getattr(self, name)))
        return None

    def is_retained(self) -> bool:
        """Return whether the output is fresh even if the requirements are not."""
        return False

    def get_freshness_key(self) -> Hashable:
        """Return the cache key of the task's freshness. A new key forces a new check."""
        return self.task_id

    def complete(self) -> bool:
        return is_fresh(self)

    @classmethod
    def bulk_complete(cls: Callable[..., Any], dates: Iterable[date]) -> list[date]:
        """Return the `dates` for which the task, whose first parameter they are, is fresh."""
        with use_run_context():
            return [value for value in dates if is_fresh(cls(value))]


def check_freshness(task: luigi.Task) -> str | None:
    """Return why `task` must run, or None if it is fresh. `task` may be any Luigi task.

    Raises:
        NightmillError, OSError: The task's own check failed, as running it would.
    """
    with use_run_context() as run_context:

        def is_unchecked(candidate: luigi.Task) -> bool:
            key = get_freshness_key(candidate)
            return key not in run_context.fresh and key not in run_context.stale

        def expand(candidate: luigi.Task) -> list[luigi.Task]:
            return list(filter(is_unchecked, _get_checked_requirements(candidate)))

        if is_unchecked(task):
            for candidate in walk_dag([task], expand):
                if is_unchecked(candidate):
                    _check_task(candidate, run_context)
        result = run_context.stale.get(get_freshness_key(task))
        if isinstance(result, Exception):
            raise result
        return result


def is_fresh(task: luigi.Task) -> bool:
    """Return whether `task` is fresh. If its check fails, it is not: running it reports why."""
    try:
        return check_freshness(task) is None
    except NightmillError, OSError:
        return False


def compare_output(output: OutputDirectory, get_build_spec: Callable[[], BuildSpec]) -> str | None:
    """Return how `output` differs from an intact build of `get_build_spec()`, or None."""
    build_spec = get_build_spec()  # First, so that a missing source is an error in any state.
    manifest = output.read_manifest()
    if manifest is None:
        return "_manifest.json is damaged" if output.is_manifest_damaged() else "not built yet"
    if manifest.reset:
        return "reset"
    stored_sources = relocate_sources(manifest, output.path, build_spec.sources)
    sources = refresh_sources(stored_sources, build_spec.sources)
    stored_spec = replace(manifest.build_spec, sources=strip_digests(sources))
    reason = describe_changes(build_spec, stored_spec) or output.find_integrity_error(manifest)
    if not reason and sources != manifest.build_spec.sources:
        get_run_context().refreshed_sources[output.path] = manifest.build_id, sources
    return reason


def describe_changes(current: BuildSpec, stored: BuildSpec) -> str | None:
    """Return the first few differences between two build specs, or None if they are equal."""
    changes = list(islice(current.list_changes_since(stored), MAX_LISTED_CHANGES + 1))
    if len(changes) > MAX_LISTED_CHANGES:
        changes[-1] = "and more"
    return ", ".join(changes) or None


def get_title(task: luigi.Task) -> str:
    return task.title if isinstance(task, TrackedTask) else str(task.task_family)


def get_freshness_key(task: luigi.Task) -> Hashable:
    return task.get_freshness_key() if isinstance(task, TrackedTask) else task.task_id


def get_requirements(task: luigi.Task) -> list[luigi.Task]:
    return task.get_requirements() if isinstance(task, TrackedTask) else list(task.deps())


def is_wrapper(task: luigi.Task) -> bool:
    """Return whether `task` is complete exactly when its requirements are."""
    return type(task).complete is luigi.WrapperTask.complete


def unwrap_tasks(tasks: Iterable[luigi.Task]) -> list[luigi.Task]:
    """Return `tasks` with each wrapper task replaced by its requirements."""
    reachable = walk_dag(tasks, lambda task: get_requirements(task) if is_wrapper(task) else [])
    return [task for task in reachable if not is_wrapper(task)]


def walk_dag(
    roots: Iterable[luigi.Task],
    expand: Callable[[luigi.Task], Iterable[luigi.Task]] = get_requirements,
) -> Iterator[luigi.Task]:
    """Yield each task that `expand` reaches from `roots` once, after those that it expands to.

    Raises:
        NightmillError: The tasks form a cycle.
    """
    visited: set[luigi.Task] = set()
    path: dict[luigi.Task | None, Iterator[luigi.Task]] = {None: iter(roots)}
    while path:
        task = next(next(reversed(path.values())), None)
        if task is None:
            if (finished := path.popitem()[0]) is not None:
                yield finished
        elif task in path:
            raise NightmillError(f"{get_title(task)} requires itself, directly or indirectly.")
        elif task not in visited:
            visited.add(task)
            path[task] = iter(expand(task))


def _get_checked_requirements(task: luigi.Task) -> list[luigi.Task]:
    """Return the requirements on which the freshness of `task` depends."""
    if isinstance(task, TrackedTask):
        try:
            return [] if task.is_retained() else task.get_requirements()
        except NightmillError, OSError:
            return []  # `_check_task` meets the same error and stores it.
    return get_requirements(task) if is_wrapper(task) else []


def _check_task(task: luigi.Task, run_context: RunContext) -> None:
    """Check `task`, whose requirements have been checked, and store the result."""
    key = get_freshness_key(task)
    try:
        result: str | Exception | None = _find_stale_reason(task)
    except (NightmillError, OSError) as error:
        result = error
    if result is None:
        run_context.fresh.add(key)
    else:
        run_context.stale[key] = result


def _find_stale_reason(task: luigi.Task) -> str | None:
    is_tracked = isinstance(task, TrackedTask)
    if not (is_tracked or is_wrapper(task)):
        return None if task.complete() else "not complete"
    if is_tracked and task.is_retained():
        return None
    for requirement in get_requirements(task):
        if not is_fresh(requirement):
            if is_tracked and task.get_run_record() is None:
                return "not built yet"
            return f"{get_title(requirement)} must run first"
    return task.get_stale_reason() if is_tracked else None
