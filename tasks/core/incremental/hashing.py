"""Digests of the beginnings of local files, computed in the background while a job runs."""

import os
from collections.abc import Iterable
from typing import Self
lazy from concurrent.futures import Future, ThreadPoolExecutor

lazy from xxhash import xxh3_128

from tasks.filesystems import get_file_system
from tasks.filesystems.urls import is_url
from tasks.targets.sources import SourceFile

BUFFER_BYTES = 1 << 20
THREAD_COUNT = 2


class PrefixHasher:
    """Hashes each file in one pass, noting the XXH3-128 digest at each requested offset."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(THREAD_COUNT)
        self._results: dict[SourceFile, Future[dict[int, str]]] = {}
        self._unverified: list[tuple[SourceFile, bool]] = []
        self._has_job_finished = self._is_closed = False

    def submit(self, file: SourceFile, offsets: Iterable[int] = ()) -> None:
        """Start hashing `file` up to its listed size, unless it is remote or was submitted."""
        if file not in self._results and not is_url(file.path):
            stops = sorted({file.size, *(offset for offset in offsets if offset < file.size)})
            self._results[file] = self._pool.submit(self._hash_file, file.path, stops)
            self._unverified.append((file, self._has_job_finished))

    def get_digest(self, file: SourceFile, offset: int) -> str | None:
        """Return the digest of the first `offset` bytes of `file`, or None if it is unknown."""
        result = self._results.get(file)
        return result.result().get(offset) if result else None

    def discard_modified_files(self) -> None:
        """Forget the digests that may not be of the bytes that the job read. Call it after the job.

        A file that has only grown is kept, if it was hashed both before and after the job.
        """
        for file, is_hashed_after_job in self._unverified:
            digests = self._results[file].result()
            if _has_new_version(file) and (
                is_hashed_after_job or self._hash_file(file.path, list(digests)) != digests
            ):
                digests.clear()
        self._unverified, self._has_job_finished = [], True

    def _hash_file(self, path: str, offsets: Iterable[int]) -> dict[int, str]:
        digests: dict[int, str] = {}
        state, position = xxh3_128(), 0
        try:
            with open(path, "rb", buffering=0) as file:
                buffer = memoryview(bytearray(min(BUFFER_BYTES, os.fstat(file.fileno()).st_size)))
                for offset in offsets:
                    while position < offset:
                        count = file.readinto(buffer[: offset - position])
                        if not count or self._is_closed:
                            return digests
                        state.update(buffer[:count])
                        position += count
                    digests[offset] = state.hexdigest()
        except OSError:
            return {}  # The job reports a file that cannot be read.
        return digests

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._is_closed = True
        self._pool.shutdown(cancel_futures=True)


def _has_new_version(file: SourceFile) -> bool:
    try:
        return (
            bool(file.inode) and get_file_system(file.path).stat(file.path).version != file.version
        )
    except OSError:
        return True
