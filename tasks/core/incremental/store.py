"""The segments of one output, in the directory `.NAME.nightmill-segments` beside it.

A segment is the map output of a set of input ranges. The directory is a cache: everything read from
it is verified against a digest, and whatever is missing or damaged is mapped again.
"""

import hashlib
import json
import posixpath
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from tasks.filesystems.permissions import Permissions
from tasks.formats.line_stats import LineStats
from tasks.targets.checksums import FileChecksum, compute_digest
from tasks.targets.directory import OutputDirectory

INDEX = "index"


@dataclass(frozen=True)
class SegmentRange:
    """Bytes `start` to `end` of an input file, as it is stored."""

    path: str  # Without URL secrets.
    start: int
    end: int
    is_whole_file: bool  # If so, the range is invalid once the file grows.
    version: str  # Of the file, when `digest` was last verified.
    digest: str | None  # Of bytes 0 to `end`. None for a remote file.


@dataclass(frozen=True)
class SegmentFile:
    """A file of map output."""

    name: str | None  # None for a part of the output itself, which is found by `digest`.
    size: int
    digest: str | None  # None on HDFS, which has checksums of its own.
    metadata: str  # For the engine that wrote it.


@dataclass(frozen=True)
class Segment:
    ranges: Sequence[SegmentRange]
    files: Sequence[SegmentFile]
    counters: dict[str, int]
    line_stats: Sequence[LineStats]

    @property
    def input_bytes(self) -> int:
        return sum(item.end - item.start for item in self.ranges)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(
            [SegmentRange(**fields) for fields in stored["ranges"]],
            [SegmentFile(**fields) for fields in stored["files"]],
            stored["counters"],
            [LineStats(**fields) for fields in stored["line_stats"]],
        )


@dataclass(frozen=True)
class SegmentIndex:
    """All segments of an output. They are valid for one `key` and one set of `dependencies`."""

    key: str = ""
    dependencies: dict[str, Any] = field(default_factory=dict)
    segments: Sequence[Segment] = ()


class SegmentStore:
    """Reads and writes the segments of `output`. Write only inside `output.writing()`."""

    def __init__(self, output: OutputDirectory) -> None:
        self._output, self._file_system = output, output.file_system
        self._directory = output.segment_directory
        self._manifest = output.read_manifest()

    def read_index(self) -> SegmentIndex:
        """Return the index. It is empty if it is damaged, or if the output is absent or reset."""
        if self._manifest and not self._manifest.reset:
            with (
                suppress(OSError, ValueError, KeyError, TypeError),
                self._file_system.open(f"{self._directory}/{INDEX}") as file,
            ):
                digest, _, data = file.read().partition(b"\n")
                if digest == _compute_index_digest(data):
                    stored = json.loads(data)
                    segments = [Segment.from_json(item) for item in stored["segments"]]
                    return SegmentIndex(stored["key"], stored["dependencies"], segments)
        return SegmentIndex()

    def get_path(self, file: SegmentFile) -> str | None:
        if file.name:
            return f"{self._directory}/{file.name}"
        checksums = self._manifest.checksums if self._manifest else {}
        names = (name for name, checksum in checksums.items() if checksum.digest == file.digest)
        return next((f"{self._output.path}/{name}" for name in names), None)

    def is_intact(self, file: SegmentFile) -> bool:
        with suppress(OSError):
            if path := self.get_path(file):
                info = self._file_system.stat(path)
                checksum = FileChecksum(file.digest, None)
                return info.size == file.size and (not file.digest or checksum.matches(info))
        return False

    def add_file(self, path: str, metadata: str, permissions: Permissions) -> SegmentFile:
        """Move the file `path` into the store. Of a part of the output, keep only the digest."""
        info, name = self._file_system.stat(path), None
        digest = compute_digest(info)
        if not posixpath.basename(path).startswith("part-"):
            name = uuid.uuid4().hex
            self._file_system.make_directory(self._directory, permissions)
            self._file_system.restrict(path, permissions)
            self._file_system.rename(path, f"{self._directory}/{name}")
        return SegmentFile(name, info.size, digest, metadata)

    def write_index(self, index: SegmentIndex, permissions: Permissions) -> None:
        """Store `index`, and remove every file that it does not list."""
        if not index.segments:
            self._file_system.remove(self._directory)
            return
        self._file_system.make_directory(self._directory, permissions)
        listed = {file.name for segment in index.segments for file in segment.files}
        self._remove_files(self._file_system.list_file_sizes(self._directory).keys() - listed)
        data = json.dumps(asdict(index)).encode()
        with self._file_system.create_file(f"{self._directory}/{INDEX}", permissions) as file:
            file.write(_compute_index_digest(data) + b"\n" + data)

    def _remove_files(self, names: Iterable[str]) -> None:
        for name in names:
            self._file_system.remove(f"{self._directory}/{name}")


def _compute_index_digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()
