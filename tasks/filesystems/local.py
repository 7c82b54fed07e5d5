"""The local file system."""

import errno
import os
import shutil
import stat
import sys
import threading
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import IO, override
lazy import ctypes

from tasks.filesystems import locks
from tasks.filesystems.interface import FileInfo, FileSystem, NameFilter
from tasks.filesystems.permissions import PUBLIC, Permissions

MAX_LISTING_ATTEMPTS = 3
MIN_WRITEBACK_BYTES = 1 << 20
AT_FDCWD = -100
RENAME_EXCHANGE = 2  # macOS gives RENAME_SWAP the same value.

_umask_lock = threading.Lock()


class LocalFileSystem(FileSystem):
    """Files on this machine's disks and mounts."""

    is_writable = True

    @override
    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    @override
    def stat(self, path: str) -> FileInfo:
        status = os.stat(path)
        mode = status.st_mode
        return FileInfo(
            path,
            "file" if stat.S_ISREG(mode) else "directory" if stat.S_ISDIR(mode) else "special",
            status.st_size,
            # The inode tells apart files with equal times, to which one link may lead in turn.
            f"{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}",
            status.st_mtime,
            Permissions.from_mode(mode, status.st_gid),
            status.st_ino,
            status.st_dev,
        )

    @override
    def list_directory(self, directory: str, include: NameFilter = bool) -> list[FileInfo]:
        prefix = os.path.join(directory, "")
        # An entry that vanishes before its stat may have been renamed, as by a log rotation.
        for _ in range(MAX_LISTING_ATTEMPTS):
            entries = [self._stat_entry(prefix + n) for n in os.listdir(directory) if include(n)]
            if all(entries):
                break
        return [entry for entry in entries if entry]

    def _stat_entry(self, path: str) -> FileInfo | None:
        try:
            return self.stat(path)
        except FileNotFoundError:
            return FileInfo(path, "broken link") if os.path.islink(path) else None

    @override
    def open(self, path: str, mode: str = "rb") -> IO[bytes]:
        return open(path, mode)

    @override
    def make_directory(self, path: str, permissions: Permissions = PUBLIC) -> None:
        if permissions.is_public or os.path.isdir(path):
            os.makedirs(path, exist_ok=True)
            self.restrict(path, permissions)
        else:
            os.makedirs(path, 0o700, exist_ok=True)
            _grant_group_access(path, permissions, 0o777 & ~_get_umask())

    @override
    def create_file(self, path: str, permissions: Permissions = PUBLIC) -> IO[bytes]:
        mode = 0o666 if permissions.is_public else 0o600
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        if not permissions.is_public:
            _grant_group_access(path, permissions, 0o666 & ~_get_umask())
        return open(descriptor, "wb")

    @override
    def set_permissions(self, path: str, permissions: Permissions) -> None:
        mode = stat.S_IMODE(os.stat(path).st_mode)
        os.chmod(path, mode & ~0o077)
        _grant_group_access(path, permissions, mode)

    @override
    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            if stat.S_ISDIR(os.lstat(path).st_mode):
                shutil.rmtree(path)
            else:
                os.unlink(path)

    @override
    def rename(self, source: str, destination: str) -> None:
        os.replace(source, destination)

    @override
    def exchange(self, first: str, second: str) -> bool:
        libc, first_name, second_name = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
        if sys.platform == "darwin":
            return bool(libc.renamex_np(first_name, second_name, RENAME_EXCHANGE) == 0)
        return hasattr(libc, "renameat2") and (
            libc.renameat2(AT_FDCWD, first_name, AT_FDCWD, second_name, RENAME_EXCHANGE) == 0
        )

    @override
    def lock(self, path: str, resource: str) -> AbstractContextManager[None]:
        return locks.lock(Path(path), resource)

    @override
    def start_writeback(self, file: IO[bytes], byte_count: int) -> None:
        if sys.platform == "linux" and byte_count >= MIN_WRITEBACK_BYTES:
            # Linux starts writing the range's dirty pages, and evicts only those that are clean.
            offset = file.tell() - byte_count
            os.posix_fadvise(file.fileno(), offset, byte_count, os.POSIX_FADV_DONTNEED)

    @override
    def sync(self, path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some network file systems cannot sync a directory.
                raise
        finally:
            os.close(descriptor)


def _grant_group_access(path: str, permissions: Permissions, mode: int) -> None:
    """Give `permissions.group` the group bits of `mode` on `path`, which only its owner can use."""
    if isinstance(permissions.group, int):
        status = os.stat(path)
        with suppress(OSError):  # This user is not a member of the group.
            if status.st_gid != permissions.group:
                os.chown(path, -1, permissions.group)
                mode &= ~stat.S_IWGRP
            os.chmod(path, stat.S_IMODE(status.st_mode) | mode & stat.S_IRWXG)


def _get_umask() -> int:
    with _umask_lock:  # The umask can only be read by setting it.
        umask = os.umask(0o077)
        os.umask(umask)
    return umask
