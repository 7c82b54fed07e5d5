"""`_history/`: every record that was ever parsed, and the checkpoints of the logs.

    history.json                             The catalog. Only the files that it lists count.
    batches/000007/2026-10-02.3.parquet      Records of one day.
    batches/000007/2026-10-02.rejected.tsv   Server, file, line number and text.

A batch is written and synced first. Replacing the catalog then adds the batch and advances the
checkpoints atomically, so a kill at any moment neither loses nor duplicates a record. A file that
the catalog lists is never modified. Deletions are committed first too, as obsolete paths.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from tasks.errors import NightmillError
from tasks.filesystems import get_file_system, locks
from tasks.filesystems.interface import FileInfo
from tasks.filesystems.permissions import Permissions
from tasks.nightly.catalog import FORMAT, HISTORY, Catalog
from tasks.runtime.context import get_run_context
from tasks.targets.checksums import FileChecksum, compute_digest
from tasks.targets.sources import SourceFile

CATALOG = "history.json"


class History:
    """The history of the Nightly destination `root`."""

    def __init__(self, root: str) -> None:
        self.path = Path(root, HISTORY)
        self._catalog_path = f"{self.path}/{CATALOG}"
        self._file_system = get_file_system(root)
        self._workspace = self.path / "incoming"

    def exists(self) -> bool:
        return os.path.exists(self._catalog_path)

    def load_catalog(self) -> Catalog:
        """Return the current catalog. It is cached and shared, so modify only a copy."""
        try:
            status = os.stat(self._catalog_path)
        except FileNotFoundError, NotADirectoryError:
            return Catalog()
        return _load_catalog(self._catalog_path, status.st_ino, status.st_size, status.st_ctime_ns)

    def list_record_files(self, day: str) -> list[SourceFile]:
        """Return the Parquet files that hold the records of `day`."""
        sizes = self.load_catalog().records.get(day, {})
        return [SourceFile(f"{self.path}/{name}", size, "") for name, size in sizes.items()]

    def stat_file(self, name: str) -> FileInfo:
        return self._file_system.stat(f"{self.path}/{name}")

    def get_permissions(self) -> Permissions:
        """Return who can read the history."""
        return self.stat_file("").permissions

    def restrict(self, permissions: Permissions) -> None:
        """Create the history, and a missing destination, or narrow who can read the history."""
        if not self.path.parent.exists():
            self._file_system.make_directory(str(self.path.parent), permissions)
        self._file_system.make_directory(str(self.path), permissions)

    def find_damaged_files(self, catalog: Catalog) -> dict[str, str]:
        """Return how each damaged file of `catalog` differs. Only touched files are read."""
        damaged = {}
        for name, size in catalog.list_files().items():
            try:
                file, checksum = self.stat_file(name), catalog.checksums.get(name)
                if file.size != size:
                    damaged[name] = f"has {file.size:,} bytes instead of {size:,}"
                elif checksum and not checksum.matches(file):
                    damaged[name] = "was modified"
                elif not checksum and catalog.stored_format == FORMAT:
                    damaged[name] = "is unreadable"  # The migration found it so.
            except FileNotFoundError:
                damaged[name] = "is missing"
        return damaged

    def get_damaged_files(self) -> dict[str, str]:
        """Return `find_damaged_files`, which a run calls once for each set of files."""
        catalog = self.load_catalog()
        key = (
            self._catalog_path,
            catalog.stored_format,
            len(catalog.batches),
            len(catalog.checksums),
        )
        return get_run_context().get_or_compute(key, lambda: self.find_damaged_files(catalog))

    def validate(self, timezone: str) -> None:
        """Raise if the history has another `timezone`, or its catalog omits batches."""
        catalog = self.load_catalog()
        if catalog.timezone not in ("", timezone):
            raise NightmillError(
                f"{self.path} divides days in {catalog.timezone}, not {timezone}. Pass "
                f"--timezone {catalog.timezone}, or choose another --dest."
            )
        # A killed run may leave one unlisted batch, but only after a first catalog was stored.
        unexpected = format_batch_name(len(catalog.batches) + 2) if catalog.timezone else "batches"
        if (self.path / unexpected).exists() and self.load_catalog() == catalog:
            raise NightmillError(
                f"{self._catalog_path} is missing, or older than the batches beside it. "
                "Restore it from the same backup as those."
            )

    @contextmanager
    def lock_for_writing(self) -> Iterator[Path]:
        """Hold the writer's lock, and yield an empty directory on the history's file system."""
        self._workspace.mkdir(parents=True, exist_ok=True)
        with (
            locks.lock(self._workspace / "writer.lock", str(self.path)),
            locks.scratch_directory(self._workspace) as directory,
        ):
            self._delete_obsolete_paths(self.load_catalog())
            yield directory

    def clean_up_workspace(self) -> None:
        """Remove the scratch directory of a run that was killed just after its commit."""
        with suppress(OSError):
            locks.remove_orphaned_directories(self._workspace)

    def commit(self, catalog: Catalog, batch_directory: Path | None = None) -> None:
        """Store `catalog`, with `batch_directory` as its last batch. Hold the writer's lock."""
        if batch_directory:
            if not self.exists():
                self.commit(Catalog(catalog.timezone))
            target = self.path / format_batch_name(len(catalog.batches))
            target.parent.mkdir(exist_ok=True)
            if target.exists():  # Left by a killed run, whose lines have been read again.
                shutil.rmtree(target)
            self._sync_paths(*batch_directory.iterdir(), batch_directory)
            batch_directory.rename(target)
            self._sync_paths(target.parent, self.path)
        temporary = self._workspace / CATALOG
        temporary.write_text(catalog.dumps())
        self._sync_paths(temporary)
        temporary.replace(self._catalog_path)
        self._sync_paths(self.path, self.path.parent)
        self._delete_obsolete_paths(catalog)

    def _delete_obsolete_paths(self, catalog: Catalog) -> None:
        if catalog.obsolete_paths:
            paths = [self.path.parent / name for name in catalog.obsolete_paths]
            for path in paths:
                self._file_system.remove(str(path))
            self._sync_paths(*filter(Path.exists, {path.parent for path in paths}))
            self.commit(replace(catalog, obsolete_paths=[]))

    def _sync_paths(self, *paths: Path) -> None:
        for path in paths:
            self._file_system.sync(str(path))


def compute_checksum(file: FileInfo) -> FileChecksum:
    return FileChecksum(compute_digest(file), file.version)


def format_batch_name(number: int) -> str:
    return f"batches/{number:06}"


def parse_batch_number(file_name: str) -> int:
    """
    >>> parse_batch_number("batches/000007/2026-10-02.3.parquet")
    7
    """
    return int(file_name.split("/")[1])


@lru_cache(maxsize=4)
def _load_catalog(path: str, *file_version: int) -> Catalog:
    return Catalog.loads(Path(path).read_bytes(), path)
