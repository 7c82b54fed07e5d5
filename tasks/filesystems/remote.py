"""Read-only access to S3, and to any other scheme for which fsspec has an implementation."""

import errno
import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import IO, Any, override

import fsspec

from tasks.errors import NightmillError
from tasks.filesystems.interface import FileInfo, FileSystem, NameFilter, ReadOnlyError
from tasks.filesystems.urls import redact_secrets

# The keys under which fsspec's implementations report a file's version and modification time.
VERSION_KEYS = ("ETag", "LastModified", "mtime", "modification_time", "created")
MODIFIED_KEYS = ("LastModified", "last_modified", "mtime")


class RemoteFileSystem(FileSystem):
    """The file system that holds `url`.

    In an object store, `x` can be both an object and the prefix of `x/a`. It is then a directory
    if it is spelled `x/` or the object is empty, and a listing of its parent has both entries.

    Attributes:
        client: The fsspec file system.
    """

    def __init__(self, url: str) -> None:
        scheme = url.partition("://")[0]
        if scheme == "s3":
            # Without credentials, boto would request them from the instance metadata address.
            os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
        try:
            # `fsspec.url_to_fs` would split the URL at `::`.
            implementation = fsspec.get_filesystem_class(scheme)
            self.client = implementation(**implementation._get_kwargs_from_urls(url))
        except (ImportError, OSError, ValueError) as error:
            cause = str(error)
            if isinstance(error, ImportError) and scheme == "s3":
                cause = "s3fs is not installed. Install it: pip install 'nightmill[s3]'"
            raise NightmillError(redact_secrets(f"Cannot open {url}: {cause}")) from error

    @override
    def stat(self, path: str) -> FileInfo:
        url = path.rstrip("/")
        with self._call_client():
            info = _make_file_info(url, self.client.info(url))
        if info.type == "file" and (url != path or not info.size):
            with suppress(NotADirectoryError, FileNotFoundError, PermissionError):
                if self.list_directory(url):
                    return FileInfo(url, "directory")
        return info

    @override
    def list_directory(self, directory: str, include: NameFilter = bool) -> list[FileInfo]:
        with self._call_client():
            listing = self.client.ls(directory, detail=True)
        entries = list(self._select_entries(directory, listing, include))
        key = self.client._strip_protocol(directory)
        if not entries and any(d["name"] == key and d["type"] == "file" for d in listing):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), directory)
        return entries

    @override
    def walk(self, directory: str, include: NameFilter = bool) -> Iterator[FileInfo]:
        with self._call_client():  # An object store lists a whole tree with one paged request.
            listing = self.client.find(directory, detail=True)
        return self._select_entries(directory, list(listing.values()), include)

    @override
    def open(self, path: str, mode: str = "rb") -> IO[bytes]:
        if mode != "rb":
            raise ReadOnlyError
        with self._call_client():
            # The `readline` of fsspec's files takes no size limit.
            return io.BufferedReader(self.client.open(path))

    def _select_entries(
        self, directory: str, listing: list[dict[str, Any]], include: NameFilter
    ) -> Iterator[FileInfo]:
        prefix = self.client._strip_protocol(directory).rstrip("/") + "/"
        for details in listing:
            if not details["name"].startswith(prefix):
                continue
            relative_path = details["name"].removeprefix(prefix)
            names = relative_path.split("/")
            # A key that ends in a slash is a directory marker.
            if names[-1] and all(include(name) for name in names if name):
                yield _make_file_info(f"{directory.rstrip('/')}/{relative_path}", details)

    @contextmanager
    def _call_client(self) -> Iterator[None]:
        """Bypass the client's listing cache, and translate its exceptions to `OSError`."""
        self.client.invalidate_cache()
        try:
            yield
        except OSError:
            raise
        except Exception as error:  # Each implementation has exception types of its own.
            if type(error).__name__ == "NoCredentialsError":
                raise PermissionError(
                    "there are no credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and its "
                    "secret. To use an EC2 instance's role, set AWS_EC2_METADATA_DISABLED=false"
                ) from error
            raise OSError(str(error)) from error


def _make_file_info(url: str, details: dict[str, Any]) -> FileInfo:
    if details["type"] == "directory":
        return FileInfo(url, "directory")
    version = "-".join(str(details[key]) for key in VERSION_KEYS if key in details)
    modified = next((details[key] for key in MODIFIED_KEYS if key in details), None)
    if isinstance(modified, datetime):
        modified = modified.timestamp()
    return FileInfo(
        url,
        "file",
        details.get("size") or 0,
        version or uuid.uuid4().hex,  # Without a version it may change at any time.
        modified if isinstance(modified, int | float) else None,
    )
