"""`source` and `dest` as templates on a task class, such as `"events/{date}"`."""

import os
import string
from dataclasses import dataclass
from typing import Any, override

import luigi

from tasks.errors import NightmillError
from tasks.filesystems.urls import is_url
from tasks.runtime.context import get_run_context
from tasks.runtime.parameters import Location


@dataclass(frozen=True)
class PathTemplate:
    """A descriptor whose value is `template`, formatted with the task's parameters.

    A relative path is resolved against the run's working directory.
    """

    template: str

    def __get__(self, task: luigi.Task | None, owner: type | None = None) -> Any:
        if task is None:
            return self
        try:
            path = _ParameterFormatter(task).format(self.template)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            names = ", ".join(name for name, _ in task.get_params())
            raise NightmillError(
                f"Cannot format the template {self.template!r} of {task.task_family}: {error}. "
                f"Its parameters are {names}."
            ) from None
        if not is_url(path):
            path = os.path.join(get_run_context().working_directory, os.path.expanduser(path))
        return Location().convert(path)


class _ParameterFormatter(string.Formatter):
    """Formats a date without a format spec as Luigi's command line writes it."""

    def __init__(self, task: luigi.Task) -> None:
        self._task = task
        self._parameter: luigi.Parameter | None = None

    @override
    def get_field(self, field_name: str, args: Any, kwargs: Any) -> Any:
        self._parameter = dict(self._task.get_params()).get(field_name)
        return super().get_field(field_name, args, kwargs)

    @override
    def get_value(self, key: int | str, args: Any, kwargs: Any) -> Any:
        return getattr(self._task, str(key))

    @override
    def format_field(self, value: Any, format_spec: str) -> str:
        if self._parameter and not format_spec and not isinstance(value, str):
            return str(self._parameter.serialize(value))
        return format(value, format_spec)
