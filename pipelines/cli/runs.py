"""`nightmill runs`: the run history."""

import json
import textwrap
from argparse import Namespace
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from pipelines.cli.common import print_section
from tasks.errors import NightmillError
from tasks.monitoring.formatting import (
    SHORT_ID_LENGTH,
    format_duration,
    format_time,
    get_summary_line,
    parse_since,
)
from tasks.monitoring.model import FAILURE_STATUSES, RunEntry, TaskEntry
from tasks.monitoring.store import RunFilter, RunStore
from tasks.runtime.messages import sanitize_message
from tasks.runtime.terminal import format_table, shorten_path

DEFAULT_LIMIT = 30
MAX_CAUSE_WIDTH = 120


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("runs", help="list runs, newest first, or show one")
    parser.add_argument("run_id", nargs="?", help="a run's ID, or the start of it")
    parser.add_argument("--failed", action="store_true", help="only failed, interrupted or killed")
    parser.add_argument("--since", help="an age such as 12h or 7d, or a date")
    parser.add_argument(
        "--limit",
        type=int,
        help=f"how many runs (default: {DEFAULT_LIMIT}; all with --since or --json)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(options: Namespace) -> int:
    if options.limit is not None and not 0 < options.limit < 2**62:
        raise NightmillError(f"--limit takes a positive integer, not {options.limit}.")
    run_filter = RunFilter(
        FAILURE_STATUSES if options.failed else (), options.since and parse_since(options.since)
    )
    with RunStore() as store:
        store.mark_killed_runs()
        if options.run_id:
            entry = store.get_run(options.run_id)
            if options.json:
                print(json.dumps(_export_run(entry, store.list_tasks(entry)), indent=2))
            else:
                _print_run(entry, store.list_tasks(entry))
        elif options.json:
            entries = store.list_runs(run_filter, options.limit)
            print(json.dumps([_export_run(e, store.list_tasks(e)) for e in entries], indent=2))
        else:
            limit = options.limit or (None if options.since else DEFAULT_LIMIT)
            entries = store.list_runs(run_filter, limit and limit + 1)
            _print_runs(entries[:limit])
            if limit and entries[limit:]:
                print("There are older runs: raise --limit, or give --since.")
    return 0


def _print_runs(entries: Sequence[RunEntry]) -> None:
    rows = [
        (
            entry.id[:SHORT_ID_LENGTH],
            format_time(entry.started),
            f"{entry.task} {entry.date or ''}",
            entry.status,
            entry.seconds,
            get_summary_line(entry.cause)[:MAX_CAUSE_WIDTH] or shorten_path(entry.target),
        )
        for entry in entries
    ]
    header = ("id", "started", "task", "status", "seconds", "cause or output")
    print(format_table([header, *rows]) if rows else "No runs.")


def _print_run(entry: RunEntry, tasks: Sequence[TaskEntry]) -> None:
    print(sanitize_message(f"Run {entry.id}: {entry.task}, {entry.status}"))
    duration = format_duration(entry.seconds)
    user = sanitize_message(f"{entry.user}@{entry.host}")
    print(f"Started {format_time(entry.started)} by {user}. Duration: {duration}.")
    _print_text("Cause", entry.cause)
    header = ("task", "status", "attempts", "seconds", "output", "why")
    rows = [
        (t.label, t.status, len(t.attempts), t.seconds, shorten_path(t.output or "-"), t.reason)
        for t in tasks
    ]
    print_section("Tasks", rows and [header, *rows])
    for task in tasks:
        label = sanitize_message(task.label)
        print_section(f"Counters of {label}", list(task.counters.items()))
        _print_text(f"Cluster job of {label}", task.tracking_url)
        _print_text(f"Error of {label}", task.traceback or task.error)
    if entry.command:  # It is printable already, and indenting would change a quoted newline.
        print(f"\nRerun\n  {entry.command}")


def _print_text(title: str, text: str | None) -> None:
    if text:
        print(f"\n{title}", textwrap.indent(sanitize_message(text), "  "), sep="\n")


def _export_run(entry: RunEntry, tasks: Sequence[TaskEntry]) -> dict[str, Any]:
    """Return the public JSON form of a run, which is independent of the stored form."""
    return {
        "id": entry.id,
        "task": entry.task,
        "status": entry.status,
        "started": _export_time(entry.started),
        "seconds": round(entry.seconds, 3),
        "cause": entry.cause,
        "user": entry.user,
        "host": entry.host,
        "command": entry.command,
        "tasks": [_export_task(task) for task in tasks],
    }


def _export_task(task: TaskEntry) -> dict[str, Any]:
    return {
        "name": task.name,
        "status": task.status,
        "seconds": task.seconds and round(task.seconds, 3),
        "counters": task.counters,
        "error": task.error,
        "traceback": task.traceback,
        "reason": task.reason,
        "date": task.date,
        "output": task.output,
        "tracking_url": task.tracking_url,
        "attempts": [
            {
                "started": _export_time(attempt.started),
                "seconds": round(attempt.seconds, 3),
                "status": attempt.status,
                "error": attempt.error,
            }
            for attempt in task.attempts
        ],
    }


def _export_time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds")
