"""Every process-wide change that importing Nightmill's tasks makes.

Luigi has no event for the start or end of a run, so two of its names are replaced here:
`luigi.worker.Worker` and `luigi.interface._schedule_and_run`.
"""

import atexit
import gc
import logging
import os
import sys
import warnings
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import luigi
from luigi.cmdline_parser import CmdlineParser
from luigi.task_register import Register

from tasks.runtime import defaults, messages

GC_THRESHOLD = 100_000
RECURSION_LIMIT = 20_000  # Luigi's execution summary recurses along the longest chain of tasks.

_luigi_build_parser = CmdlineParser._build_parser


def is_luigi_command() -> bool:
    """Return whether this process is the `luigi` command, and not a program or a child of it."""
    return sys.orig_argv[1:2] == sys.argv[:1] and os.path.basename(sys.argv[0]) == "luigi"


def install_hooks(
    worker_class: type, schedule_and_run: Callable[..., Any], on_exit: Callable[[], None]
) -> None:
    """Install all hooks. Call it once in each process.

    Args:
        worker_class: The subclass of Luigi's worker that runs are to use.
        schedule_and_run: Wraps each run. Its first argument is Luigi's own function.
        on_exit: Called when the interpreter exits.
    """
    defaults.apply_defaults()
    # Luigi does read these two, but not through a parameter, and then warns that nothing does.
    warnings.filterwarnings("ignore", ".*the parameter 'rpc_retry_(attempts|wait)'")
    # RangeDaily warns of one of its own defaults, and cron would mail that.
    warnings.filterwarnings("ignore", 'Parameter "param_name" with value "None"')
    logging.getLogger("luigi-interface").addFilter(messages.simplify_log_record)
    # Running without an mrjob.conf is normal here, and deserves no warning.
    logging.getLogger("mrjob.conf").addFilter(lambda record: "No configs" not in str(record.msg))
    sys.excepthook = partial(messages.print_uncaught_error, sys.excepthook)
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    atexit.register(on_exit)
    if is_luigi_command():  # Collections during imports and at exit take a tenth of a small run.
        gc.set_threshold(GC_THRESHOLD)
        atexit.register(gc.freeze)

    luigi.worker.Worker = worker_class
    luigi.interface._schedule_and_run = partial(schedule_and_run, luigi.interface._schedule_and_run)
    CmdlineParser._build_parser = staticmethod(_get_parser)
    exit_with_help = partial(_add_defaults_to_help, CmdlineParser._possibly_exit_with_help)
    CmdlineParser._possibly_exit_with_help = staticmethod(exit_with_help)


def _get_parser(root_task: str | None = None, help_all: bool = False) -> ArgumentParser:
    """Return Luigi's parser, which it would build nine times for one command."""
    return _build_parser(root_task, help_all, len(Register._reg))


@lru_cache(maxsize=2)
def _build_parser(root_task: str | None, help_all: bool, task_class_count: int) -> ArgumentParser:
    parser: ArgumentParser = _luigi_build_parser(root_task, help_all)
    parser.error = partial(messages.report_argument_error, parser.error)  # type: ignore[assignment]
    return parser


def _add_defaults_to_help(
    exit_with_help: Callable[[ArgumentParser, Namespace], None],
    parser: ArgumentParser,
    arguments: Namespace,
) -> None:
    """Make `luigi TASK --help` show each option of the task once, with its default."""
    family = arguments.root_task
    if family and arguments.core_help:
        actions = {action.dest: action for action in parser._actions}
        for name, parameter in Register.get_task_cls(family).get_params():
            default = defaults.format_default(family, name, parameter)
            note = "(required)" if default is None else default and f"(default: {default})"
            actions[name].help = f"{parameter.description or ''} {note.replace('%', '%%')}".strip()
            actions[f"{family}_{name}"].help = SUPPRESS
    exit_with_help(parser, arguments)
