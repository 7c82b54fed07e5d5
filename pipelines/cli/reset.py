"""`nightmill reset`: mark an output stale."""

from argparse import Namespace
from typing import Any

from pipelines.cli.common import list_output_paths, open_output
from tasks.runtime.messages import sanitize_message


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("reset", help="mark an output stale, keeping its rows")
    parser.add_argument("dest", help="a task's --dest")


def run(options: Namespace) -> int:
    for path in list_output_paths(options.dest):
        directory, _ = open_output(path)
        directory.reset()
    dest = sanitize_message(options.dest)
    print(f"{dest} is stale: the next run rebuilds it and all that depends on it.")
    return 0
