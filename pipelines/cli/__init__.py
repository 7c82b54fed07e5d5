"""Inspect pipelines, runs and outputs. The `luigi` command runs pipelines."""

import argparse
import os
import sys
from collections.abc import Sequence

from pipelines.cli import list_tasks, plan, prune, reset, runs, scheduler, show, status
from tasks.errors import NightmillError
from tasks.runtime.messages import sanitize_message

# Each module has `add_parser(subparsers)` and `run(options)`, which returns the exit status.
SUBCOMMANDS = {
    "list": list_tasks,
    "plan": plan,
    "runs": runs,
    "status": status,
    "show": show,
    "reset": reset,
    "prune": prune,
    "scheduler": scheduler,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="nightmill", description=__doc__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for module in SUBCOMMANDS.values():
        module.add_parser(subparsers)
    options, task_arguments = parser.parse_known_args(argv)
    options.task_arguments = task_arguments
    if task_arguments and options.command != "plan":
        parser.error(f"unrecognized arguments: {' '.join(task_arguments)}")
    try:
        exit_status: int = SUBCOMMANDS[options.command].run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has read enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (NightmillError, OSError) as error:
        print(sanitize_message(str(error)), file=sys.stderr)
        return 1
    return exit_status
