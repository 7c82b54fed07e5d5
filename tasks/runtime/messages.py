"""User errors as one message, where Luigi would log a traceback."""

import errno
import logging
import re
import sys
import traceback
from collections.abc import Callable
from types import TracebackType

from luigi.parameter import ParameterException
from luigi.rpc import RPCError
from luigi.task_register import TaskClassNotFoundException

from tasks.errors import NightmillError
from tasks.filesystems.urls import redact_secrets
from tasks.runtime.signals import TaskProcessExit
from tasks.runtime.terminal import escape_unprintable

HINTS = {
    errno.ENOSPC: "Free some space, or choose another --dest or --scratch.",
    errno.EDQUOT: "Free some space, or choose another --dest or --scratch.",
    errno.EROFS: "Choose a --dest whose parent directory you can write to.",
    errno.EACCES: "Check that you may read the source and write to the parent directory of --dest.",
}

last_error_message: str | None = None  # The last user error that was logged or printed.


def sanitize_message(text: str) -> str:
    r"""Return `text` without URL secrets, and with control characters other than LF escaped.

    >>> sanitize_message("a\x1b[2J\nb")
    'a\\x1b[2J\nb'
    """
    return "\n".join(map(escape_unprintable, redact_secrets(text).split("\n")))


def describe_error(error: BaseException | None) -> str | None:
    """Return the message for a user error, or None for a bug, which needs its traceback."""
    match error:
        case NightmillError() | TaskClassNotFoundException():
            message = str(error)
        case KeyboardInterrupt():
            message = "Interrupted. Finished outputs are kept: run again to continue."
        case TaskProcessExit():
            message = "A worker process was stopped."
        case ParameterException():
            # Luigi's text repeats every argument, and one of them may hold a password.
            message = str(error).rpartition("]: ")[2]
            if missing := re.fullmatch(r"(\S+?)\[.*requires the '(\w+)' parameter.*", str(error)):
                message = f"{missing[1]} needs --{missing[2].replace('_', '-')}."
        case ValueError(__cause__=NightmillError() as cause):
            message = f"{cause} See luigi.cfg."
        case RuntimeError() if str(error).startswith("Unfulfilled dependenc"):
            message = f"{error}. It changed after it was built, perhaps by another run. Run again."
        case RPCError():
            url = re.search(r"'(.*)'", str(error))
            message = (
                f"No Luigi scheduler answers{f' at {url[1]}' if url else ''}. Start one with "
                "`nightmill scheduler`, or add --local-scheduler to do without."
            )
        case _:
            return None
    return sanitize_message(message)


def format_error(error: BaseException) -> str:
    """Return the message of a user error, or the traceback of any other."""
    return describe_error(error) or sanitize_message("".join(traceback.format_exception(error)))


def describe_os_error(error: OSError, output_location: str) -> str:
    """Return the message for an `error` that occurred while writing `output_location`."""
    number_in_text = re.search(r"os error (\d+)", str(error))  # Polars sets no errno.
    hint = HINTS.get(error.errno or int(number_in_text[1] if number_in_text else 0), "")
    return f"Cannot finish {output_location}: {error}. {hint}".strip()


def simplify_log_record(record: logging.LogRecord) -> bool:
    """A filter for Luigi's logger that replaces a user error's traceback with its message."""
    global last_error_message
    if record.levelno < logging.WARNING:
        return True
    error = record.exc_info[1] if record.exc_info else sys.exception()
    if str(record.msg).startswith("Failed connecting to remote scheduler") or (
        isinstance(error, RPCError) and not str(record.msg).startswith("Uncaught")
    ):
        return False  # Luigi logs each attempt, and the last one three times.
    if message := describe_error(error):
        record.levelno, record.levelname = logging.ERROR, "ERROR"
        last_error_message = message
    else:
        details = f"\n{format_error(error)}" if error and record.exc_info else ""
        message = sanitize_message(record.getMessage()) + details.rstrip()
    record.msg, record.args, record.exc_info = message, (), None
    return True


def report_argument_error(exit_with_error: Callable[[str], object], message: str) -> None:
    """Replaces `ArgumentParser.error`, to remove secrets from `message` and to remember it."""
    global last_error_message
    last_error_message = sanitize_message(message)
    exit_with_error(last_error_message)


def print_uncaught_error(
    default_hook: Callable[..., object],
    error_type: type[BaseException],
    error: BaseException,
    trace: TracebackType | None,
) -> None:
    """A `sys.excepthook` that prints a user error's message, and passes on any other error."""
    global last_error_message
    last_error_message = format_error(error)
    if describe_error(error):
        print(last_error_message, file=sys.stderr)
    else:
        default_hook(error_type, error, trace)
