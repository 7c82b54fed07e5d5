"""Output directories, which are complete or absent, and never replace foreign data.

An output is built in a hidden sibling directory under a lock, synced, and swapped into place. Where
the file system cannot swap two directories atomically, the old output is first renamed to a backup,
which the next writer restores if the process dies between the two renames.
"""

import io
import json
import os
import posixpath
import time
import uuid
from collections.abc import Buffer, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import IO, override
lazy from concurrent.futures import ThreadPoolExecutor

import luigi
lazy import polars as pl

from tasks.errors import NightmillError
from tasks.filesystems import get_file_system, open_bytes
from tasks.filesystems.interface import FileInfo
from tasks.filesystems.locks import LockTimeoutError
from tasks.filesystems.permissions import PUBLIC, Permissions, intersect_permissions
from tasks.filesystems.urls import is_url, normalize_path, redact_secrets
from tasks.targets.checksums import FileChecksum, compute_digest
from tasks.targets.manifest import MANIFEST, PART_PREFIX, BuildSpec, Manifest, read_manifest
from tasks.targets.sources import SourceFile
lazy from tasks.formats.scan import scan_parts

SUCCESS = "_SUCCESS"
FILE_BROWSER_METADATA = {".DS_Store", "Thumbs.db"}
STANDARD_FILE_PATTERNS = (f"{PART_PREFIX}*", SUCCESS, MANIFEST, "_rejected.tsv")
SYNC_THREAD_COUNT = 4


class OutputDirectory(luigi.Target):
    """A Luigi target for a directory of `part-*` files that `_manifest.json` describes.

    Read it with `scan()` or `open()`, or pass it to any function that takes a path.

    Args:
        path: A local path or an `hdfs://` URL.
        workspace: The directory in which to build it, on the same file system. Default: a hidden
            sibling of `path`.
        file_patterns: Globs for the files that the task writes besides the standard ones. They
            identify the output when its manifest is damaged.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        workspace: str | None = None,
        file_patterns: Sequence[str] = (),
    ) -> None:
        self.path = os.fspath(path)
        if not (is_url(self.path) or os.path.isabs(self.path)):  # Jobs run in other directories.
            self.path = normalize_path(self.path)
        self.file_system = get_file_system(self.path)
        if not self.file_system.is_writable:
            raise NightmillError(
                f"--dest {redact_secrets(self.path)} cannot be replaced in one step, so a reader "
                "could see a partial output. Choose a local or hdfs:// directory, and copy it "
                "from there."
            )
        self._real_path = self.file_system.resolve(self.path)
        parent, name = posixpath.split(self._real_path)
        self.workspace = workspace or posixpath.join(parent, f".{name}.nightmill")
        self.segment_directory = f"{self.workspace}-segments"
        self.staging = f"{self.workspace}/new"
        self._lock_path = f"{self.workspace}.lock"
        self._backup_path = f"{self.workspace}/old"
        self._file_patterns = (*STANDARD_FILE_PATTERNS, *file_patterns)
        self._permissions = PUBLIC  # Of the output that is being written.

    def __str__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"OutputDirectory({self.path!r})"

    def __fspath__(self) -> str:
        return self.path

    @override
    def exists(self) -> bool:
        """Return whether the directory holds an intact output, whether fresh or stale."""
        manifest = self.read_manifest()
        return manifest is not None and not self.find_integrity_error(manifest)

    def read_manifest(self) -> Manifest | None:
        """Return the manifest, or None if it is absent, damaged or not Nightmill's."""
        return read_manifest(self._real_path)

    def is_manifest_damaged(self) -> bool:
        """Return whether `_manifest.json` exists but is not JSON, as when it is empty."""
        try:
            with self.file_system.open(f"{self._real_path}/{MANIFEST}") as file:
                json.load(file)
        except FileNotFoundError, NotADirectoryError, IsADirectoryError:
            return False
        except ValueError:
            return True
        return False

    def find_integrity_error(self, manifest: Manifest) -> str | None:
        """Describe the first difference between the files and `manifest`, or return None."""
        entries = self._list_entries()
        entries.pop(MANIFEST, None)
        for name, size in manifest.files.items():
            entry, checksum = entries.pop(name, None), manifest.checksums.get(name)
            if entry is None:
                return f"{name} is missing"
            try:
                if entry.size != size or (checksum and not checksum.matches(entry)):
                    return f"{name} was edited"
            except FileNotFoundError:
                return f"{name} is missing"
        return f"{min(entries)} does not belong in it" if entries else None

    def require_intact_output(self) -> Manifest:
        """Return the manifest, or raise `NightmillError` if the output is absent or damaged."""
        manifest = self._require_manifest()
        if error := self.find_integrity_error(manifest):
            raise NightmillError(f"{self.path} is damaged: {error}. Run its task to rebuild it.")
        return manifest

    def get_permissions(self) -> Permissions:
        """Return who may read the output, or `PUBLIC` if it does not exist."""
        try:
            return self.file_system.stat(self._real_path).permissions
        except FileNotFoundError, NotADirectoryError:
            return PUBLIC

    def list_parts(self) -> list[SourceFile]:
        """Return the part files that the manifest lists, sorted by name."""
        return self._list_parts(self._require_manifest())

    def scan(self) -> pl.LazyFrame:
        """Return a frame job's rows with their column names and types, and with escapes undone.

        Raises:
            NightmillError: The output is absent or damaged, or it has no schema.
        """
        manifest = self.require_intact_output()
        return scan_parts([part.path for part in self._list_parts(manifest)], manifest.schema)

    def open(self, mode: str = "r") -> IO[str]:
        """Open the concatenated text of all part files, as stored. `mode` must be `r`.

        Raises:
            NightmillError: The output is absent or damaged, or its parts cannot be concatenated.
        """
        if mode != "r":
            raise ValueError(f"mode must be 'r', not {mode!r}. To write, use temporary_path().")
        manifest = self.require_intact_output()
        paths = [part.path for part in self._list_parts(manifest) if part.size]
        if any(path.endswith(".parquet") for path in paths):
            raise NightmillError(f"{self.path} holds Parquet files. Read it with scan().")
        if not manifest.schema and paths[1:] and len(set(map(_read_first_line, paths))) == 1:
            raise NightmillError(
                f"All parts of {self.path} start with the same line, such as a CSV header. "
                "Open each of list_parts() separately."
            )
        stream = io.BufferedReader(_ConcatenatedFiles(paths))
        return io.TextIOWrapper(stream, encoding="utf-8", newline="\n")

    @contextmanager
    def temporary_path(self, permissions: Permissions = PUBLIC) -> Iterator[str]:
        """Yield an empty directory, and publish its files if the block raises no exception.

        This is how an ordinary Luigi task writes an output. `permissions` is as for `writing`.
        """
        build_spec = BuildSpec(luigi.Task.__name__, {})
        started, start_time = datetime.now(UTC).isoformat(timespec="seconds"), time.monotonic()
        with self.writing(permissions):
            self.validate_ownership(build_spec.task)
            yield self.staging
            timings = {"started": started, "seconds": round(time.monotonic() - start_time, 3)}
            self.publish(Manifest(build_spec, uuid.uuid4().hex, "", {}, {}, timings, {}))

    def validate_ownership(self, task: str) -> None:
        """Raise `NightmillError` unless the directory is absent, empty or an output of `task`.

        Args:
            task: The task family. An output with a damaged manifest counts as its output.
        """
        hint = "Choose another --dest, or move that away."
        try:
            names = set(self._list_entries())
        except NotADirectoryError:
            raise NightmillError(
                f"--dest {self.path} is a file, or is inside one. {hint}"
            ) from None
        if manifest := self.read_manifest():
            names -= {*manifest.files, MANIFEST}
        elif self.is_manifest_damaged():
            names = {n for n in names if not any(fnmatchcase(n, p) for p in self._file_patterns)}
        if names:
            raise NightmillError(
                f"--dest {self.path} holds {min(names)}, which Nightmill did not write. {hint}"
            )
        if manifest and (owner := manifest.build_spec.task) != task:
            raise NightmillError(
                f"--dest {self.path} holds the output of {owner}, not {task}. {hint}"
            )

    @contextmanager
    def writing(self, permissions: Permissions = PUBLIC) -> Iterator[None]:
        """Hold the output's lock, with an empty `staging` directory for `publish`.

        Args:
            permissions: Who may read the workspace and the new output. Users who cannot read the
                directory that it replaces are excluded too.

        Raises:
            LockTimeoutError: Another process is writing this output.
        """
        self.file_system.make_directory(posixpath.dirname(self._real_path))
        with self.file_system.lock(self._lock_path, self.path):
            self._clear_workspace()
            self._permissions = intersect_permissions([permissions, self.get_permissions()])
            try:
                self.file_system.make_directory(self.workspace, self._permissions)
                self.file_system.make_directory(self.staging, self._permissions)
                yield
            finally:
                self._clear_workspace()

    def publish(self, manifest: Manifest) -> None:
        """Durably replace the output with `staging`. Call it inside `writing()`.

        Args:
            manifest: The manifest to store. Its `files` and `checksums` are filled in here.
        """
        with ThreadPoolExecutor(SYNC_THREAD_COUNT) as pool:
            staged = list(pool.map(self._seal_entry, self.file_system.list_directory(self.staging)))
        self.file_system.remove(success_path := f"{self.staging}/{SUCCESS}")
        self.file_system.create_file(success_path, self._permissions).close()
        now = self.file_system.stat(success_path).modified  # On the file system's own clock.
        files = {entry.name: entry.size for entry, _ in staged} | {SUCCESS: 0}
        checksums = {
            entry.name: FileChecksum(
                digest, None if digest and entry.modified == now else entry.version
            )
            for entry, digest in sorted(staged)
            if entry.type == "file" and entry.size
        }
        self._stage_manifest(
            replace(manifest, files=dict(sorted(files.items())), checksums=checksums)
        )
        self.file_system.sync(self.staging)
        self.validate_ownership(manifest.build_spec.task)
        if not self.file_system.exchange(self.staging, self._real_path):
            if self.file_system.list_file_sizes(self._real_path):
                self.file_system.rename(self._real_path, self._backup_path)
            self.file_system.rename(self.staging, self._real_path)
        self.file_system.sync(posixpath.dirname(self._real_path))

    def reset(self) -> None:
        """Mark the output stale and discard its segments, keeping its rows."""
        with self.writing():
            if manifest := self.read_manifest():
                self.replace_manifest(replace(manifest, reset=True))
                self.file_system.remove(self.segment_directory)

    def replace_manifest(self, manifest: Manifest) -> None:
        """Durably store `manifest` for the published files. Call it inside `writing()`."""
        self.file_system.rename(self._stage_manifest(manifest), f"{self._real_path}/{MANIFEST}")
        self.file_system.sync(self._real_path)

    def clean_up_workspace(self) -> None:
        """Remove the workspace and lock file of a process that died just after publishing."""
        with suppress(LockTimeoutError, OSError):
            if any(map(self.file_system.exists, (self._lock_path, self.workspace))):
                with self.writing():
                    pass

    def _require_manifest(self) -> Manifest:
        if manifest := self.read_manifest():
            return manifest
        raise NightmillError(f"{self.path} is not a Nightmill output: it has no valid {MANIFEST}.")

    def _list_parts(self, manifest: Manifest) -> list[SourceFile]:
        permissions = self.get_permissions()
        return [
            SourceFile(
                f"{self.path}/{name}",
                size,
                # A build keeps its ID if it has the same rows, perhaps in another order.
                f"{manifest.build_id}-{manifest.run_id}",
                schema=manifest.schema,
                permissions=permissions,
            )
            for name, size in sorted(manifest.files.items())
            if name.startswith(PART_PREFIX)
        ]

    def _list_entries(self) -> dict[str, FileInfo]:
        try:
            entries = self.file_system.list_directory(self._real_path)
        except FileNotFoundError:
            return {}
        return {entry.name: entry for entry in entries if entry.name not in FILE_BROWSER_METADATA}

    def _seal_entry(self, entry: FileInfo) -> tuple[FileInfo, str | None]:
        """Restrict and sync a staged entry, and return its final metadata and its digest."""
        if entry.type == "directory":
            for child in self.file_system.list_directory(entry.path):
                self._seal_entry(child)
        self.file_system.restrict(entry.path, self._permissions)
        self.file_system.sync(entry.path)
        return self.file_system.stat(entry.path), compute_digest(entry)

    def _stage_manifest(self, manifest: Manifest) -> str:
        path = f"{self.staging}/{MANIFEST}"
        with self.file_system.create_file(path, self._permissions) as file:
            file.write(manifest.dumps().encode())
        self.file_system.sync(path)
        return path

    def _clear_workspace(self) -> None:
        list_file_sizes = self.file_system.list_file_sizes
        if list_file_sizes(self._backup_path) and not list_file_sizes(self._real_path):
            self.file_system.rename(self._backup_path, self._real_path)
        self.file_system.remove(self.workspace)


def _read_first_line(path: str) -> bytes:
    with open_bytes(path) as file:
        return file.readline()


class _ConcatenatedFiles(io.RawIOBase):
    """The bytes of several files in order, with one file open at a time."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = iter(paths)
        self._file: IO[bytes] = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        while not (data := self._file.read(len(view))) and (path := next(self._paths, None)):
            self._file.close()
            self._file = open_bytes(path)
        view[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()
