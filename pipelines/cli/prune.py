"""`nightmill prune`: deletes old days, or damaged files, from a Nightly destination."""

import argparse
import os
from datetime import date
from typing import Any

from tasks.errors import NightmillError
from tasks.runtime.parameters import Location
from tasks.runtime.terminal import escape_unprintable
lazy from tasks.nightly.prune import plan_prune, prune_destination


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("prune", help="delete old days from a Nightly destination")
    parser.add_argument("dest", help="Nightly's --dest")
    parser.add_argument("--before", metavar="DATE", help="the first day to keep, as YYYY-MM-DD")
    parser.add_argument("--damaged", action="store_true", help="discard damaged history files")
    parser.add_argument("--yes", action="store_true", help="delete; without it, only list")


def run(options: argparse.Namespace) -> int:
    if not (options.before or options.damaged):
        raise NightmillError("nightmill prune needs --before DATE or --damaged.")
    try:
        before = date.fromisoformat(options.before) if options.before else None
    except ValueError:
        raise NightmillError(
            f"--before takes a date, such as 2026-10-02, not {options.before!r}."
        ) from None
    prune = prune_destination if options.yes else plan_prune
    paths = prune(Location().convert(options.dest), before, options.damaged).obsolete_paths
    for path in sorted(paths):
        action = "Deleted" if options.yes else "Would delete"
        print(action, escape_unprintable(os.path.join(options.dest, path)))
    if not paths:
        print("There is nothing to delete.")
    elif options.yes:
        print("Nightly's next run rebuilds its window from the remaining days.")
    else:
        print("Nothing was deleted. Add --yes to delete these.")
    return 0
