"""The fsspec file system of hdfs-native, adapted to behave like a local one.

Unadapted, it truncates a name at `#` or `?`, reads a line one byte at a time, raises Java stack
traces as `HdfsError`, and retries for minutes when the NameNode is down.
"""

import io
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, override

from hdfs_native import WriteOptions
from hdfs_native.error import HdfsError
from hdfs_native.fsspec import HdfsFileSystem

from tasks.filesystems.hadoop_config import read_hadoop_config, resolve_namenode
from tasks.filesystems.urls import HDFS, get_url_root

BUFFER_BYTES = 1 << 20
CONNECT_TIMEOUT_SECONDS = 10


def connect_to_hdfs(url: str) -> HdfsClient:
    """Return the client for the cluster that holds `url`. fsspec caches it per thread."""
    return HdfsClient(get_url_root(url).removeprefix(HDFS))


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Raise the `OSError` subclass that the same failure gives for a local file."""
    try:
        yield
    except (OSError, HdfsError) as error:
        message = re.split(r"\n|\\n", str(error))[0].removeprefix("RPC error: ")
        error_type = type(error) if isinstance(error, OSError) else OSError
        if "is not a directory" in message:
            error_type = NotADirectoryError
        elif "Permission denied" in message:
            error_type = PermissionError
        raise error_type(message) from None


class HdfsClient(HdfsFileSystem):
    """A connection to `authority`, which is a nameservice, `host` or `host:port`."""

    def __init__(self, authority: str) -> None:
        config = read_hadoop_config()
        host, port = resolve_namenode(authority, config)
        if port:
            try:
                socket.create_connection((host.strip("[]"), port), CONNECT_TIMEOUT_SECONDS).close()
            except OSError as error:
                raise OSError(f"no HDFS NameNode answers at {host}:{port} ({error})") from None
        # hdfs-native does not look in /etc/hadoop/conf for the definition of a nameservice.
        nameservice_config = {key: config[key] for key in config if f".{authority}" in key}
        with _translate_errors():
            super().__init__(host, port, **nameservice_config)

    def chmod(self, path: str, mode: int) -> None:
        """Set the permission bits of `path`."""
        with _translate_errors():
            self.client.set_permission(self._strip_protocol(path), mode)

    def chgrp(self, path: str, group: str) -> None:
        """Set the group of `path`."""
        with _translate_errors():
            self.client.set_owner(self._strip_protocol(path), None, group)

    @override
    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return re.sub(r"^hdfs://[^/]*", "", path).rstrip("/") or "/"

    @override
    def info(self, path: str, **options: Any) -> dict[str, Any]:
        with _translate_errors():
            return super().info(path)

    @override
    def ls(self, path: str, detail: bool = True, **options: Any) -> list[Any]:
        with _translate_errors():
            return super().ls(path, detail)

    @override
    def mkdir(self, path: str, create_parents: bool = True, **options: Any) -> None:
        with _translate_errors():
            super().mkdir(path, create_parents, **options)

    @override
    def mv(self, path1: str, path2: str, **options: Any) -> None:
        with _translate_errors():
            super().mv(path1, path2, **options)

    @override
    def rm(self, path: str, recursive: bool = False, maxdepth: int | None = None) -> None:
        with _translate_errors():
            super().rm(path, recursive)

    @override
    def rmdir(self, path: str) -> None:
        self.rm(path)

    @override
    def _open(self, path: str, mode: str = "rb", *_: Any, **options: Any) -> IO[bytes]:
        with _translate_errors():
            if mode == "rb":
                return io.BufferedReader(_HdfsReader(self.client.read(path)), BUFFER_BYTES)
            if mode == "ab":
                return io.BufferedWriter(_HdfsWriter(self.client.inner.append(path)), BUFFER_BYTES)
            write_options = WriteOptions()
            write_options.overwrite = mode == "wb"
            write_options.permission = options.get("permission", 0o644)
            file = self.client.inner.create(path, write_options)
            return io.BufferedWriter(_HdfsWriter(file), BUFFER_BYTES)


class _HdfsReader(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, len(self._file))[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        byte_count = max(0, min(len(buffer), len(self._file) - self._position))
        if byte_count:
            with _translate_errors():
                buffer[:byte_count] = self._file.read_range(self._position, byte_count)
        self._position += byte_count
        return byte_count

    def readall(self) -> bytes:
        remainder = bytearray(max(0, len(self._file) - self._position))
        self.readinto(remainder)
        return bytes(remainder)


class _HdfsWriter(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with _translate_errors():
            return int(self._file.write(bytes(data)))

    def close(self) -> None:
        if not self.closed:
            super().close()
            with _translate_errors():
                self._file.close()
