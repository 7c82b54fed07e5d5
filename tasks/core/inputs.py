"""A task's inputs: the one list from which both its job and its build spec are made."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import luigi
from luigi.task import flatten

from tasks.runtime.context import get_run_context
from tasks.runtime.parameters import Source
from tasks.targets.directory import OutputDirectory
from tasks.targets.sources import SourceFile


@dataclass(frozen=True)
class SourcePattern:
    """A file, directory, glob or URL, and the option by which messages name it."""

    path: str
    option: str = "--source"


type TaskInput = OutputDirectory | SourcePattern


def list_input_files(task_input: TaskInput) -> list[SourceFile]:
    """Return the data files of `task_input`."""
    if isinstance(task_input, OutputDirectory):
        return task_input.list_parts()
    return get_run_context().list_source_files(task_input.path, task_input.option)


def get_target_inputs(tasks: Iterable[luigi.Task]) -> list[TaskInput]:
    """Return the outputs of `tasks` that have a path."""
    return [
        target
        if isinstance(target, OutputDirectory)
        else SourcePattern(Source().convert(target.path), "The required output")
        for task in tasks
        for target in flatten(task.output())
        if hasattr(target, "path")
    ]


def is_marker(task_input: TaskInput) -> bool:
    """Return whether `task_input` is named like a readiness marker, such as `_READY`."""
    name = posixpath.basename(task_input.path)
    return isinstance(task_input, SourcePattern) and name.startswith(("_", "."))


def describe_sources(files: Iterable[SourceFile]) -> dict[str, list[Any]]:
    """Return `files` as the `sources` of a build spec."""
    return {file.path: [file.size, file.version, file.modified] for file in files}
