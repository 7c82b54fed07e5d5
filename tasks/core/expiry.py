"""Telling a dated task's expired input from input that was deliberately removed.

Retention deletes old files, oldest first, and often a day's files over several runs. Rebuilding
from what is left would replace a complete output with a partial one.
"""

import posixpath
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import luigi

from tasks.core.freshness import is_fresh, unwrap_tasks
from tasks.core.incremental.sources import relocate_sources
from tasks.core.inputs import SourcePattern, TaskInput, list_input_files
from tasks.core.output_task import OutputTask
from tasks.core.steps import is_step_directory
from tasks.core.task import NightmillTask
from tasks.errors import NightmillError
from tasks.filesystems.urls import redact_secrets
from tasks.runtime.context import get_run_context
from tasks.runtime.terminal import shorten_path
from tasks.targets.manifest import Manifest
from tasks.targets.sources import EmptySourceError, SourceFile

MIN_EXPIRY_AGE_SECONDS = 24 * 3600
_DATE = re.compile(r"(?<!\d)(19|20)\d\d[-/_]?[01]\d[-/_]?[0-3]\d")


def has_expired_input(task: OutputTask, get_inputs: Callable[[], Sequence[TaskInput]]) -> bool:
    """Return whether `task` has an output that was built from an input that has since expired.

    Raises:
        NightmillError: It has, but the output cannot serve as it is and rebuilding would lose rows.
    """
    manifest = task.output().read_manifest()
    if not manifest or manifest.reset:
        return False
    for pattern in (item for item in get_inputs() if isinstance(item, SourcePattern)):
        try:
            files = list_input_files(pattern)
        except EmptySourceError:
            files = []
        paths = {redact_secrets(file.path) for file in files}
        stored = manifest.build_spec.sources
        if not any(_is_match(pattern.path, path) for path in stored):  # The project may have moved.
            stored = relocate_sources(manifest, task.dest, paths)
        if not (expired := _find_expired_files(pattern.path, files, stored)):
            continue
        if any(map(_can_restore_input, unwrap_tasks(task.get_requirements()))):
            return False
        if late := [file for file in files if _has_late_data(file, stored)]:
            raise NightmillError(
                f"{late[0].path} has new data, but {expired[0]} has expired, so rebuilding "
                f"{task.title} would lose rows. Restore the expired files, or remove the new data. "
                f"To rebuild from the present files, run: nightmill reset {shorten_path(task.dest)}"
            )
        if problem := _find_output_problem(task, manifest):
            raise NightmillError(
                f"{task.title} cannot be rebuilt although {problem}, because its input "
                f"{pattern.path} has expired. Restore the input."
            )
        get_run_context().expired_inputs[task.dest] = pattern.path
        return True
    return False


def is_dated_step(dest: str) -> bool:
    """Return whether `dest` is a step of a pipeline whose own destination names a date.

    >>> is_dated_step("/out/2026/10/01.steps/clean"), is_dated_step("/out/all.steps/clean")
    (True, False)
    """
    return is_step_directory(dest) and bool(_DATE.search(posixpath.dirname(dest)))


def _has_late_data(file: SourceFile, stored: Mapping[str, Sequence[Any]]) -> bool:
    """Return whether `file` is new or has another size, and is not just a compressed old file."""
    path = redact_secrets(file.path)
    if path in stored:
        return bool(stored[path][0] != file.size)
    return path.rpartition(".")[0] not in stored


def _can_restore_input(requirement: luigi.Task) -> bool:
    """Return whether `requirement` is an ordinary task that will run, such as a download."""
    is_ordinary = not isinstance(requirement, NightmillTask) and requirement.run is not None
    return is_ordinary and not is_fresh(requirement)


def _find_output_problem(task: OutputTask, manifest: Manifest) -> str | None:
    """Return why the output with `manifest` cannot stand for `task`, or None."""
    if manifest.build_spec.task != task.task_family:
        return f"{task.dest} was written by {manifest.build_spec.task}"
    values = task.to_str_params(only_significant=True)
    for name, value in manifest.build_spec.parameters.items():
        if values.get(name, value) != value:
            return f"{name} changed"
    return task.output().find_integrity_error(manifest)


def _find_expired_files(
    pattern: str, files: Sequence[SourceFile], stored: Mapping[str, Sequence[Any]]
) -> list[str]:
    """Return the paths that an output was built from and that have since expired.

    Args:
        pattern: A source of the task.
        files: What `pattern` matches now.
        stored: The `sources` of the output's build spec: size, version and modification time.
    """
    paths = {redact_secrets(file.path) for file in files}
    stems = {path.rpartition(".")[0] for path in paths}  # Compressing a file adds a suffix.
    renamed = [[f.size, f.modified] for f in files if redact_secrets(f.path) not in stored]
    removed = [
        path
        for path in stored.keys() - paths - stems
        if _is_match(pattern, path) and list(stored[path][:3:2]) not in renamed
    ]
    if not removed:
        return []
    remaining = [file for file in files if redact_secrets(file.path) in stored]
    is_replaced = 2 * sum(file.size for file in files) > sum(stored[path][0] for path in removed)
    if not remaining and not is_replaced:
        return sorted(removed)
    times = [(*stored[path], None)[2] for path in removed]
    limit = min([time.time() - MIN_EXPIRY_AGE_SECONDS, *(f.modified or 0 for f in remaining)])
    return sorted(removed) if all(seconds and seconds <= limit for seconds in times) else []


def _is_match(pattern: str, path: str) -> bool:
    """Return whether `pattern`, as a name or a glob, matches `path` or one of its ancestors."""
    file = PurePosixPath(path)
    name = redact_secrets(pattern)
    return file.is_relative_to(name) or any(p.full_match(name) for p in (file, *file.parents))
