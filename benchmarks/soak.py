"""Sends SIGKILL to each pipeline at random times, and verifies its outputs and its recovery.

After a kill, each output must be in its previous state, which may be absent, or in its final state.
The rerun must succeed, give the expected rows and leave no temporary files. The trials cover each
combination of an absent or stale output, one or two workers, and killing the process group or only
the parent process.

The `Incremental` pipelines keep their output while their source is appended to, edited, truncated,
renamed, compressed and deleted. After each change and kill, a rerun must equal a cold run.

Interpreter start-up is most of a small run, and a kill during it tests little. So 90% of the runs
are forked from this process after its imports, and 10% execute the `luigi` command.
"""

import argparse
import gc
import importlib
import itertools
import json
import multiprocessing
import os
import pkgutil
import random
import shutil
import signal
import sqlite3
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import chdir, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from luigi.cmdline import luigi_run

import tasks
from benchmarks.paths import PROJECT_DIRECTORY
from pipelines.samples import write_samples
from tests.support import read_counters, read_output_text, read_rows
from tests.support.incremental import COMPARED_COUNTERS, ChangingSource, format_log_lines

type Snapshot = dict[str, object]  # The content that a reader sees, by output name.

DATABASE_FILE, TABLE = "soak.db", "records"
NOT_KILLED = "not killed"
TRIALS_PER_SOURCE = 25  # A source is then replaced, so that compressed files do not accumulate.


def read_output_directories() -> Snapshot:
    return _read_directories("out", "out.steps/[!.]*")


def read_join_directories() -> Snapshot:
    """Sum the tag steps' rows by client. They are partial counts, which depend on the splits."""
    snapshot = _read_directories("out")
    for directory in Path().glob("out.steps/tag-*"):
        record_counts: Counter[tuple[str, str]] = Counter()
        for client, side, record_count in read_rows(directory):
            record_counts[client, side] += int(record_count)
        snapshot[str(directory)] = ((directory / "_SUCCESS").exists(), record_counts)
    return snapshot


def read_reports() -> Snapshot:
    return {
        str(directory): [summary[key] for key in ("hits", "clients", "bytes", "servers")]
        for directory in (*Path().glob("out/days/2*"), *Path().glob("out/windows/2*"))
        for summary in [json.loads((directory / "summary.json").read_text())]
    }


def read_table() -> Snapshot:
    if not Path(DATABASE_FILE).exists():
        return {}
    with closing(sqlite3.connect(DATABASE_FILE, timeout=30)) as connection:
        if not connection.execute(f"PRAGMA table_info({TABLE})").fetchone():
            return {}
        return {TABLE: Counter(connection.execute(f"SELECT * FROM {TABLE}"))}


def read_dated_outputs() -> Snapshot:
    """Return the dated directories, and the table's rows by date, as each date is a transaction."""
    snapshot = _read_directories("daily/????-??-??", "out/????-??-??")
    for row, row_count in read_table().get(TABLE, {}).items():
        snapshot.setdefault(f"{TABLE} of {row[0]}", {})[row] = row_count
    return snapshot


def _read_directories(*patterns: str) -> Snapshot:
    return {
        str(directory): (
            (directory / "_SUCCESS").exists(),
            Counter(
                row for part in directory.glob("part-*") for row in part.read_text().splitlines()
            ),
        )
        for pattern in patterns
        for directory in Path().glob(pattern)
    }


@dataclass(frozen=True)
class Pipeline:
    """A task's command-line options, and the function that reads its outputs."""

    options: list[str]
    read_snapshot: Callable[[], Snapshot] = read_output_directories
    module: str = "pipelines"


OUTPUT = ["--dest", "out", "--mappers", "2", "--reducers", "2"]
TEXT, LOG = ["--source", "in/text.txt"], ["--source", "in/web1.log"]
DATABASE = ["--database", f"sqlite:///{DATABASE_FILE}", "--table", TABLE]
SERVER_LOGS = json.dumps({"a": "in/web1.log", "b": "in/web2.log"})
PIPELINES = {
    "WordCount": Pipeline([*TEXT, *OUTPUT]),
    "IntervalHistogram": Pipeline([*TEXT, "--width", "10", *OUTPUT]),
    "CompareAggregation": Pipeline([*TEXT, *OUTPUT]),
    "RunJob": Pipeline([*TEXT, "--job", "mrjob.examples.mr_word_freq_count", *OUTPUT]),
    "ReduceJoin": Pipeline(
        ["--first", "in/web1.log", "--second", "in/web2.log", *OUTPUT], read_join_directories
    ),
    "MapJoin": Pipeline([*LOG, "--topics", "in/topics.tsv", *OUTPUT]),
    "MedianSize": Pipeline([*LOG, *OUTPUT]),
    "FilterLog": Pipeline([*LOG, "--ip", "192.0.2.0/24", *OUTPUT]),
    "DropColumn": Pipeline(["--source", "in/orders.csv", "--column", "email", *OUTPUT]),
    "LoadLog": Pipeline([*LOG, *DATABASE, "--mappers", "2"], read_table),
    "ExportTable": Pipeline(["--database", "sqlite:///in/orders.db", "--table", "orders", *OUTPUT]),
    "Nightly": Pipeline(["--logs", SERVER_LOGS, "--date", "2026-10-02", *OUTPUT], read_reports),
    "DatedPipeline": Pipeline(
        ["--dates", "2026-10-02-2026-10-04", *DATABASE], read_dated_outputs, "event_pipelines"
    ),
}
# Each has the line count of a new file. A plain job reuses part of a file only above 1 MiB.
INCREMENTAL_PIPELINES = {
    "IncrementalWordCount": (Pipeline(["--source", "in", "--reducers", "2"]), 2000),
    "IncrementalReduceJoin": (Pipeline(["--first", "in", "--second", "fixed.log"]), 2000),
    "IncrementalMedianSize": (Pipeline(["--source", "in", "--mappers", "2"]), 2000),
    "IncrementalFilterLog": (Pipeline(["--source", "in", "--ip", "192.0.2.0/30"]), 2000),
    "IncrementalRunJob": (
        Pipeline(["--source", "in", "--job", "mrjob.examples.mr_word_freq_count"]),
        17_000,
    ),
}


@dataclass(frozen=True)
class RunConfig:
    """How a run starts: over an output of the old input or none, and by `exec` or only `fork`."""

    has_stale_output: bool
    worker_count: int = 1
    uses_exec: bool = False


@dataclass(frozen=True)
class TaskRunner:
    """Runs `task` in a child process, in the current directory, with its output in `log_path`."""

    task: str
    pipeline: Pipeline
    log_path: Path

    def start(self, worker_count: int, uses_exec: bool) -> int:
        """Start the task in a new process group, and return its process ID."""
        arguments = ["--module", self.pipeline.module, self.task, *self.pipeline.options]
        arguments += ["--local-scheduler", "--workers", str(worker_count)]
        if pid := os.fork():
            with suppress(PermissionError):  # The child has set its group and called exec.
                os.setpgid(pid, pid)
            return pid
        status = 1
        try:
            os.setpgid(0, 0)
            log_descriptor = os.open(self.log_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            for descriptor in (1, 2):
                os.dup2(log_descriptor, descriptor)
            if uses_exec:
                os.execv(Path(sys.executable).with_name("luigi"), ["luigi", *arguments])
            # A fork deadlocks once Polars has run, and only ExportTable runs it while scheduling.
            if worker_count > 1 and self.task != "ExportTable":
                multiprocessing.set_start_method("fork", force=True)
            luigi_run(arguments)
        except SystemExit as system_exit:
            status = system_exit.code if isinstance(system_exit.code, int) else 1
        finally:
            os._exit(status)

    def run_to_completion(self, worker_count: int = 1, uses_exec: bool = False) -> float:
        """Run the task, assert that it succeeds, and return its duration in seconds."""
        start_time = time.monotonic()
        _, status = os.waitpid(self.start(worker_count, uses_exec), 0)
        assert status == 0, self.log_path.read_text()
        return time.monotonic() - start_time

    def run_until_killed(self, config: RunConfig, kills_group: bool, delay_seconds: float) -> bool:
        """Send SIGKILL to a run after `delay_seconds`, and return whether it was still running."""
        send_signal = os.killpg if kills_group else os.kill
        pid = self.start(config.worker_count, config.uses_exec)
        time.sleep(delay_seconds)
        send_signal(pid, signal.SIGKILL)
        _, status = os.waitpid(pid, 0)
        assert status == 0 or os.WIFSIGNALED(status), self.log_path.read_text()
        return status != 0


class SoakHarness:
    """Runs `task` in the current directory, on the `old` and `new` inputs in `input_directory`."""

    def __init__(self, task: str, input_directory: Path) -> None:
        self.pipeline, self.input_directory = PIPELINES[task], input_directory
        self.runner = TaskRunner(task, self.pipeline, input_directory / "run.log")
        self.durations: dict[RunConfig, float] = {}

        self._reset_directory(has_stale_output=False)
        self.durations[RunConfig(has_stale_output=False)] = self.runner.run_to_completion()
        self.expected = self.pipeline.read_snapshot()
        self._reset_directory(has_stale_output=True)
        self.stale = self.pipeline.read_snapshot()
        assert self.stale != self.expected, "the old and the new input give the same output"

    def run_trial(self, index: int, generator: random.Random) -> str:
        """Kill a run, verify it and the rerun, and return the state that the kill left."""
        config = RunConfig(bool(index & 1), 2 if index & 2 else 1, index % 20 in (9, 18))
        if config not in self.durations:
            self._reset_directory(config.has_stale_output)
            self.durations[config] = self.runner.run_to_completion(
                config.worker_count, config.uses_exec
            )
        self._reset_directory(config.has_stale_output)
        delay_seconds = generator.uniform(0, self.durations[config])
        was_killed = self.runner.run_until_killed(config, not index & 4, delay_seconds)

        actual = self.pipeline.read_snapshot()
        previous = self.stale if config.has_stale_output else {}
        for name in actual | previous:
            valid_states = (previous.get(name), self.expected.get(name))
            assert actual.get(name) in valid_states, f"{name} is partial after a kill of {config}"
        self.runner.run_to_completion()
        assert self.pipeline.read_snapshot() == self.expected, "the rerun gave unexpected rows"
        _assert_no_temporary_files()
        if not was_killed:
            return NOT_KILLED
        return "new" if actual == self.expected else "old" if actual == previous else "mixed"

    def _reset_directory(self, has_stale_output: bool) -> None:
        _empty_current_directory()
        if has_stale_output:
            shutil.copytree(self.input_directory / "old", "in")
            self.runner.run_to_completion()
        shutil.copytree(self.input_directory / "new", "in", dirs_exist_ok=True)


class IncrementalHarness:
    """Runs the pipeline `name` on the directory `in`, which changes before each run."""

    def __init__(self, name: str, log_directory: Path) -> None:
        pipeline, self.line_count = INCREMENTAL_PIPELINES[name]
        task, log_path = name.removeprefix("Incremental"), log_directory / "run.log"
        self.runner, self.cold_runner = (
            TaskRunner(task, Pipeline([*pipeline.options, "--dest", dest]), log_path)
            for dest in ("out", "cold/out")
        )
        self.is_ordered = task == "FilterLog"

    def run_trial(self, index: int, generator: random.Random) -> str:
        """Change the source, kill a run, and compare the output and the rerun with a cold run."""
        if index % TRIALS_PER_SOURCE == 0:
            _empty_current_directory()
            self.source = ChangingSource(Path("in"), generator.getrandbits(32), self.line_count)
            Path("fixed.log").write_bytes(format_log_lines(generator, self.line_count))
            self.duration = self.runner.run_to_completion()
        previous, operations = self._read_output("out"), [self.source.change()]
        config = RunConfig(has_stale_output=True, worker_count=2 if index & 2 else 1)
        delay_seconds = generator.uniform(0, self.duration)
        was_killed = self.runner.run_until_killed(config, not index & 4, delay_seconds)
        actual, expected = self._read_output("out"), self._run_cold()
        assert actual in (previous, expected), f"trial {index}: partial output after {operations}"
        state = "old" if actual == previous else "new"

        if index & 1:  # The rerun then finds whatever the kill left for an input that is gone.
            operations.append(self.source.change())
            expected = self._run_cold()
        duration = self.runner.run_to_completion()
        self.duration = duration if state == "old" else self.duration
        assert self._read_output("out") == expected, f"trial {index}: wrong after {operations}"
        _assert_no_temporary_files()
        outputs = ["out", *Path().glob("out.steps/[!.]*")]
        is_reused = any(read_counters(output).get("reused_input_bytes") for output in outputs)
        return f"{state}, {'reused' if is_reused else 'not reused'}" if was_killed else NOT_KILLED

    def _run_cold(self) -> Snapshot:
        shutil.rmtree("cold", ignore_errors=True)
        self.cold_runner.run_to_completion()
        return self._read_output("cold/out")

    def _read_output(self, dest: str) -> Snapshot:
        lines, rejected = read_output_text(dest).splitlines(), Path(dest, "_rejected.tsv")
        return {
            "rows": lines if self.is_ordered else sorted(lines),
            "counters": {name: read_counters(dest).get(name) for name in COMPARED_COUNTERS},
            "rejected": rejected.read_text() if rejected.exists() else None,
        }


def _empty_current_directory() -> None:
    for path in Path().iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _assert_no_temporary_files() -> None:
    paths = [
        path for path in Path().rglob("*nightmill*") if not path.match(".*.nightmill-segments")
    ]
    assert not paths, f"the rerun left {paths}"


def write_inputs(directory: Path) -> None:
    """Write the inputs `old` and `new`. Each file of `old` is a prefix of its `new` version."""
    for name, day_count in (("old", 1), ("new", 2)):
        input_directory = directory / name
        input_directory.mkdir()
        write_samples(input_directory, day_count)
        with closing(sqlite3.connect(input_directory / "orders.db", autocommit=True)) as connection:
            values = json.dumps([*range(day_count * 500)])
            connection.execute("CREATE TABLE orders AS SELECT value FROM json_each(?)", [values])
        (input_directory / "events").mkdir()
        # Late events change one day, and so only the first of the two rollups.
        for day, event_count in ((1, day_count * 100), (2, 100), (3, 100)):
            events = (
                {"user": f"user-{index % 30}", "kind": "purchase", "amount": day * index}
                for index in range(event_count)
            )
            lines = "".join(f"{json.dumps(event)}\n" for event in events)
            (input_directory / f"events/2026-10-{day:02}.jsonl").write_text(lines)


def preload_modules() -> None:
    """Import the modules that runs import lazily, so that forked runs inherit them."""
    for module in pkgutil.walk_packages(tasks.__path__, "tasks."):
        if not module.name.startswith(("tasks.engines.clusters.", "tasks.database.postgres")):
            importlib.import_module(module.name)
    # Importing Polars and NumPy starts threads, but they stay idle: this process runs no query.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    gc.freeze()  # A collection in a forked run would copy the pages of all these objects.


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    names = [*PIPELINES, *INCREMENTAL_PIPELINES]
    parser.add_argument("tasks", nargs="*", choices=names, help="default: all")
    parser.add_argument("--kills", type=int, default=200, help="per pipeline (default: 200)")
    parser.add_argument("--seed", type=int, default=0, help="seeds the delay before each kill")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.environ["XDG_STATE_HOME"] = f"{directory}/state"
        os.environ["PYTHONPATH"] = str(PROJECT_DIRECTORY)
        sys.path.append(str(PROJECT_DIRECTORY))
        preload_modules()
        write_inputs(Path(directory))
        os.mkdir(f"{directory}/work")
        with chdir(f"{directory}/work"):
            for task in options.tasks or names:
                harness_class = SoakHarness if task in PIPELINES else IncrementalHarness
                harness = harness_class(task, Path(directory))
                generator = random.Random(f"{options.seed} {task}")
                states = (harness.run_trial(index, generator) for index in itertools.count())
                killed_states = (state for state in states if state != NOT_KILLED)
                state_counts = Counter(itertools.islice(killed_states, options.kills))
                print(f"{task}: {options.kills} kills, outputs {dict(state_counts)}", flush=True)


if __name__ == "__main__":
    main()
