"""A running task's progress, shown in luigid and, after a second, in a terminal."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any, Self, override

import luigi
from luigi.rpc import RPCError
lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import Progress as ProgressBar

from tasks.engines.interface import ProgressListener

UPDATE_INTERVAL_SECONDS = 1.0


@contextmanager
def report_attempt(task: luigi.Task) -> Iterator[None]:
    """Clear what luigid shows of the previous attempt of `task`, and report 100% on success."""
    _report(task.set_status_message, None)
    _report(task.set_progress_percentage, None)
    yield
    _report(task.set_progress_percentage, 100)


class Progress(ProgressListener):
    """Context manager that reports one job's progress and elapsed time once a second.

    Reports come from a timer thread, because an engine calls `progress` only between blocks of
    input, and a small file is a single block.
    """

    def __init__(self, task: luigi.Task, title: str) -> None:
        self._task, self._title = task, title
        self._fraction = 0.0
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._report_until_finished, daemon=True)

    @override
    def progress(self, fraction: float) -> None:
        self._fraction = fraction

    @override
    def tracking_url(self, url: str) -> None:
        _report(self._task.set_tracking_url, url)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._finished.set()
        self._thread.join()

    def _report_until_finished(self) -> None:
        started = time.monotonic()
        bar = None
        with ExitStack() as stack:
            while not self._finished.wait(UPDATE_INTERVAL_SECONDS):
                elapsed = timedelta(seconds=round(time.monotonic() - started))
                _report(self._task.set_status_message, f"Running for {elapsed}")
                # luigid hides a percentage of 0.
                _report(self._task.set_progress_percentage, max(1, round(100 * self._fraction)))
                if sys.stderr.isatty():
                    bar = bar or stack.enter_context(self._create_bar())
                    bar.update(bar.task_ids[0], completed=self._fraction)
        if time.monotonic() - started >= UPDATE_INTERVAL_SECONDS:
            _report(self._task.set_status_message, None)

    def _create_bar(self) -> ProgressBar:
        bar = ProgressBar(
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=2,
        )
        bar.add_task(escape(self._title), total=1)
        return bar


def _report(setter: Callable[[Any], None] | None, value: object) -> None:
    """Call a setter that Luigi gives a running task. An unreachable luigid does not fail a job."""
    if setter:
        with suppress(RPCError):
            setter(value)
