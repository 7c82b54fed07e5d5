"""Local, HDFS and remote files behind one interface. No Luigi: this runs on cluster nodes."""

from typing import IO

from tasks.filesystems.interface import FileSystem
from tasks.filesystems.local import LocalFileSystem
from tasks.filesystems.urls import HDFS, is_http_url, is_url
lazy from tasks.filesystems.hdfs import HdfsFileSystem
lazy from tasks.filesystems.http import HttpFileSystem
lazy from tasks.filesystems.remote import RemoteFileSystem


def get_file_system(path: str) -> FileSystem:
    """Return the file system that holds `path`, a local path or a URL.

    Raises:
        NightmillError: The scheme is unknown, its library is not installed, or the NameNode is
            unreachable.
    """
    if not is_url(path):
        return LocalFileSystem()
    if path.startswith(HDFS):
        return HdfsFileSystem(path)
    return HttpFileSystem() if is_http_url(path) else RemoteFileSystem(path)


def open_bytes(path: str, mode: str = "rb") -> IO[bytes]:
    """Open a local path or a URL as a buffered binary file, without decompressing it."""
    return get_file_system(path).open(path, mode)
