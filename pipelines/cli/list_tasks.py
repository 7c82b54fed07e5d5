"""`nightmill list`: a module's tasks, with their summaries, options and defaults."""

import importlib
import inspect
from argparse import Namespace
from typing import Any

import luigi

from pipelines.cli.common import print_section
from tasks.core.job_task import EngineOptions
from tasks.errors import NightmillError
from tasks.runtime.defaults import format_default


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("list", help="list tasks with their options and defaults")
    parser.add_argument("--module", default="pipelines", help="default: the built-in pipelines")


def run(options: Namespace) -> int:
    task_classes = _list_task_classes(options.module)
    if not task_classes:
        raise NightmillError(f"--module {options.module} has no Luigi task.")
    shared_rows = _list_options(EngineOptions)
    has_shared_rows = False
    for task_class in task_classes:
        all_rows = _list_options(task_class)
        rows = [row for row in all_rows if row not in shared_rows]
        if len(rows) < len(all_rows):
            rows.append(("and the engine options", "", ""))
            has_shared_rows = True
        summary = " ".join(inspect.cleandoc(task_class.__doc__ or "").split("\n\n")[0].split())
        title = task_class.get_task_family() + (f": {summary}" if summary else "")
        print_section(title, rows or [("no options",)])
    if has_shared_rows:
        print_section("Engine options", shared_rows)
    return 0


def _list_task_classes(module_name: str) -> list[type[luigi.Task]]:
    """Return the public tasks in a module's namespace, except for Luigi's and Nightmill's bases."""
    try:
        module = importlib.import_module(module_name)
    except (ModuleNotFoundError, ValueError, TypeError) as error:
        raise NightmillError(
            f"Cannot import --module {module_name}: {error}. Check its name, and PYTHONPATH."
        ) from error
    return [
        member
        for name, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, luigi.Task)
        and not issubclass(member, luigi.Config)
        and not name.startswith("_")
        and member.__module__.partition(".")[0] not in ("luigi", "tasks")
    ]


def _list_options(task_class: type[luigi.Task]) -> list[tuple[str, str, str]]:
    rows = []
    for name, parameter in task_class.get_params():
        default = format_default(task_class.get_task_family(), name, parameter)
        note = "required" if default is None else default and f"default: {default}"
        rows.append((f"--{name.replace('_', '-')}", note, parameter.description or ""))
    return rows
