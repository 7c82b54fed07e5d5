"""Which pipeline a run belongs to, and which date a task is for."""

import datetime
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress

import luigi
from luigi.cmdline_parser import CmdlineParser
from luigi.parameter import ParameterVisibility
from luigi.tools.range import RangeBase

_DATE = re.compile(
    r"(?<!\d)(19|20)\d\d([-/_]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])(?:[T /]\d\d)?(?!\d)"
)


def get_date_parameter(task: luigi.Task) -> str | None:
    """Return the name of the parameter that says which day or hour `task` is for, if it has one."""
    if isinstance(task, RangeBase):
        return None
    names = [
        name
        for name, value in task.param_kwargs.items()
        if isinstance(value, datetime.date) and _is_public_day(getattr(type(task), name))
    ]
    return "date" if "date" in names else next(iter(names), None)


def get_task_date(task: luigi.Task) -> str | None:
    """Return the date of `task` as YYYY-MM-DD, followed by the time for a datetime."""
    if not (name := get_date_parameter(task)):
        return None
    value: datetime.date = task.param_kwargs[name]
    return value.strftime("%F %H:%M" if isinstance(value, datetime.datetime) else "%F")


def get_pipeline_task(root: luigi.Task) -> luigi.Task:
    """Return the task that names the pipeline of `root`: for a range, one of its `of` tasks."""
    if isinstance(root, RangeBase):
        with suppress(Exception):  # Scheduling the range reports it.
            return root._instantiate_task_cls(root.datetime_to_parameter(datetime.datetime.now()))
    return root


def get_target(task: luigi.Task, directory: str) -> str:
    """Return what tells the pipeline of `task` from others of its family.

    That is its output location or, if it has none, `directory` and its parameters other than dates.
    """
    with suppress(Exception):  # An ordinary task has none, and scheduling reports an invalid one.
        if location := task.output_location:
            return str(location)
    parameters = task.to_str_params(only_significant=True, only_public=True)
    date_name = get_date_parameter(task)
    return " ".join([directory, *(f"{n}={v}" for n, v in parameters.items() if n != date_name)])


def list_date_options(roots: Sequence[luigi.Task]) -> list[str]:
    """Return the option for a date that the `luigi` command left to its default.

    A default such as yesterday would be another date when the command is repeated.
    """
    command_line = CmdlineParser.get_instance()
    if not command_line or os.path.basename(sys.argv[0]) != "luigi" or len(roots) != 1:
        return []
    name = get_date_parameter(roots[0])
    if not name or getattr(command_line.known_args, name, True):
        return []
    value = roots[0].to_str_params(only_public=True).get(name)
    return [f"--{name.replace('_', '-')}", value] if value else []


def mask_dates(location: str) -> str:
    """
    >>> mask_dates("/out/2026-10-02/x"), mask_dates("/out/2026/10/02/07"), mask_dates("/v20261")
    ('/out/{date}/x', '/out/{date}', '/v20261')
    """
    return _DATE.sub("{date}", location)


def _is_public_day(parameter: luigi.Parameter) -> bool:
    is_longer = isinstance(parameter, luigi.MonthParameter | luigi.YearParameter)
    return not is_longer and parameter.visibility == ParameterVisibility.PUBLIC
