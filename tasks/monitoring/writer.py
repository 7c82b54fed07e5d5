"""Keeping the history, and the scheduler's copy, up to date with one run."""

import fcntl
import io
import json
import sqlite3
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO

from tasks.errors import NightmillError
from tasks.monitoring.locations import get_live_file_path
from tasks.monitoring.model import RunEntry, Status, TaskEntry
from tasks.monitoring.sender import RunSender
from tasks.monitoring.store import Retention, RunStore

TICK_SECONDS = 0.5
HEARTBEAT_SECONDS = 5
BUSY_TIMEOUT_SECONDS = 2


class RunWriter:
    """Writes `run` to the user's history, and sends it to `scheduler_url` unless that is None.

    Callers hold `lock` while they change `run` or `tasks`, and then call `save`. A background
    thread applies progress reports, retries failed writes, sends, and keeps the heartbeat.
    """

    def __init__(self, run: RunEntry, retention: Retention, scheduler_url: str | None) -> None:
        self.run = run
        self.tasks: dict[str, TaskEntry] = {}  # By Luigi task ID.
        self.lock = threading.RLock()
        self.error: Exception | None = None  # Of the last write, if it failed.
        self._retention = retention
        self._sender = RunSender(scheduler_url) if scheduler_url else None
        self._unsaved: dict[int, TaskEntry] = {}
        self._unsent: dict[int, TaskEntry] = {}
        self._store: RunStore | None = None
        self._live_file: IO[bytes] = io.BytesIO()
        self._partial_line = b""
        self._resources = ExitStack()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._update_until_closed, daemon=True)

    def start(self) -> None:
        self._write()
        self._thread.start()

    def save(self, changed_tasks: Iterable[TaskEntry]) -> None:
        """Commit the run and `changed_tasks` now, so that they survive a SIGKILL."""
        for task in changed_tasks:
            self._unsaved[task.index] = self._unsent[task.index] = task
        if not self.error:  # A locked database must not delay every event.
            self._write()

    def read_reports(self) -> None:
        """Apply the new lines that `RecordingStatusReporter` has appended to the live file."""
        *lines, self._partial_line = (self._partial_line + self._live_file.read()).split(b"\n")
        for line in lines:
            task_id, field, value = json.loads(line)
            if task := self.tasks.get(task_id):
                setattr(task, field, value)
                self._unsaved[task.index] = self._unsent[task.index] = task

    def close(self, status: Status, cause: str | None) -> None:
        """Record the end of the run, and release its resources."""
        with self._resources:
            self._closed.set()
            with self.lock:
                self.read_reports()
                self.run.status, self.run.cause = status, cause
                self._write()
            self._thread.join()
            self._send()
            if self._sender:
                self._sender.close()

    def _write(self) -> None:
        self.run.updated = time.time()
        try:
            self._store = self._store or self._open_store()
            self._store.save(self.run, self._unsaved.values())
        except (OSError, sqlite3.Error, NightmillError) as error:
            self.error = error
        else:
            self.error = None
            self._unsaved.clear()

    def _open_store(self) -> RunStore:
        with ExitStack() as stack:
            store = stack.enter_context(RunStore(timeout=BUSY_TIMEOUT_SECONDS))
            store.defer_checkpoint()
            store.mark_killed_runs()
            store.prune(self._retention, new_run_count=1)
            path = get_live_file_path(store.directory, self.run.id)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            path.touch(mode=0o600)
            live_file = stack.enter_context(open(path, "rb"))
            stack.callback(path.unlink, missing_ok=True)
            fcntl.flock(live_file, fcntl.LOCK_EX)  # The kernel releases it if the process dies.
            self._live_file = live_file
            self._resources.push(stack.pop_all())
        return store

    def _send(self) -> None:
        if not self._sender or self._sender.is_declined:
            return
        with self.lock:
            tasks, self._unsent = self._unsent, {}
            message = self._sender.encode(self.run, tasks.values())
        if not self._sender.send(message):
            with self.lock:
                self._unsent |= tasks

    def _update_until_closed(self) -> None:
        self._send()
        last_heartbeat = time.monotonic()
        while not self._closed.wait(TICK_SECONDS):
            if is_due := time.monotonic() - last_heartbeat >= HEARTBEAT_SECONDS:
                last_heartbeat = time.monotonic()
            with self.lock:
                self.read_reports()
                if is_due or (self._unsaved and not self.error):
                    self._write()
            if is_due or self._unsent:
                self._send()
