"""A background process that outlives the command that starts it, found again by a pid file."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tests.cluster import layout
from tests.cluster.tools import get_environment


@dataclass(frozen=True)
class Daemon:
    name: str
    command: list[str]
    directory: Path
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def log(self) -> Path:
        return self.directory / f"{self.name}.log"

    @property
    def pid_file(self) -> Path:
        return layout.PIDS / self.name

    def get_pid(self) -> int | None:
        """Return the daemon's process id, unless it has ended or the id has been reused."""
        if not self.pid_file.exists():
            return None
        pid, started = self.pid_file.read_text().split()
        return int(pid) if _get_start_time(int(pid)) == started else None

    def start(self) -> None:
        layout.PIDS.mkdir(exist_ok=True)
        with self.log.open("wb") as log:
            process = subprocess.Popen(
                self.command,
                cwd=self.directory,
                env=os.environ | get_environment() | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid_file.write_text(f"{process.pid} {_get_start_time(process.pid)}")

    def stop(self) -> None:
        """Kill the daemon and all that it started. Its data is of no further use."""
        if pid := self.get_pid():
            for member in _list_process_tree(pid):
                with suppress(ProcessLookupError):
                    os.kill(member, signal.SIGKILL)
            while self.get_pid():
                time.sleep(0.05)
        self.pid_file.unlink(missing_ok=True)


def _get_start_time(pid: int) -> str | None:
    """Return a live process's start time, which distinguishes it from a later one with its id."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except FileNotFoundError, ProcessLookupError:
        return None
    state, started = fields[0], fields[19]
    return None if state == "Z" else started


def _list_process_tree(pid: int) -> list[int]:
    """Return a process and its descendants. YARN's containers have process groups of their own."""
    table = subprocess.check_output(["ps", "-e", "-o", "pid=,ppid="], text=True)
    parents = dict(map(int, line.split()) for line in table.splitlines())
    tree = [pid]
    for member in tree:
        tree.extend(child for child, parent in parents.items() if parent == member)
    return tree
