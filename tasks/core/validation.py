"""Checks of a whole DAG, which are made before any of its jobs runs."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import luigi

from tasks.core.freshness import walk_dag
from tasks.core.inputs import SourcePattern
from tasks.core.output_task import OutputTask
from tasks.errors import NightmillError
from tasks.filesystems.urls import is_url, qualify_url
from tasks.targets.sources import matches_path

type Problem = tuple[luigi.Task, NightmillError]


class DagValidator:
    """Remembers the destinations of one run, to which tasks may be added in several batches."""

    def __init__(self) -> None:
        self._writers: dict[str, OutputTask] = {}
        self._writers_below: dict[str, OutputTask] = {}  # By each ancestor of a destination.
        self._used_sources: set[str] = set()

    def find_problems(self, tasks: Sequence[luigi.Task]) -> Iterator[Problem]:
        """Yield each of `tasks` that must be refused, with the error."""
        writers = [task for task in tasks if isinstance(task, OutputTask)]
        patterns = {task: _get_source_patterns(task) for task in writers}
        yield from self._find_shared_destinations(writers)
        yield from _find_overlaps(patterns)
        yield from _find_unread_sources(tasks, patterns, self._used_sources)

    def _find_shared_destinations(self, writers: Sequence[OutputTask]) -> Iterator[Problem]:
        for task in writers:
            path, *ancestors = _list_ancestors(_resolve_path(task.dest))
            other = self._writers.setdefault(path, task)
            self._writers_below |= dict.fromkeys(ancestors, task)
            outer_writers = (self._writers[item] for item in ancestors if item in self._writers)
            if nested := self._writers_below.get(path) or next(outer_writers, None):
                message = (
                    f"Of the outputs {task.dest} and {nested.dest}, one is inside the other. "
                    "Each is replaced whole, so give them separate directories."
                )
                yield task, NightmillError(message)
            if difference := _describe_difference(other, task):
                message = (
                    f"Two different tasks write {task.dest}: {difference}. Give each its own "
                    "--dest or step name, or put the parameter in the dest template."
                )
                yield task, NightmillError(message)


def _describe_difference(first: OutputTask, second: OutputTask) -> str | None:
    if first == second:
        return None
    if first.task_family != second.task_family:
        return f"{first.task_family} and {second.task_family}"
    values, others = (task.to_str_params(only_significant=True) for task in (first, second))
    name = next((name for name in values if values[name] != others.get(name)), "dest")
    return f"{first.task_family} with {name}={values.get(name)} and with {name}={others.get(name)}"


def _find_overlaps(patterns: dict[OutputTask, list[SourcePattern]]) -> Iterator[Problem]:
    """Find sources that match the output of their own task, or of one that depends on it.

    Only pairs in which one path is an ancestor of the other are compared, so the cost is linear.
    """
    readers_at = defaultdict(list)
    readers_below = defaultdict(list)
    for reader, own_patterns in patterns.items():
        for pattern in own_patterns:
            base = _resolve_path(re.sub(r"/[^/]*[*?\[].*", "", pattern.path) or "/")
            readers_at[base].append((reader, pattern))
            for ancestor in _list_ancestors(base)[1:]:
                readers_below[ancestor].append((reader, pattern))
    for writer in patterns:
        ancestors = _list_ancestors(_resolve_path(writer.dest))
        candidates = [item for path in ancestors for item in readers_at.get(path, ())]
        for reader, pattern in (*candidates, *readers_below.get(ancestors[0], ())):
            part = f"{writer.dest}/part-00000"
            if matches_path(pattern.path, part) and reader in walk_dag([writer]):
                message = (
                    f"--dest {writer.dest} overlaps {pattern.option} {pattern.path}, so the job "
                    "would read its own output. Choose a --dest outside it."
                )
                yield writer, NightmillError(message)


def _find_unread_sources(
    tasks: Sequence[luigi.Task], patterns: dict[OutputTask, list[SourcePattern]], used: set[str]
) -> Iterator[Problem]:
    """Find sources that no task reads. Passing a source to an ordinary task counts as reading."""
    used |= {pattern.path for own_patterns in patterns.values() for pattern in own_patterns}
    used |= {
        value
        for task in tasks
        if not isinstance(task, OutputTask)
        for value in task.param_kwargs.values()
        if isinstance(value, str)
    }
    for task in patterns:
        source = getattr(task, "source", None)
        if source and source not in used and not any(source in text for text in used):
            message = (
                f"No task reads --source {source}: {task.task_family} reads the outputs of its "
                "requires() instead. Leave out the source, or move the requirements that are not "
                "data to wait_for(), and side data to cache()."
            )
            yield task, NightmillError(message)


def _get_source_patterns(task: OutputTask) -> list[SourcePattern]:
    with suppress(NightmillError):  # Running the task reports it.
        return [item for item in task.get_inputs() if isinstance(item, SourcePattern)]
    return []


def _resolve_path(path: str) -> str:
    return qualify_url(path).rstrip("/") if is_url(path) else os.path.realpath(path)


def _list_ancestors(path: str) -> list[str]:
    """
    >>> _list_ancestors("/a/b")
    ['/a/b', '/a', '/']
    """
    parent = posixpath.dirname(path)
    return [path, *_list_ancestors(parent)] if parent and parent != path else [path]
