"""Measures what recording adds to a run, and how long the pages take with 10,000 runs.

    python -m benchmarks.monitoring [--runs N] [--repeats N]

The history is synthetic, and is kept in a temporary directory on the disk of the real one.
"""

import argparse
import datetime
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tasks.monitoring.locations import get_state_directory
from tasks.monitoring.model import Attempt, RunEntry, Status, TaskEntry
from tasks.monitoring.store import RunFilter, RunStore
from tasks.runtime.terminal import format_table
from tests.support import BIN
from tests.support.browser import open_page
from tests.support.scheduler import SchedulerProcess

PIPELINE_COUNT = 40
TASKS_PER_RUN = 8
HISTORY_SECONDS = 80 * 86_400
# Prints the seconds spent importing tasks.monitoring and in each call of the recorder.
TIMED_RUN = """
import sys, time, luigi
import tasks.runtime.listener, tasks.filesystems.urls, luigi.tools.range
started = time.perf_counter()
import tasks.monitoring.reporter
from tasks.monitoring.recorder import RunRecorder
spent = [time.perf_counter() - started]

def add_timer(method):
    def call(*arguments):
        started = time.perf_counter()
        method(*arguments)
        spent.append(time.perf_counter() - started)
    return call

for name in [name for name in vars(RunRecorder) if name.startswith("on_")]:
    setattr(RunRecorder, name, add_timer(getattr(RunRecorder, name)))
import pipelines

class Step(luigi.Task):
    index = luigi.IntParameter()
    is_done = False
    def complete(self):
        return self.is_done
    def run(self):
        self.is_done = True

url = sys.argv[2]
steps = [Step(index) for index in range(int(sys.argv[1]))]
assert luigi.build(steps, local_scheduler=not url, scheduler_url=url) and len(spent) > len(steps)
print(sum(spent))
"""


def fill_history(store: RunStore, run_count: int) -> None:
    """Add `run_count` runs of dated pipelines. A quarter belong to the first pipeline."""
    generator = random.Random(1)
    for number in range(run_count):
        started = time.time() - HISTORY_SECONDS * (1 - number / run_count)
        date = str(datetime.date.fromtimestamp(started))
        pipeline = f"pipeline{0 if number % 4 == 0 else generator.randrange(PIPELINE_COUNT)}"
        status = Status.FAILED if generator.random() < 0.05 else Status.SUCCEEDED
        run = RunEntry(
            f"{generator.getrandbits(128):032x}", pipeline, started, started + 80, status
        )
        run.pipeline_id = run.pipeline_name = run.target = pipeline
        run.input_records = run.output_records = generator.randrange(10**6)
        tasks = [
            TaskEntry(
                index,
                f"Step{index}",
                f"Step{index}",
                status,
                requirements=[index - 1] if index else [],
                output=f"/data/{pipeline}/{index}/{date}",
                date=date,
                attempts=[Attempt(started + 10 * index, started + 10 * index + 10, status)],
                counters={f"counter_{n}": generator.randrange(10**6) for n in range(8)},
            )
            for index in range(TASKS_PER_RUN)
        ]
        store.save(run, tasks)


def measure_recording(task_count: int, scheduler_url: str = "") -> float:
    """Return the seconds that a new process with `task_count` tasks spends recording them."""
    command = [sys.executable, "-c", TIMED_RUN, str(task_count), scheduler_url]
    return float(subprocess.check_output(command))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    rows = [("measurement", "median ms", "max ms")]

    def add_row(name, measure):
        milliseconds = [round(1000 * measure()) for _ in range(options.repeats)]
        rows.append((name, statistics.median_high(milliseconds), max(milliseconds)))

    def add_timed_row(name, action):
        def measure():
            started = time.perf_counter()
            action()
            return time.perf_counter() - started

        add_row(name, measure)

    (parent := get_state_directory().parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as directory:
        os.environ["XDG_STATE_HOME"] = directory
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        with RunStore() as store:
            fill_history(store, options.runs)
            (latest,) = store.list_runs(RunFilter(), 1)
        print(f"{options.runs:,} runs take {store.path.stat().st_size / 1e6:.0f} MB.")
        add_row("recording a run of 5 tasks", lambda: measure_recording(5))
        add_row("recording a run of 100 tasks", lambda: measure_recording(100))
        with SchedulerProcess(Path(directory, "another-user")) as other:
            add_row("5 tasks, also sent to a scheduler", lambda: measure_recording(5, other.url))
        with SchedulerProcess(directory) as scheduler, open_page() as page:
            for name, path in {
                "the list of runs": "/runs",
                "a search of all runs": "/runs?q=absent",
                "one run": f"/runs/{latest.id}",
                "the largest pipeline": "/runs/pipelines/pipeline0",
            }.items():
                url = scheduler.url + path
                assert page.request.get(url).ok
                add_timed_row(f"Chromium loading {name}", lambda url=url: page.goto(url))
        command = [BIN / "nightmill", "runs"]
        add_timed_row("nightmill runs", lambda: subprocess.check_output(command))
    print(format_table(rows))


if __name__ == "__main__":
    main()
