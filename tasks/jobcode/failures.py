"""Error messages for a failed job, and their transport between processes.

A job's exception is shown with the job's own frames only. A `NightmillError` is already a message
for the user, and is not wrapped. Between processes, either is encoded as one line of text, which
can be found again in a log file, a Java stack trace or a Spark error.
"""

import base64
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tasks.errors import JobError, NightmillError

_FRAMEWORK_FILE = re.compile(
    r"/tasks/(engines/|testing/|jobs/frame/|jobcode/)|/mrjob/\w+\.py"
    r"|/(contextlib|importlib/__init__)\.py|^<frozen "
)
_ENCODED_ERROR = re.compile(r"nightmill-failure:(JobError|NightmillError):([\w=-]+)")


@contextmanager
def wrap_job_errors(context: str | Callable[[], str]) -> Iterator[None]:
    """Turn an exception of a job's code into a `JobError` whose message starts with `context`.

    If `context` is a function, it is called at the time of the failure.
    """
    try:
        yield
    except NightmillError:
        raise
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [
            frame for frame in report.stack if not _FRAMEWORK_FILE.search(frame.filename)
        ]
        if isinstance(error, OSError) and not report.stack:
            raise  # Not raised by the job's code, as when the disk is full.
        context = context if isinstance(context, str) else context()
        raise JobError(f"{context} failed:\n{''.join(report.format()).rstrip()}") from None


def format_task_name(job: str, kind: str, step: int, path: str | None) -> str:
    """Return the name of a task for messages. `step` counts from 0.

    >>> format_task_name("Count", "mapper", 0, "file:///logs/a.txt")
    'The mapper of Count (step 1, reading /logs/a.txt)'
    """
    reading = f", reading {path.removeprefix('file://')}" if path and step == 0 else ""
    return f"The {kind} of {job} (step {step + 1}{reading})"


def encode_error(error: NightmillError) -> str:
    """Return `error` as one word of ASCII, for `decode_error`."""
    kind = "JobError" if isinstance(error, JobError) else "NightmillError"
    message = base64.urlsafe_b64encode(str(error).encode(errors="backslashreplace"))
    return f"nightmill-failure:{kind}:{message.decode()}"


def decode_error(log: str) -> NightmillError | None:
    """Return the first error that `encode_error` has encoded anywhere in `log`.

    >>> decode_error(f"Caused by: {encode_error(JobError('No rows'))} at Task.java")
    JobError('No rows')
    """
    if not (found := _ENCODED_ERROR.search(log)):
        return None
    kind = JobError if found[1] == "JobError" else NightmillError
    return kind(base64.urlsafe_b64decode(found[2]).decode())
