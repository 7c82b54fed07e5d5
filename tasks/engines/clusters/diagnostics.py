"""Finding the cause of a cluster job's failure, which is in a task's log and not the client's."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tasks.engines.clusters.client import ClusterClient
from tasks.errors import JobError, NightmillError
from tasks.jobcode import failures

MAX_LOG_LINES = 15
LOG_ATTEMPTS = 3  # YARN aggregates an application's logs a few seconds after it ends.
NODE_REQUIREMENTS = (
    "The nodes need Python 3.15, configured by the setting python_bin, and the job's libraries. "
    "To upload those, see `python -m tasks.engines.clusters.pack --help`."
)
_MISSING_ON_NODE = re.compile(
    r"ModuleNotFoundError|SyntaxError|Cannot run program|: not found|Install it: pip"
)
# Stack frames, counters, progress, and the headings of `yarn logs`.
_IGNORED_LINE = re.compile(
    r"\s|$|Traceback|reporter:|log4j:|WARNING: |SLF4J|\+ |\S+ \S+ INFO (?!.*(FAILED|KILLED))"
    r"|Container: |Log\w+( \w+)*:|End of LogType|[=*]+$"
)


def diagnose_failure(
    context: str, client: ClusterClient, log_directories: Iterable[str]
) -> NightmillError:
    """Return the error that a task reported, or else one with the last lines of the logs."""
    client_log = "".join(client.lines)
    task_log = (
        ""
        if failures.decode_error(client_log)
        else next(filter(None, _read_task_logs(client, log_directories)), "")
    )
    if not (error := failures.decode_error(client_log + task_log)):
        lines = [f"{context} failed:", *_get_log_tail(client_log)]
        if task_lines := _get_log_tail(task_log):
            lines += ["Its tasks printed:", *task_lines]
        lines += [f"See: yarn logs -applicationId {name}" for name in client.applications[-1:]]
        error = JobError("\n".join(lines))
    return (
        type(error)(f"{error}\n{NODE_REQUIREMENTS}")
        if _MISSING_ON_NODE.search(str(error))
        else error
    )


def _read_task_logs(client: ClusterClient, directories: Iterable[str]) -> Iterator[str]:
    for application in client.applications[-1:]:
        configured = (os.environ.get(name) for name in ("HADOOP_LOG_DIR", "YARN_LOG_DIR"))
        for directory in filter(None, (*directories, *configured)):
            files = sorted(Path(directory, "userlogs", application).glob("*/stderr"))
            text = "".join(file.read_text(errors="replace") for file in files)
            if failures.decode_error(text):  # Otherwise the task may have run on another machine.
                yield text
        for _ in range(LOG_ATTEMPTS):
            yield (
                client.run_yarn("logs", "-applicationId", application, "-log_files", "stderr") or ""
            )
            time.sleep(2)


def _get_log_tail(log: str) -> list[str]:
    lines = dict.fromkeys(line[:500] for line in log.splitlines() if not _IGNORED_LINE.match(line))
    return list(lines)[-MAX_LOG_LINES:]
