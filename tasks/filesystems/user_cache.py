"""The user's cache directory, whose entries only save time."""

import os
from contextlib import suppress

from tasks.filesystems.local import LocalFileSystem
from tasks.filesystems.permissions import OWNER_ONLY


def get_cache_directory(name: str) -> str:
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return f"{cache_home}/nightmill/{name}"


def write_cache_entry(path: str, data: bytes) -> None:
    """Write `data` to `path` in a cache directory, unless that is impossible."""
    with suppress(OSError):
        file_system = LocalFileSystem()
        file_system.make_directory(os.path.dirname(path), OWNER_ONLY)
        with file_system.write_atomically(path) as entry:
            entry.write(data)
