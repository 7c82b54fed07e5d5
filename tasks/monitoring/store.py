"""The SQLite database that holds the run history."""

import fcntl
import json
import sqlite3
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from luigi.configuration import get_config

from tasks.errors import NightmillError
from tasks.monitoring.locations import get_live_file_path, get_state_directory
from tasks.monitoring.model import PartitionResult, RunEntry, Status, TaskEntry, get_final_status

FORMAT_VERSION = 1
DATABASE_NAME = "runs.sqlite3"
DAY_SECONDS = 24 * 3600
HEARTBEAT_TIMEOUT_SECONDS = 30
KILLED_CAUSE = "The process ended without a result: SIGKILL, out of memory, or a power cut."

_CHANGING_COLUMNS = (
    "updated",
    "status",
    "cause",
    "task_count",
    "built_count",
    "input_records",
    "output_records",
)


@dataclass(frozen=True)
class Retention:
    """The limits on the history's size: `[history]` in Luigi's configuration."""

    days: int = 90
    max_runs: int = 20_000

    @classmethod
    def from_config(cls) -> Self:
        config = get_config()
        try:
            retention = cls(
                config.getint("history", "retention_days", cls.days),
                config.getint("history", "max_runs", cls.max_runs),
            )
            if min(retention.days, retention.max_runs) < 0:
                raise ValueError
        except ValueError:
            raise NightmillError(
                "[history] retention_days and max_runs must be integers, 0 or more."
            ) from None
        return retention

    @property
    def keeps_runs(self) -> bool:
        return bool(self.days and self.max_runs)


@dataclass(frozen=True)
class RunFilter:
    """Conditions on runs. An empty one matches every run."""

    statuses: Sequence[str] = ()
    since: float | None = None
    before: float | None = None
    pipeline_id: str | None = None
    text: str = ""  # A substring of the task, target, user or cause.


class RunStore:
    """A connection to the history in `directory`, by default the user's. Creates it if absent.

    Args:
        timeout: Seconds to wait for another process's write.

    Raises:
        NightmillError: The database is unreadable, or of a newer format.
    """

    def __init__(self, directory: Path | None = None, timeout: float = 5.0) -> None:
        self.directory = directory or get_state_directory()
        self.path = self.directory / DATABASE_NAME
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():  # Closing a descriptor would drop other connections' locks.
            self.path.touch(mode=0o600)  # SQLite gives its journal the same mode.
        try:
            self._connection = sqlite3.connect(self.path, timeout=timeout, check_same_thread=False)
            self._connection.row_factory = sqlite3.Row
            self._initialize()
        except sqlite3.DatabaseError as error:
            raise self._convert_error(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, trace: object) -> None:
        self.close()
        if isinstance(error, sqlite3.DatabaseError):
            raise self._convert_error(error) from error

    def close(self) -> None:
        self._connection.close()

    def defer_checkpoint(self) -> None:
        """Leave the write-ahead log in place on `close`, which saves a run four fsync calls."""
        self._connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)

    def hide_private_runs(self) -> None:
        """Limit this connection to reading the runs that used a scheduler."""
        self._connection.execute(
            "CREATE TEMP VIEW runs AS SELECT * FROM main.runs WHERE uses_scheduler"
        )

    def save(self, run: RunEntry, tasks: Iterable[TaskEntry], is_received: bool = False) -> bool:
        """Insert or update `run` and the given `tasks` of it in one transaction.

        Returns False, and writes nothing, if `is_received` and the run records itself here.
        """
        values = run.to_json() | {"is_received": is_received}
        with self._connection as connection:
            row = connection.execute(
                f"""INSERT INTO runs ({", ".join(values)}) VALUES (:{", :".join(values)})
                ON CONFLICT (id) DO UPDATE SET {", ".join(f"{n} = :{n}" for n in _CHANGING_COLUMNS)}
                WHERE is_received >= :is_received RETURNING number""",
                values,
            ).fetchone()
            for task in tasks if row else ():
                connection.execute(
                    "REPLACE INTO tasks VALUES (?, ?, ?)",
                    (row[0], task.index, json.dumps(task.to_json())),
                )
                if task.date and run.pipeline_id:
                    key = (run.pipeline_id, task.family, task.date, task.output or "")
                    connection.execute(
                        "REPLACE INTO partitions VALUES (?, ?, ?, ?, ?, ?)",
                        (*key, task.status, row[0]),
                    )
        return row is not None

    def prune(self, retention: Retention, new_run_count: int = 0) -> None:
        """Delete the finished runs outside `retention`, allowing for `new_run_count` more."""
        with self._connection as connection:
            connection.execute(
                """DELETE FROM runs WHERE status != 'running'
                AND (started < ? OR number <= (SELECT max(number) FROM runs) - ?)""",
                (time.time() - retention.days * DAY_SECONDS, retention.max_runs - new_run_count),
            )

    def mark_killed_runs(self) -> None:
        """Mark as killed each running run whose lock is free or, if received, has no heartbeat."""
        running = self._connection.execute(
            "SELECT id, updated, is_received FROM runs WHERE status = 'running'"
        )
        for run_id, updated, is_received in running.fetchall():
            if is_received:
                if time.time() - updated < HEARTBEAT_TIMEOUT_SECONDS:
                    continue
            elif not _remove_if_unlocked(get_live_file_path(self.directory, run_id)):
                continue
            with self._connection as connection:
                connection.execute(
                    "UPDATE runs SET status = ?, cause = ? WHERE id = ? AND status = 'running'",
                    (Status.KILLED, KILLED_CAUSE, run_id),
                )

    def list_runs(self, run_filter: RunFilter, limit: int | None = None) -> list[RunEntry]:
        """Return up to `limit` of the runs that match `run_filter`, newest first."""
        conditions = {
            "status IN (SELECT value FROM json_each(?))": (
                run_filter.statuses and json.dumps(run_filter.statuses)
            ),
            "started >= ?": run_filter.since,
            "started < ?": run_filter.before,
            "pipeline_id = ?": run_filter.pipeline_id,
            """instr(lower(task || ' ' || pipeline_name || ' ' || target || ' ' || user || ' '
                || coalesce(cause, '')), lower(?))""": run_filter.text,
        }
        active = {condition: value for condition, value in conditions.items() if value}
        rows = self._connection.execute(
            f"SELECT * FROM runs WHERE {' AND '.join(active) or 1} ORDER BY started DESC LIMIT ?",
            (*active.values(), -1 if limit is None else limit),
        )
        return [RunEntry.from_json(row) for row in rows]

    def get_run(self, id_prefix: str) -> RunEntry:
        """Return the only run whose ID starts with `id_prefix`, or raise NightmillError."""
        rows = self._connection.execute(
            "SELECT * FROM runs WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2", (id_prefix,)
        ).fetchall()
        if len(rows) != 1:
            count = "More than one run has" if rows else "No run has"
            raise NightmillError(f"{count} an ID that starts with {id_prefix!r}.")
        return RunEntry.from_json(rows[0])

    def list_tasks(self, run: RunEntry) -> list[TaskEntry]:
        """Return the tasks of `run` in the order of their indexes."""
        rows = self._connection.execute(
            """SELECT entry FROM tasks WHERE run = (SELECT number FROM runs WHERE id = ?)
            ORDER BY task_index""",
            (run.id,),
        )
        tasks = [TaskEntry.from_json(json.loads(entry)) for (entry,) in rows]
        if run.status != Status.RUNNING:
            for task in tasks:
                task.close(run.status, run.ended)
        return tasks

    def list_pipeline_ids(self, limit: int) -> list[str]:
        """Return up to `limit` pipelines: those with several runs first, then the most recent."""
        rows = self._connection.execute(
            """SELECT pipeline_id FROM runs WHERE pipeline_id NOT NULL GROUP BY pipeline_id
            ORDER BY count(*) > 3 DESC, max(started) DESC LIMIT ?""",
            (limit,),
        )
        return [pipeline_id for (pipeline_id,) in rows]

    def list_partitions(self, pipeline_id: str) -> list[PartitionResult]:
        """Return the latest results of a pipeline's dated tasks, from the oldest run to the newest.

        Includes the results of other pipelines for the same outputs, such as a backfill's. A task
        that a failed run left unfinished counts as failed.
        """
        rows = self._connection.execute(
            """SELECT family, p.date, p.status, runs.status, id FROM partitions AS p
            JOIN runs ON number = run
            WHERE p.pipeline_id = ?1 OR (output, family) IN
                (SELECT output, family FROM partitions WHERE pipeline_id = ?1 AND output != '')
            ORDER BY started""",
            (pipeline_id,),
        )
        results = []
        for family, date, stored_status, run_status, run_id in rows:
            status = get_final_status(Status(stored_status), run_status)
            if run_status == Status.FAILED and status in (Status.NOT_RUN, Status.SUSPENDED):
                status = Status.FAILED
            results.append(PartitionResult(family, date, status, run_id))
        return results

    def _convert_error(self, error: sqlite3.DatabaseError) -> NightmillError:
        is_corrupt = type(error) is sqlite3.DatabaseError
        hint = " Delete it to start a new history." if is_corrupt else ""
        return NightmillError(f"Cannot use {self.path}: {error}.{hint}")

    def _initialize(self) -> None:
        # In WAL mode a commit needs no fsync, so a run can commit every event.
        self._connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise NightmillError(f"A newer Nightmill wrote {self.path}. Upgrade to use it.")
        if version == 0:
            schema = Path(__file__).with_name("schema.sql").read_text()
            # SQLite does not wait for its lock when it changes the journal mode.
            with open(self.path.with_suffix(".lock"), "w") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_EX)
                self._connection.executescript(
                    f"""PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {schema}
                    PRAGMA user_version = {FORMAT_VERSION}; COMMIT"""
                )


def _remove_if_unlocked(path: Path) -> bool:
    """Delete `path` unless a process has locked it, and return whether it is now absent."""
    try:
        with open(path) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            path.unlink()
    except BlockingIOError:
        return False
    except FileNotFoundError:
        pass
    return True
