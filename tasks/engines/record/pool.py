"""A process pool that never forks, never imports the main script, and dies with its parent.

A forked child hangs once Polars has run, so workers are spawned.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from types import ModuleType

from mrjob.util import save_current_environment, save_sys_path

from tasks.errors import JobError
from tasks.jobcode.observer import NIGHTMILL_ROOT


class WorkerPool:
    """Up to `worker_count` processes, which start on demand and run until `close`."""

    def __init__(self, worker_count: int) -> None:
        sys_path = [os.path.abspath(entry) for entry in sys.path]
        environment = dict(os.environ)
        with _isolate_spawning():
            self._executor = ProcessPoolExecutor(
                worker_count,
                multiprocessing.get_context("spawn"),
                _initialize_worker,
                (sys_path, environment),
            )

    def run_tasks[T](self, tasks: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Yield each task's index and result as it finishes. Raises the first failure at once."""
        try:
            with _isolate_spawning():
                futures = {self._executor.submit(task): index for index, task in enumerate(tasks)}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BrokenProcessPool as error:
            cause = str(error.__cause__ or error).strip("\n'.")
            raise JobError(
                f"A worker process ended while it ran the job: {cause}. "
                "Exit code -9 usually means that the machine ran out of memory."
            ) from None

    def close(self) -> None:
        """Kill the workers, whether or not they are running a task."""
        workers = list(self._executor._processes.values())
        self._executor.kill_workers()
        for worker in workers:
            worker.join()


@contextmanager
def _isolate_spawning() -> Iterator[None]:
    """Hide `__main__`, which a spawned process would import, and a user's `tasks.py`."""
    main_module = sys.modules["__main__"]
    with save_current_environment(), save_sys_path():
        os.environ["PYTHONSAFEPATH"] = "1"
        sys.path.insert(0, str(NIGHTMILL_ROOT))
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main_module


def _initialize_worker(sys_path: list[str], environment: dict[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports Ctrl-C.
    sys.path[:] = sys_path
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(2, 1)  # Luigi's standard output is not for the job's subprocesses.
    gc.set_threshold(100_000)  # A sort buffer holds many tuples and no cycles.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
