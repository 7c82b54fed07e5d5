"""The directories of a pipeline's steps, all of which are in `<dest>.steps/`.

A step of the pipeline's own task has the name that it was given. A step of a step has a digest of
its class and parameters after the name. Different steps therefore never share a directory, while
equal ones run once however many tasks require them.
"""

import hashlib
import posixpath
import re
from collections.abc import Iterable

import luigi

from tasks.filesystems import get_file_system
from tasks.filesystems.urls import is_url
from tasks.runtime.parameters import Location
from tasks.targets.directory import OutputDirectory

STEPS_SUFFIX = ".steps"
NESTED_STEP_NAME = re.compile(r"[^.].*~[0-9a-f]{8}")


def is_step_directory(path: str) -> bool:
    return posixpath.dirname(path).endswith(STEPS_SUFFIX)


def get_nested_step_directory(step: luigi.Task, name: str, parent_dest: str) -> str:
    """Return the directory for `step`, which the step that publishes `parent_dest` requires."""
    steps_directory = posixpath.dirname(parent_dest)
    values = step.to_str_params(only_significant=True)
    for key, parameter in step.get_params():
        if isinstance(parameter, Location) and values.get(key) and not is_url(values[key]):
            values[key] = posixpath.relpath(values[key], steps_directory)  # A project may move.
    identity = repr((step.task_family, sorted((values | {"dest": ""}).items())))
    return f"{steps_directory}/{name}~{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


def list_nested_step_directories(dest: str) -> list[str]:
    """Return the existing directories of the nested steps of the pipeline that publishes `dest`."""
    steps_directory = dest + STEPS_SUFFIX
    names = get_file_system(dest).list_file_sizes(steps_directory)
    return [f"{steps_directory}/{name}" for name in names if NESTED_STEP_NAME.fullmatch(name)]


def remove_step_directories(paths: Iterable[str]) -> None:
    """Remove each of `paths` that is an intact output."""
    for path in paths:
        output = OutputDirectory(path)
        with output.writing():
            if output.exists():
                get_file_system(path).remove(path)
