"""Running a job on only the input that is new, together with its stored map output."""

import dis
import hashlib
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

lazy import polars as pl

from tasks.core.incremental.hashing import PrefixHasher
from tasks.core.incremental.plan import NewRange, SegmentPlanner
from tasks.core.incremental.store import Segment, SegmentIndex, SegmentRange, SegmentStore
from tasks.engines.dependencies import find_dependency_change
from tasks.engines.interface import JobResult
from tasks.engines.splits import MIN_SPLIT_BYTES
from tasks.filesystems.permissions import Permissions
from tasks.filesystems.urls import redact_secrets
from tasks.formats.files import FileRange, is_seekable
from tasks.formats.line_stats import get_line_counters
from tasks.jobcode.loader import is_frame_job
from tasks.jobs.map_output import MAX_SIZE_FRACTION, MapOutput
from tasks.targets.directory import OutputDirectory
from tasks.targets.manifest import PART_PREFIX
from tasks.targets.sources import SourceFile

FORMAT = 1  # Of the index and of the engines' files. Another value discards all segments.
MIN_INPUT_BYTES = 64 << 10  # Less is mapped faster than segments are checked.


@dataclass(frozen=True)
class JobTraits:
    """What decides how a job's input may be divided into segments.

    Attributes:
        runtime: Identifies the libraries that write and read the map output.
        is_ordered: Whether the job lacks a combiner, so that the order of records may matter.
        min_splittable_bytes: Smaller files are only read whole. None if all are.
    """

    runtime: str
    is_ordered: bool
    min_splittable_bytes: int | None

    @classmethod
    def from_job(cls, job: Any, engine: str, mappers: int | None) -> Self | None:
        """Return the traits of the job instance `job`, or None if it cannot reuse map output."""
        if is_frame_job(type(job)):
            if job.passes_records and job.combines:  # It accounts for one run's records.
                return None
            return cls(pl.__version__, not job.combines, 0 if job.reads.splittable else None)
        steps = job._steps_desc()
        if (
            engine != "embedded"
            or mappers
            or not steps
            or steps[0].get("mapper", {}).get("type") != "script"
        ):
            return None
        if "reducer" not in steps[0] and ("combiner" in steps[0] or _has_mapper_final(job)):
            return None  # Its rows depend on how the input is split.
        # A mapper may keep state, as when it skips a header, so a file is cut only if a cold run
        # would cut it too, and never if the mapper evidently does.
        min_splittable_bytes = None if _assigns_attributes(job) else MIN_SPLIT_BYTES
        return cls(sys.version, "combiner" not in steps[0], min_splittable_bytes)


class IncrementalJob:
    """One run of a job: `list_inputs` before it, and `merge_result` and `commit` after it.

    Args:
        output: The job's output, beside which the segments are stored.
        files: The job's input.
        encoding: That of `files`.
        traits: Those of the job.
        identity: Everything but `files` that determines the map output, as a JSON value.
        hasher: Computes the digests of `files`.
    """

    def __init__(
        self,
        output: OutputDirectory,
        files: Sequence[SourceFile],
        encoding: str,
        traits: JobTraits,
        identity: object,
        hasher: PrefixHasher,
    ) -> None:
        def is_splittable(file: SourceFile) -> bool:
            limit = traits.min_splittable_bytes
            is_text = is_seekable(file.path, encoding) and not file.path.endswith(".parquet")
            return limit is not None and file.size >= limit and is_text

        self._store, self._hasher, self._output = SegmentStore(output), hasher, output
        self._encoding, self._is_ordered, self._schema = (
            encoding,
            traits.is_ordered,
            files[0].schema,
        )
        key = json.dumps([FORMAT, traits.runtime, encoding, self._schema, identity])
        self._index = SegmentIndex(hashlib.sha256(key.encode()).hexdigest())
        stored = self._store.read_index()
        if stored.key == self._index.key and not find_dependency_change(stored.dependencies):
            self._index = stored
        planner = SegmentPlanner(files, is_splittable, traits.is_ordered, hasher)
        self._items = planner.plan(self._index.segments, self._store.is_intact)
        self._reused = [item for item in self._items if isinstance(item, Segment)]

    @staticmethod
    def is_applicable(files: Sequence[SourceFile]) -> bool:
        """Return whether `files` are large enough, distinct, and have one schema."""
        return (
            sum(file.size for file in files) >= MIN_INPUT_BYTES
            and len({file.path for file in files}) == len(files)
            and len({repr(file.schema) for file in files}) == 1
        )

    @property
    def reused_bytes(self) -> int:
        return sum(segment.input_bytes for segment in self._reused)

    def list_inputs(self) -> list[FileRange]:
        """Return the ranges for the engine: stored map output, and the input that is new."""
        inputs = [file_range for item in self._items for file_range in self._list_ranges(item)]
        if not self._is_ordered:  # A task combines each run of ranges with one segment name.
            inputs.sort(key=lambda file_range: not file_range.segment)
        return inputs

    def merge_result(self, result: JobResult) -> JobResult:
        """Return `result` with the counters, rejects and dependencies of the reused segments."""
        counters = Counter(result.counters)
        for segment in self._reused:
            counters.update(segment.counters)
            counters.update(get_line_counters(segment.line_stats) if segment.line_stats else {})
        counters["reused_input_bytes"] = self.reused_bytes
        dependencies = self._index.dependencies if self._reused else {}
        return replace(
            result,
            counters=dict(counters),
            line_stats=[*(s for seg in self._reused for s in seg.line_stats), *result.line_stats],
            dependencies=_merge_dictionaries(dependencies, result.dependencies),
        )

    def commit(self, result: JobResult, permissions: Permissions) -> None:
        """Store the map output of the merged `result`, and remove the rest of it from staging."""
        segments = list(self._reused)
        new_ranges = [item for item in self._items if isinstance(item, NewRange)]
        for name in dict.fromkeys(output.segment for output in result.map_outputs):
            outputs = [output for output in result.map_outputs if output.segment == name]
            ranges = [self._describe(item) for item in new_ranges if item.segment_name == name]
            if segment := self._store_segment(ranges, outputs, permissions):
                segments.append(segment)
        self._store.write_index(
            SegmentIndex(self._index.key, result.dependencies, segments), permissions
        )
        for path in (path for output in result.map_outputs for path in output.files or ()):
            if not _is_part(path):
                self._output.file_system.remove(path)

    def _list_ranges(self, item: Segment | NewRange) -> Iterator[FileRange]:
        if isinstance(item, Segment):
            for file in item.files:
                path = str(self._store.get_path(file))
                yield FileRange(
                    path, file.size, label=file.metadata, schema=self._schema, is_map_output=True
                )
            return
        file_range = replace(item.file.to_range(self._encoding), segment=item.segment_name)
        if not item.is_whole_file:
            size = item.end - item.start
            file_range = replace(file_range, start=item.start, end=item.end, size=size)
        yield file_range

    def _describe(self, item: NewRange) -> SegmentRange | None:
        """Return the stored form of `item`, or None if its file was edited during the run."""
        digest = self._hasher.get_digest(item.file, item.end)
        if item.file.inode and not digest:
            return None
        path = redact_secrets(item.file.path)
        return SegmentRange(
            path, item.start, item.end, item.is_whole_file, item.file.version, digest
        )

    def _store_segment(
        self,
        ranges: Sequence[SegmentRange | None],
        outputs: Sequence[MapOutput],
        permissions: Permissions,
    ) -> Segment | None:
        """Move the files of `outputs` into the store, if they are complete and worth keeping."""
        known_ranges = [item for item in ranges if item]
        if len(known_ranges) < len(ranges) or any(output.files is None for output in outputs):
            return None
        metadata = {path: text for output in outputs for path, text in (output.files or {}).items()}
        sizes = {path: self._output.file_system.stat(path).size for path in metadata}
        input_bytes = sum(item.end - item.start for item in known_ranges)
        stored_bytes = sum(size for path, size in sizes.items() if not _is_part(path))
        if stored_bytes > MAX_SIZE_FRACTION * input_bytes:
            return None
        files = [self._store.add_file(p, metadata[p], permissions) for p in metadata if sizes[p]]
        if not all(file.name or file.digest for file in files):  # A part on HDFS has no digest.
            return None
        counters: Counter[str] = Counter()
        for output in outputs:
            counters.update(output.counters)
        line_stats = [
            replace(stats, path=redact_secrets(stats.path))
            for output in outputs
            for stats in output.line_stats
        ]
        return Segment(known_ranges, files, dict(counters), line_stats)


def _assigns_attributes(job: Any) -> bool:
    code = getattr(job.steps()[0]["mapper"], "__code__", None)
    return code is None or any(item.opname == "STORE_ATTR" for item in dis.get_instructions(code))


def _has_mapper_final(job: Any) -> bool:
    return bool(job.steps()[0]["mapper_final"])


def _is_part(path: str) -> bool:
    return path.rpartition("/")[2].startswith(PART_PREFIX)


def _merge_dictionaries(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """
    >>> _merge_dictionaries({"a": {"x": 1}, "b": 2}, {"a": {"y": 3}})
    {'a': {'x': 1, 'y': 3}, 'b': 2}
    """
    return first | {
        key: _merge_dictionaries(first.get(key) or {}, value) if isinstance(value, dict) else value
        for key, value in second.items()
    }
