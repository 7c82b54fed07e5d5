"""Cases with many small tasks, which measure the cost of scheduling and of freshness checks."""

import json
import os
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from benchmarks.candidates import Case, build_duckdb, build_nightmill, format_options
from benchmarks.data import Events
from benchmarks.outputs import read_lines, read_partitioned_lines
from benchmarks.sizes import KB

START_DATE = date(2025, 1, 1)
ROLLUP_DAYS = 7
EVENT_BYTES_PER_DAY = 10 * KB


def build_dag(task: str, task_count: int, fan_in: int) -> Case:
    """Return `nightmill plan`, a first run, `plan` again and a no-op run of `task_count` tasks.

    Each task is an instance of `task`, from project/dag_pipelines.py, and requires the previous
    `fan_in` tasks. The peer computes the same rows in ordinary Luigi tasks.
    """
    options = {"index": str(task_count - 1), "fan_in": str(fan_in)}
    nightmill = build_nightmill(task, "dag_pipelines", **options)
    nightmill = replace(nightmill, read_rows=read_partitioned_lines, set_up=_write_dag_input)
    peer_command = build_nightmill("LuigiStep", "luigi_pipelines", **options).command
    peer = replace(nightmill, name="Luigi", command=peer_command)
    plan_command = ["nightmill", "plan", "--module", "dag_pipelines", task]
    plan = replace(nightmill, command=[*plan_command, *format_options(options)], read_rows=None)

    case = Case("plan, all stale", plan, [])
    case = Case("first run", nightmill, [peer], previous=case)
    no_op = case.build_no_op("no-op run")
    return Case("plan, all fresh", replace(plan, set_up=no_op.nightmill.set_up), [], previous=no_op)


def build_dated_backfill(day_count: int) -> Case:
    """Return `RangeDaily` over `day_count` rollups of daily totals, and a no-op run."""
    file_count = day_count + ROLLUP_DAYS - 1
    events = Events(file_count * EVENT_BYTES_PER_DAY, file_count=file_count)
    start, stop = str(START_DATE), str(START_DATE + timedelta(day_count))
    nightmill = build_nightmill(
        "RangeDaily",
        "event_pipelines",
        of="Rollup",
        of_params=json.dumps({"days": ROLLUP_DAYS}),
        start=start,
        stop=stop,
        days_back=str((date.today() - START_DATE).days + 2),
        task_limit=str(day_count),
    )
    peer = build_duckdb("rollup", start=start, stop=stop, days=str(ROLLUP_DAYS))
    set_up = partial(_link_daily_files, events)
    read_rows = partial(read_lines, pattern="*/part-*")
    nightmill = replace(nightmill, read_rows=read_rows, set_up=set_up)
    case = Case("RangeDaily, first run", nightmill, [replace(peer, set_up=set_up)])
    return case.build_no_op("RangeDaily, no-op run")


def _write_dag_input(directory: Path) -> None:
    (directory / "input.tsv").write_text("total\t1\n")


def _link_daily_files(events: Events, directory: Path) -> None:
    (directory / "in/events").mkdir(parents=True)
    for day, path in enumerate(events.list_files(), start=1 - ROLLUP_DAYS):
        os.link(path, directory / "in/events" / f"{START_DATE + timedelta(day)}.jsonl")
