"""The distributed cache: entries copied to a directory, where a job opens them by name.

A job therefore cannot change the originals. An archive's format is detected from its content, and
it is refused if a member or a link points outside its directory.
"""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

from tasks.engines.interface import CacheEntry
from tasks.errors import NightmillError
from tasks.filesystems import open_bytes

COPY_BUFFER_BYTES = 4 << 20


def copy_file(source: str, destination: str) -> None:
    """Copy the file `source` to `destination`. Each is a local path or a URL."""
    with open_bytes(source) as reader, open_bytes(destination, "wb") as writer:
        shutil.copyfileobj(reader, writer, COPY_BUFFER_BYTES)


def localize_cache_entries(entries: Sequence[CacheEntry], directory: Path) -> None:
    """Copy or extract each of `entries` into `directory` under its name."""
    directory.mkdir(parents=True, exist_ok=True)
    for entry in dict.fromkeys(entries):
        target = _get_target_path(entry, directory)
        if entry.path.is_dir():
            shutil.copytree(entry.path, target)
        elif not entry.path.exists():
            raise NightmillError(f"The job needs {entry.path}, which does not exist.")
        elif entry.archive:
            _extract_archive(entry.path, target)
        else:
            shutil.copy(entry.path, target)


def _get_target_path(entry: CacheEntry, directory: Path) -> Path:
    if entry.name in ("", ".", "..") or "/" in entry.name:
        raise NightmillError(
            f"{entry.path} cannot be cached as {entry.name!r}. Give it a plain file name."
        )
    target = directory / entry.name
    if target.exists():
        raise NightmillError(
            f"Two cache entries are named {entry.name}. Rename one, as in {entry.path}#other-name."
        )
    return target


def _extract_archive(path: Path, directory: Path) -> None:
    directory.mkdir()
    try:
        if tarfile.is_tarfile(path):
            with tarfile.open(path) as tar:
                _validate_member_names(path, tar.getnames())
                tar.extractall(directory, filter="data")
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _validate_member_names(path, archive.namelist())
                archive.extractall(directory)  # Links become plain files.
        else:
            raise NightmillError(f"{path} is not a zip or tar archive. Cache it as a file.")
    except tarfile.FilterError as error:
        raise _make_unsafe_member_error(path, error.tarinfo.name) from error
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise NightmillError(f"Cannot unpack {path}: {error}. Make the archive again.") from error


def _validate_member_names(path: Path, names: Iterable[str]) -> None:
    for name in names:
        member = PureWindowsPath(name)  # Takes both kinds of slash as separators.
        if member.root or ".." in member.parts:
            raise _make_unsafe_member_error(path, name)


def _make_unsafe_member_error(path: Path, member: str) -> NightmillError:
    return NightmillError(
        f"{path} holds {member}, which points outside the archive's directory. "
        "Make the archive again without it."
    )
