"""HDFS, which renames directories atomically but has no locks.

A lock is a directory of lease files. A process adds its own, and holds the lock if it then finds no
other live lease. Of two processes that try at once, at least one sees the other and backs off.
"""

import errno
import os
import posixpath
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, override

from tasks.errors import NightmillError
from tasks.filesystems import leases
from tasks.filesystems.interface import FileInfo, FileSystem, NameFilter
from tasks.filesystems.locks import LOCK_TIMEOUT_SECONDS, LockTimeoutError
from tasks.filesystems.permissions import PUBLIC, Permissions
from tasks.filesystems.urls import qualify_url
lazy from tasks.filesystems.hdfs_client import connect_to_hdfs


class HdfsFileSystem(FileSystem):
    """The HDFS cluster that holds `url`.

    Attributes:
        client: The fsspec file system.
    """

    is_writable = True

    def __init__(self, url: str) -> None:
        try:
            self.client = connect_to_hdfs(url)
        except ImportError as error:
            raise NightmillError(
                f"Cannot open {url}: hdfs-native is not installed. "
                "Install it: pip install 'nightmill[hadoop]'"
            ) from error
        except (OSError, ValueError) as error:
            raise NightmillError(f"Cannot open {url}: {error}") from error
        self._lease_url: str | None = None

    @override
    def resolve(self, path: str) -> str:
        return qualify_url(path)

    @override
    def stat(self, path: str) -> FileInfo:
        return _make_file_info(path, self.client.info(path))

    @override
    def list_directory(self, directory: str, include: NameFilter = bool) -> list[FileInfo]:
        try:
            is_file = self.stat(directory).type == "file"
        except FileNotFoundError:
            self.open(directory).close()  # Only this raises NotADirectoryError below a file.
            raise
        if is_file:
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), directory)
        return [
            _make_file_info(posixpath.join(directory, name), details)
            for details in self.client.ls(directory)
            if include(name := posixpath.basename(details["name"]))
        ]

    @override
    def open(self, path: str, mode: str = "rb") -> IO[bytes]:
        file: IO[bytes] = self.client.open(path, mode)
        return file

    @override
    def make_directory(self, path: str, permissions: Permissions = PUBLIC) -> None:
        if permissions.is_public or self.exists(path):
            self.client.mkdir(path)
            self.restrict(path, permissions)
        else:
            self.client.mkdir(posixpath.dirname(path))
            self.client.mkdir(path, permission=0o700)
            self._grant_group_access(path, permissions, 0o750)

    @override
    def create_file(self, path: str, permissions: Permissions = PUBLIC) -> IO[bytes]:
        mode = 0o644 if permissions.is_public else 0o600
        file: IO[bytes] = self.client.open(path, "xb", permission=mode)
        self._grant_group_access(path, permissions, 0o640)
        return file

    @override
    def set_permissions(self, path: str, permissions: Permissions) -> None:
        mode = self.client.info(path)["permission"]
        self.client.chmod(path, mode & 0o700)
        self._grant_group_access(path, permissions, mode & 0o750)

    def _grant_group_access(self, path: str, permissions: Permissions, mode: int) -> None:
        if isinstance(permissions.group, str):
            with suppress(OSError):  # This user is not a member of the group.
                if self.client.info(path)["group"] != permissions.group:
                    self.client.chgrp(path, permissions.group)
                self.client.chmod(path, mode)

    @override
    def remove(self, path: str) -> None:
        self._validate_lease()
        self.client.rm(path, recursive=True)

    @override
    def rename(self, source: str, destination: str) -> None:
        self._validate_lease()
        self.client.mv(source, destination, overwrite=True)

    @override
    @contextmanager
    def lock(self, path: str, resource: str) -> Iterator[None]:
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        try:
            while True:
                lease_url = f"{path}/{leases.generate_lease_name()}"
                with leases.acquire_lease(lease_url):
                    if not self._has_other_holder(lease_url):
                        self._lease_url = lease_url
                        yield
                        return
                if time.monotonic() > deadline:
                    raise LockTimeoutError(
                        f"Another run has the lock on {resource}: timed out after "
                        f"{LOCK_TIMEOUT_SECONDS} s. Run again when it has finished. The lock of a "
                        "run that was killed on another machine expires within a minute."
                    )
                time.sleep(random.uniform(0.05, 0.5))
        finally:
            self._lease_url = None
            with suppress(OSError):  # If it is not empty, another process will remove it.
                self.client.rmdir(path)

    def _has_other_holder(self, lease_url: str) -> bool:
        directory, own_name = posixpath.split(lease_url)
        for name in self.list_file_sizes(directory).keys() - {own_name}:
            if leases.is_held(f"{directory}/{name}"):
                return True
            self.client.rm(f"{directory}/{name}")
        return False

    def _validate_lease(self) -> None:
        if self._lease_url and not self.exists(self._lease_url):
            raise LockTimeoutError(
                f"The lease {self._lease_url} expired after a minute without contact with HDFS, "
                "and another run took over the output. Run again when that has finished."
            )


def _make_file_info(url: str, details: dict[str, Any]) -> FileInfo:
    return FileInfo(
        url,
        details["type"],
        details["size"],
        str(details["modification_time"]),
        details["modification_time"] / 1000,
        Permissions.from_mode(details["permission"], details["group"]),
    )
