"""Checksums of published files, which detect an edit that keeps a file's size.

A file whose version (its times and inode) is the recorded one is unchanged, and is not read. Any
other file is hashed, so copying or touching an intact output does not make it stale.
"""

import hashlib
import os
import time
from contextlib import suppress
from dataclasses import dataclass

lazy import xxhash

from tasks.filesystems.interface import FileInfo
from tasks.filesystems.user_cache import get_cache_directory, write_cache_entry

MIN_CACHED_BYTES = 4 << 20  # Smaller files are cheap to hash again.
TIMESTAMP_RESOLUTION_SECONDS = 2  # The coarsest among local file systems.


@dataclass(frozen=True)
class FileChecksum:
    """What a file held when it was published.

    Attributes:
        digest: XXH3-128 of the content. None on HDFS, where hashing would download the output.
        version: `FileInfo.version`. None if a write within the same clock tick could keep it.
    """

    digest: str | None
    version: str | None

    def matches(self, file: FileInfo) -> bool:
        """Return whether `file` still has the recorded content."""
        return file.version == self.version or (
            self.digest is not None and _get_cached_digest(file) == self.digest
        )


def compute_digest(file: FileInfo) -> str | None:
    """Return the XXH3-128 digest of `file` in hexadecimal, or None unless it is a local file."""
    if file.type != "file" or not file.inode:
        return None
    with open(file.path, "rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


def _get_cached_digest(file: FileInfo) -> str | None:
    """Return `compute_digest(file)`, reading a large file only once for each of its versions."""
    if file.size < MIN_CACHED_BYTES:
        return compute_digest(file)
    directory = get_cache_directory("digests")
    entry_path = f"{directory}/{xxhash.xxh3_128_hexdigest(os.fsencode(file.path))}"
    key = f"{file.size}-{file.version} "
    with suppress(OSError, ValueError), open(entry_path) as entry:
        if (text := entry.read()).startswith(key):
            return text.removeprefix(key)
    is_settled = abs(time.time() - (file.modified or 0)) > TIMESTAMP_RESOLUTION_SECONDS
    digest = compute_digest(file)
    if is_settled:
        write_cache_entry(entry_path, f"{key}{digest}".encode())
    return digest
