"""Measures the wall time, CPU time and peak memory of a command's process tree."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from threading import Event

import psutil

from benchmarks.paths import PROJECT_DIRECTORY, ROOT

type Argument = str | os.PathLike[str]
type Command = Sequence[Argument]

SAMPLE_INTERVAL_SECONDS = 0.02
SAMPLES_PER_TREE_REFRESH = 5


class CommandError(Exception):
    """A command exited with a non-zero status."""


@dataclass(frozen=True, order=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def measure_command(command: Command, directory: Path, checkout: Path | None = None) -> Measurement:
    """Run `command` in `directory`, which also receives its log, temporary files and run history.

    Args:
        checkout: The checkout whose code and `.venv` to use, in place of this process's.

    Raises:
        CommandError: The exit status is not 0.
    """
    arguments = [os.fspath(argument) for argument in command]
    log_path, exited = directory / "command.log", Event()
    environment = _build_environment(directory, checkout)
    with log_path.open("wb") as log_file, ThreadPoolExecutor(1) as pool:
        start_cpu_seconds, start_time = _get_children_cpu_seconds(), time.perf_counter()
        with subprocess.Popen(
            arguments,
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
        ) as process:
            sampling = pool.submit(_sample_process_tree, psutil.Process(process.pid), exited)
            try:
                status = process.wait()
                seconds = time.perf_counter() - start_time
            finally:
                exited.set()
    if status:
        log_tail = log_path.read_text(errors="replace")[-2000:]
        raise CommandError(f"{' '.join(arguments)} exited with status {status}:\n{log_tail}")
    peak_bytes, sampled_cpu_seconds = sampling.result()
    # getrusage is exact, but omits processes that no parent waits for, such as Spark's JVM.
    cpu_seconds = max(_get_children_cpu_seconds() - start_cpu_seconds, sampled_cpu_seconds)
    return Measurement(seconds, cpu_seconds, peak_bytes)


def _build_environment(directory: Path, checkout: Path | None) -> dict[str, str]:
    (directory / "tmp").mkdir(exist_ok=True)
    bin_directory = checkout / ".venv/bin" if checkout else Path(sys.executable).parent
    environment = os.environ | {
        "PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": f"{checkout or ROOT}{os.pathsep}{PROJECT_DIRECTORY}",
        "TMPDIR": str(directory / "tmp"),
        "XDG_STATE_HOME": str(directory / "state"),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installation has cached bytecode.
    environment.pop("_RJEM_MALLOC_CONF", None)  # Set by this process's import of Polars.
    return environment


def _get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _sample_process_tree(root: psutil.Process, exited: Event) -> tuple[int, float]:
    """Return (peak sum of RSS, CPU seconds) of `root` and its descendants, once `exited` is set.

    Shared pages count once per process.
    """
    peak_bytes, processes = 0, [root]
    cpu_seconds_by_pid: dict[int, float] = {}
    for sample_number in count(1):
        if exited.wait(SAMPLE_INTERVAL_SECONDS):
            break
        if sample_number % SAMPLES_PER_TREE_REFRESH == 0:
            with suppress(psutil.Error):
                processes = [root, *root.children(recursive=True)]
        resident_bytes = 0
        for process in processes:
            with suppress(psutil.Error):  # The process may have exited since the last refresh.
                resident_bytes += process.memory_info().rss
                cpu_seconds_by_pid[process.pid] = sum(process.cpu_times()[:2])
        peak_bytes = max(peak_bytes, resident_bytes)
    return peak_bytes, sum(cpu_seconds_by_pid.values())
