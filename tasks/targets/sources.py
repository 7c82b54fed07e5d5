"""Listing the files of a source: a file, a directory or a glob, as a local path or a URL."""

import glob
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, partial
from operator import attrgetter
from pathlib import PurePosixPath

from tasks.errors import NightmillError
from tasks.filesystems import get_file_system
from tasks.filesystems.interface import FileInfo, FileSystem
from tasks.filesystems.permissions import PUBLIC, Permissions, intersect_permissions
from tasks.filesystems.urls import get_url_root, is_http_url, redact_secrets
from tasks.formats.files import FileRange, StoredSchema, is_seekable
from tasks.targets.manifest import PART_PREFIX, read_manifest

HIDDEN_PREFIXES = ("_", ".")
URL_ROOT = re.compile(r"^\w+://[^/]*")  # The brackets of an IPv6 host are not a glob.


class EmptySourceError(NightmillError):
    """A source matches no file."""


@dataclass(frozen=True)
class SourceFile:
    """An input file, as it was when it was listed."""

    path: str  # With the query of a URL: apply `redact_secrets` before storing or printing it.
    size: int
    version: str  # Changes whenever the content does.
    inode: int = 0  # 0 unless the file is local.
    modified: float | None = None  # In Unix seconds; None if unknown.
    schema: StoredSchema | None = field(default=None, compare=False)  # If it is a frame job's part.
    permissions: Permissions = field(default=PUBLIC, compare=False, kw_only=True)

    def to_range(self, encoding: str) -> FileRange:
        """Return the range that ends at the listed size, even if the file has grown since."""
        end = self.size if is_seekable(self.path, encoding) else None
        return FileRange(self.path, self.size, end=end, schema=self.schema)


def list_source_files(source: str, option: str = "--source") -> list[SourceFile]:
    """Return the files of `source`, each once, sorted by path.

    Args:
        source: A file, a directory or a glob, as a local path or a URL.
        option: The command-line option that error messages name.

    Raises:
        EmptySourceError: `source` matches no file.
        NightmillError: `source` cannot be listed.
    """
    description = f"{option} {redact_secrets(source)}"
    file_system = get_file_system(source)
    try:
        base, segments = _split_glob(file_system, source)
        root = file_system.stat(base or ".")
        if root.type == "special":
            raise NightmillError(f"{base} is a pipe or device. Save its content to a file first.")
        entries = sorted(_expand_glob(file_system, root, segments), key=attrgetter("path"))
    except (FileNotFoundError, NotADirectoryError) as error:
        if is_http_url(source):
            raise EmptySourceError(f"{description} matches no file: {error.strerror}.") from None
        entries = []
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) and not error.filename else None
        raise NightmillError(f"Cannot read {description}: {cause or error}.") from error

    files: dict[object, SourceFile] = {}
    read_schemas = cache(_read_part_schemas)
    for entry in entries:
        if entry.type == "broken link":
            raise NightmillError(
                f"Cannot read {description}: {entry.path} is a broken symbolic link. Repair or "
                "remove it."
            )
        # Several links may lead to one file.
        identity = (entry.device, entry.inode) if entry.inode else entry.path
        if entry.type == "file" and identity not in files:
            directory, _, name = entry.path.rpartition("/")
            is_part = name.startswith(PART_PREFIX) and not is_http_url(source)
            files[identity] = SourceFile(
                entry.path if base else entry.path.removeprefix("./"),
                entry.size,
                entry.version,
                entry.inode,
                entry.modified,
                read_schemas(directory or ".").get(name) if is_part else None,
                permissions=entry.permissions,
            )
    if not files:
        raise EmptySourceError(
            f"{description} matches no file. Check the path, and quote a glob. In a directory, "
            "names that start with _ or . are skipped."
        )
    return list(files.values())


def get_source_permissions(files: Iterable[SourceFile]) -> Permissions:
    """Return the permissions for data derived from `files`: the readers they have in common."""
    return intersect_permissions(file.permissions for file in files)


def matches_path(source: str, path: str) -> bool:
    """Return whether `source` would include a file at `path`, or is in that file's directory."""
    if get_url_root(source) != get_url_root(path):
        return False
    file_system = get_file_system(source)
    base, segments = _split_glob(file_system, source)
    root, file = (PurePosixPath(file_system.resolve(name)) for name in (base, path))
    return root.is_relative_to(file.parent) or (
        file.is_relative_to(root) and _matches_glob(file.relative_to(root).parts, segments)
    )


def check_not_replaced(files: Iterable[SourceFile]) -> None:
    """Raise `NightmillError` if a local file has been removed, replaced or truncated."""
    for file in files:
        if file.inode:
            try:
                status = os.stat(file.path)
            except FileNotFoundError:
                raise NightmillError(
                    f"{file.path} was removed during the run. Run again."
                ) from None
            if status.st_ino != file.inode or status.st_size < file.size:
                raise NightmillError(f"{file.path} was replaced during the run. Run again.")


def _read_part_schemas(directory: str) -> dict[str, StoredSchema | None]:
    """Return the schema of each file by name, if `directory` is an output or a copy of one."""
    manifest = read_manifest(directory)
    return dict.fromkeys(manifest.files, manifest.schema) if manifest else {}


def _split_glob(file_system: FileSystem, source: str) -> tuple[str, list[str]]:
    """Return the literal prefix of `source`, and the segments of the glob that follows it."""
    base = source
    while not is_http_url(base) and glob.has_magic(URL_ROOT.sub("", base)):
        if file_system.exists(base):
            break
        base = posixpath.dirname(base)
    segments = [segment for segment in source[len(base) :].split("/") if segment]
    return (posixpath.join(base, "") if segments else base), segments


def _expand_glob(
    file_system: FileSystem, entry: FileInfo, segments: Sequence[str]
) -> Iterator[FileInfo]:
    """Yield the files that the glob `segments` selects from `entry`."""
    if entry.type != "directory":
        if not segments:
            yield entry
        return
    with suppress(FileNotFoundError):  # Removed since its parent was listed.
        if segments and segments[0] != "**":
            include = partial(_matches_segment, segment=segments[0])
            for child in file_system.list_directory(entry.path, include):
                yield from _expand_glob(file_system, child, segments[1:])
            return

        def is_reachable(name: str) -> bool:
            is_visible = not name.startswith(HIDDEN_PREFIXES)
            return is_visible or any(_matches_segment(name, segment) for segment in segments)

        prefix_length = len(posixpath.join(entry.path, ""))
        for file in file_system.walk(entry.path, is_reachable):
            if not segments or _matches_glob(file.path[prefix_length:].split("/"), segments):
                yield file


def _matches_glob(names: Sequence[str], segments: Sequence[str]) -> bool:
    """Return whether `names` or a parent in which it is visible matches `segments`."""
    if not segments:
        return not any(name.startswith(HIDDEN_PREFIXES) for name in names)
    is_recursive = segments[0] == "**"
    if is_recursive and _matches_glob(names, segments[1:]):
        return True
    if not names or not _matches_segment(names[0], segments[0]):
        return False
    return _matches_glob(names[1:], segments if is_recursive else segments[1:])


def _matches_segment(name: str, segment: str) -> bool:
    """Return whether `name` matches one glob segment. A wildcard never matches a hidden prefix."""
    is_reachable = not name.startswith(HIDDEN_PREFIXES) or segment.startswith(HIDDEN_PREFIXES)
    return is_reachable and fnmatchcase(name, segment)
