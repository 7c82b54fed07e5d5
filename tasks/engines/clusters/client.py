"""Running `hadoop jar` or `spark-submit`, such that the job does not outlive an interrupted run.

A Spark job ends with its driver. A YARN application continues without its client, so it is
killed by its id, which the client logs before it submits anything.
"""

import logging
import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from tasks.engines.interface import ProgressListener

log = logging.getLogger("luigi-interface")

STOP_TIMEOUT_SECONDS = 10
YARN_TIMEOUT_SECONDS = 60
_APPLICATION = re.compile(r"(?:tokens for job: job|Submit\w+ application application)(_\d+_\d+)")
_TRACKING_URL = re.compile(r"(?:url to track the job|tracking URL): (http\S+)")
_PROGRESS = re.compile(r" map (\d+)% reduce (\d+)%")


class ClusterClient:
    """Runs client commands, keeps the last one's output, and reports progress to `listener`."""

    def __init__(self, yarn: str, listener: ProgressListener, step_count: int) -> None:
        self.lines: list[str] = []
        self.applications: list[str] = []
        self._yarn, self._listener, self._step_count = yarn, listener, step_count

    def run(self, command: Sequence[str], env: Mapping[str, str], step: int, reduces: bool) -> int:
        """Run `command` for `step`, which `reduces` or is map-only, and return its exit status."""
        self.lines, self.applications = [], []
        with subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                for line in process.stdout or ():
                    self._record_line(line)
                    if found := _TRACKING_URL.search(line):
                        self._listener.tracking_url(found[1])
                    elif found := _PROGRESS.search(line):
                        done = (int(found[1]) + int(found[2])) / 2 if reduces else int(found[1])
                        self._listener.progress((step + done / 100) / self._step_count)
                return process.wait()
            except BaseException:
                self._stop_job(process)
                raise

    def run_yarn(self, *arguments: str) -> str | None:
        """Return the output of `yarn` with `arguments`, or None if it fails."""
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.run(
                [self._yarn, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
                timeout=YARN_TIMEOUT_SECONDS,
                start_new_session=True,
            ).stdout.decode(errors="replace")
        return None

    def _record_line(self, line: str) -> None:
        self.lines.append(line)
        log.debug("%s", line.rstrip())
        found = _APPLICATION.search(line)
        if found and f"application{found[1]}" not in self.applications:
            self.applications.append(f"application{found[1]}")

    def _stop_job(self, process: subprocess.Popen[str]) -> None:
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal_number)
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_TIMEOUT_SECONDS)
        for line in process.stdout or ():
            self._record_line(line)
        if self.applications and self.run_yarn("application", "-kill", *self.applications) is None:
            log.warning(
                "The job may still be running. Stop it with: yarn application -kill %s",
                " ".join(self.applications),
            )
