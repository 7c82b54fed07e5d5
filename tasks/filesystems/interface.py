"""The interface that every file system implements."""

import errno
import posixpath
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, Literal, NamedTuple

from tasks.filesystems.permissions import PUBLIC, Permissions, intersect_permissions

type NameFilter = Callable[[str], bool]


class FileInfo(NamedTuple):
    """The metadata of a directory entry, or of the target of a symbolic link."""

    path: str  # A complete path or URL.
    type: Literal["file", "directory", "special", "broken link"]
    size: int = 0  # In bytes; 0 if a web server does not report it.
    version: str = ""  # Changes whenever the content does.
    modified: float | None = None  # In Unix seconds; None if unknown.
    permissions: Permissions = PUBLIC
    inode: int = 0  # 0 unless the file is local.
    device: int = 0

    @property
    def name(self) -> str:
        """The last component of `path`."""
        return self.path.rpartition("/")[2]


class ReadOnlyError(OSError):
    """A write operation was called on a read-only file system."""

    def __init__(self, *_: object) -> None:
        super().__init__(errno.EROFS, "Read-only file system")


class FileSystem(ABC):
    """Operations on files and directories, which are named by complete paths or URLs.

    A read-only subclass implements `stat`, `list_directory` and `open`. A writable one sets
    `is_writable` and also implements `make_directory`, `create_file`, `set_permissions`, `remove`,
    `rename` and `lock`. Failures are raised as the `OSError` subclass that a local file would give.
    """

    is_writable = False

    @abstractmethod
    def stat(self, path: str) -> FileInfo:
        """Return the metadata of `path`, or raise `FileNotFoundError`."""

    @abstractmethod
    def list_directory(self, directory: str, include: NameFilter = bool) -> list[FileInfo]:
        """Return the entries of `directory` whose names `include` accepts, in any order.

        Raises:
            FileNotFoundError: `directory` does not exist.
            NotADirectoryError: `directory` is a file.
        """

    @abstractmethod
    def open(self, path: str, mode: str = "rb") -> IO[bytes]:
        """Open `path` as a buffered binary file, in the mode `rb`, `wb`, `xb` or `ab`."""

    def resolve(self, path: str) -> str:
        """Return the canonical name that all spellings of `path` share."""
        return path

    def exists(self, path: str) -> bool:
        """Return whether `path` is an existing file or directory."""
        try:
            self.stat(path)
        except FileNotFoundError, NotADirectoryError:
            return False
        return True

    def list_file_sizes(self, directory: str) -> dict[str, int]:
        """Return the size of each entry of `directory` by name, or `{}` if it does not exist."""
        try:
            return {entry.name: entry.size for entry in self.list_directory(directory)}
        except FileNotFoundError:
            return {}

    def walk(self, directory: str, include: NameFilter = bool) -> Iterator[FileInfo]:
        """Yield every entry below `directory` that is not itself a directory.

        A name that `include` rejects is skipped with everything below it. A directory that several
        symbolic links lead to is visited once.
        """
        pending, visited = [self.stat(directory)], set()
        while pending:
            entry = pending.pop()
            if entry.type != "directory":
                yield entry
            elif not entry.inode or (entry.device, entry.inode) not in visited:
                visited.add((entry.device, entry.inode))
                with suppress(FileNotFoundError):  # Removed since its parent was listed.
                    pending += sorted(self.list_directory(entry.path, include), reverse=True)

    def make_directory(self, path: str, permissions: Permissions = PUBLIC) -> None:
        """Create the directory `path` with `permissions`, or restrict it to them if it exists.

        Missing parents are created with the default mode.
        """
        raise ReadOnlyError

    def create_file(self, path: str, permissions: Permissions = PUBLIC) -> IO[bytes]:
        """Create the file `path` with `permissions`, and return it open for writing.

        Raises:
            FileExistsError: `path` exists.
        """
        raise ReadOnlyError

    def set_permissions(self, path: str, permissions: Permissions) -> None:
        """Deny access to `path` to all but its owner and, if possible, `permissions.group`."""
        raise ReadOnlyError

    def restrict(self, path: str, permissions: Permissions) -> None:
        """Revoke access to `path` from users whom `permissions` excludes. Never grant any."""
        if not permissions.is_public:
            current = self.stat(path).permissions
            if (restricted := intersect_permissions([current, permissions])) != current:
                self.set_permissions(path, restricted)

    def remove(self, path: str) -> None:
        """Remove the file or directory tree `path`, if it exists."""
        raise ReadOnlyError

    def rename(self, source: str, destination: str) -> None:
        """Move `source` atomically, replacing a file or an empty directory at `destination`."""
        raise ReadOnlyError

    def exchange(self, first: str, second: str) -> bool:
        """Swap two directories atomically. Return False, changing nothing, if that fails."""
        return False

    def lock(self, path: str, resource: str) -> AbstractContextManager[None]:
        """Hold the exclusive lock `path`, which is released if the process dies.

        Raises:
            LockTimeoutError: Another process holds it. The message names `resource`.
        """
        raise ReadOnlyError

    def start_writeback(self, file: IO[bytes], byte_count: int) -> None:
        """Start storing the last `byte_count` bytes written to `file`, to shorten `sync`."""
        return

    def sync(self, path: str) -> None:
        """Make the content of the file `path`, or the entries of a directory, survive power loss.

        The default suits file systems on which closing a file or renaming it is already durable.
        """
        return

    @contextmanager
    def write_atomically(self, path: str, permissions: Permissions = PUBLIC) -> Iterator[IO[bytes]]:
        """Yield a binary file that replaces `path`, durably, if the block raises no exception."""
        directory, name = posixpath.split(path)
        temporary_path = posixpath.join(directory, f".{name}.{uuid.uuid4().hex[:12]}.tmp")
        try:
            with self.create_file(temporary_path, permissions) as file:
                yield file
            self.sync(temporary_path)
            self.rename(temporary_path, path)
        except BaseException:
            self.remove(temporary_path)
            raise
        self.sync(directory or ".")
