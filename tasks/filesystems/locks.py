"""Local locks that are released when their process dies, and self-cleaning scratch directories."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy import filelock

from tasks.errors import NightmillError

# Long enough for the workers of a run that was just killed to exit.
LOCK_TIMEOUT_SECONDS = 3


class LockTimeoutError(NightmillError):
    """Another process holds the lock."""


@contextmanager
def lock(path: Path, resource: str, timeout: float | None = None) -> Iterator[None]:
    """Hold an exclusive lock on the file `path`, which exists only while it is held.

    Args:
        path: The lock file.
        resource: What the lock protects, for the error message.
        timeout: How many seconds to wait. Default: `LOCK_TIMEOUT_SECONDS`.

    Raises:
        LockTimeoutError: Another process held the lock for all of `timeout`.
    """
    timeout = LOCK_TIMEOUT_SECONDS if timeout is None else timeout
    file_lock = filelock.FileLock(path, timeout=timeout)
    try:
        file_lock.acquire()
    except filelock.Timeout:
        raise LockTimeoutError(
            f"Another run has the lock on {resource}: timed out after {timeout:g} s. "
            "Run again when it has finished."
        ) from None
    try:
        yield
    finally:
        # A waiter that locks the unlinked file detects that and retries.
        path.unlink(missing_ok=True)
        file_lock.release()


@contextmanager
def scratch_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty directory of mode 0700 in `parent`, after removing orphaned ones there."""
    remove_orphaned_directories(parent)
    directory = parent / f"{_get_scratch_prefix()}{uuid.uuid4().hex}"
    with lock(directory.with_suffix(".lock"), str(directory)):
        directory.mkdir(mode=0o700)
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)


def remove_orphaned_directories(parent: Path) -> None:
    """Remove this user's scratch directories in `parent` that no live process holds."""
    for lock_path in parent.glob(f"{_get_scratch_prefix()}*.lock"):
        directory = lock_path.with_suffix("")
        with suppress(LockTimeoutError), lock(lock_path, str(directory), timeout=0):
            shutil.rmtree(directory, ignore_errors=True)


def _get_scratch_prefix() -> str:
    return f"nightmill-{os.getuid()}-"
