"""The kinds of resource that a job can access, and a version for each that changes with it."""

import hashlib
import os
import stat
from enum import StrEnum, auto
from functools import cache
lazy import glob

MISSING = "missing"


class AccessKind(StrEnum):
    """The values are keys of `dependencies` in `_manifest.json`."""

    FILE = auto()
    DATABASE = auto()  # An SQLite file, which the job may read or write.
    DIRECTORY = auto()  # Its list of names.
    GLOB = auto()  # The files that a path, pattern or directory matches.
    WRITTEN = auto()  # A file that the job writes, which is therefore not an input.
    VARIABLE = auto()
    MODULE = auto()  # By its name.
    SCRIPT = auto()  # A Python file that was executed, by its path.
    RUNNER = auto()  # An mrjob runner, whose "version" is its configuration paths as JSON.


def get_version(kind: AccessKind, name: str) -> str:
    """Return the current version of a resource. A file's version reveals nothing of its content."""
    try:
        match kind:
            case AccessKind.FILE | AccessKind.DATABASE:
                state: object = _get_file_state(name)
            case AccessKind.DIRECTORY:
                state = sorted(
                    n for n in os.listdir(name) if not n.startswith((".", "__pycache__"))
                )
            case AccessKind.GLOB:
                state = [(path, _get_file_state(path)) for path in _expand_glob(name)]
            case AccessKind.VARIABLE:  # Compared within this process, and never stored.
                return str(hash(os.environ.get(name)))
            case _:
                return ""
    except OSError, ValueError:
        return MISSING
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:16] if state else MISSING


@cache
def compute_secret_digest(value: str, salt: str) -> str:
    """Return a digest of `value` that costs 16 MiB and tens of milliseconds per guess."""
    password = value.encode(errors="surrogateescape")
    return hashlib.scrypt(password, salt=ascii(salt).encode(), n=1 << 14, r=8, p=1, dklen=8).hex()


def _get_file_state(path: str) -> tuple[int, ...]:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _expand_glob(pattern: str) -> list[str]:
    if os.path.isfile(pattern):
        return [pattern]
    pattern = f"{glob.escape(pattern)}/**" if os.path.isdir(pattern) else pattern
    return sorted(glob.glob(pattern, recursive=True))
