"""Shows on the index page that a run failed, whichever of Nightly's tasks it was."""

from contextlib import suppress

import luigi

from tasks.core.task import NightmillTask
from tasks.errors import NightmillError
from tasks.filesystems.locks import LockTimeoutError
from tasks.nightly.history import History
from tasks.nightly.index import ReportIndex
from tasks.runtime.messages import describe_error


class NightlyTask(NightmillTask):
    """Base of Nightly's tasks. A subclass provides `root`, the destination."""

    root: str


def record_failure(task: NightlyTask, error: BaseException) -> None:
    # After a lock timeout, the index is left to the run that holds the lock.
    if History(task.root).exists() and not isinstance(error, LockTimeoutError):
        message = describe_error(error) or f"{task.title} raised {type(error).__name__}."
        with suppress(NightmillError, OSError):  # The run reports the original error.
            if (index := ReportIndex(task.root)).read_state().error != message:
                index.write(message)


for event in (luigi.Event.FAILURE, luigi.Event.BROKEN_TASK):
    NightlyTask.event_handler(event)(record_failure)
