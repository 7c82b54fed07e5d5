"""Deciding which segments a run reuses, and which input ranges form its new segments."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

from tasks.core.incremental.hashing import PrefixHasher
from tasks.core.incremental.store import Segment, SegmentFile, SegmentRange
from tasks.filesystems.urls import is_url, redact_secrets
from tasks.targets.sources import SourceFile

LINE_SEARCH_BYTES = 64 << 10
MAX_NEW_SEGMENTS = 8
MAX_SEGMENTS = 32
# Small segments are compacted by mapping their input again, as one segment.
COMPACTION_COUNT = 5
MAX_COMPACTION_FRACTION = 0.1  # Of the input.


@dataclass
class NewRange:
    """Bytes `start` to `end` of `file`, which this run maps."""

    file: SourceFile
    start: int
    end: int
    is_whole_file: bool = False
    is_unfinished_line: bool = False  # It may grow, and so belongs to no stored segment.
    segment_name: str = ""


@dataclass
class SegmentPlanner:
    """Plans one run of a job over `files`.

    Attributes:
        is_splittable: Returns whether a file can be read from any line.
        is_ordered: Whether map output must be in input order, as for a job without a combiner.
    """

    files: Sequence[SourceFile]
    is_splittable: Callable[[SourceFile], bool]
    is_ordered: bool
    hasher: PrefixHasher
    _files_by_path: dict[str, SourceFile] = field(init=False)

    def __post_init__(self) -> None:
        self._files_by_path = {redact_secrets(file.path): file for file in self.files}

    def plan(
        self, stored: Sequence[Segment], is_intact: Callable[[SegmentFile], bool]
    ) -> list[Segment | NewRange]:
        """Return the reused segments and the new ranges, which cover the input once, in order."""
        line_ends = {file: self._find_last_line_end(file) for file in self.files}
        ranges_by_path = _group_ranges_by_path(stored)
        offsets = {}
        for path, file in self._files_by_path.items():
            known = ranges_by_path.get(path, [])
            offsets[file] = [line_ends[file] or 0, *(n for r in known for n in (r.start, r.end))]
            if any(item.version != file.version for item in known):
                self.hasher.submit(file, offsets[file])
        valid = [
            self._refresh_versions(segment)
            for segment in stored
            if all(map(self._is_unchanged, segment.ranges)) and all(map(is_intact, segment.files))
        ]
        if self.is_ordered:
            valid = [segment for segment in valid if self._is_contiguous(segment)]
        # Files that change or go will do so again, and smaller segments then lose less.
        is_fine_grained = self.is_ordered or len(valid) < len(stored)
        items = list(self._list_items(self._compact(valid), line_ends))
        _assign_segment_names(items, MAX_NEW_SEGMENTS if is_fine_grained else 1, self.is_ordered)
        for item in items:
            if isinstance(item, NewRange):
                self.hasher.submit(item.file, offsets[item.file])
        return items

    def _find_last_line_end(self, file: SourceFile) -> int | None:
        """Return the offset after the last line feed, or None if `file` is only read whole."""
        if is_url(file.path) or not self.is_splittable(file):
            return None
        start = max(0, file.size - LINE_SEARCH_BYTES)
        with suppress(OSError), open(file.path, "rb", buffering=0) as stream:
            if os.pread(stream.fileno(), 1, max(0, file.size - 1)) == b"\n":
                return file.size
            # Cutting the last line off each of many small files would cost more than it saves.
            data = os.pread(stream.fileno(), file.size - start, start) if start else b""
            if length := data.rfind(b"\n") + 1:
                return start + length
        return None

    def _is_unchanged(self, item: SegmentRange) -> bool:
        file = self._files_by_path.get(item.path)
        if file is None or file.size < item.end:
            return False
        if file.size > item.end and (item.is_whole_file or not self.is_splittable(file)):
            return False
        if item.version == file.version:
            return True
        return item.digest is not None and self.hasher.get_digest(file, item.end) == item.digest

    def _refresh_versions(self, segment: Segment) -> Segment:
        ranges = [replace(r, version=self._files_by_path[r.path].version) for r in segment.ranges]
        return replace(segment, ranges=ranges)

    def _is_contiguous(self, segment: Segment) -> bool:
        """Return whether no other input lies between the ranges of `segment`."""
        indexes = {path: index for index, path in enumerate(self._files_by_path)}
        return all(
            (first.path, first.end) == (second.path, second.start)
            or (
                indexes[first.path] + 1 == indexes[second.path]
                and (first.end, second.start) == (self._files_by_path[first.path].size, 0)
            )
            for first, second in pairwise(segment.ranges)
        )

    def _compact(self, segments: list[Segment]) -> list[Segment]:
        """Return `segments` without the smallest ones, if enough of those are cheap to map."""
        segments = sorted(segments, key=lambda segment: segment.input_bytes)
        budget = MAX_COMPACTION_FRACTION * sum(file.size for file in self.files)
        count = sum(size <= budget for size in accumulate(s.input_bytes for s in segments))
        if len(segments) > MAX_SEGMENTS - MAX_NEW_SEGMENTS:
            count = max(count, len(segments) - MAX_SEGMENTS // 2)
        return segments[count:] if count >= COMPACTION_COUNT else segments

    def _list_items(
        self, reused: Sequence[Segment], line_ends: dict[SourceFile, int | None]
    ) -> Iterator[Segment | NewRange]:
        first_ranges = {segment.ranges[0]: segment for segment in reused}
        ranges_by_path = _group_ranges_by_path(reused)
        for path, file in self._files_by_path.items():
            position, line_end = 0, line_ends[file]
            for item in ranges_by_path.get(path, []):
                if position < item.start:
                    yield NewRange(file, position, item.start)
                if item in first_ranges:
                    yield first_ranges[item]
                position = item.end
            if path not in ranges_by_path and line_end is None:
                yield NewRange(file, 0, file.size, is_whole_file=True)
                continue
            if line_end and position < line_end:
                yield NewRange(file, position, line_end)
                position = line_end
            if position < file.size:
                yield NewRange(file, position, file.size, is_unfinished_line=True)


def _group_ranges_by_path(segments: Sequence[Segment]) -> dict[str, list[SegmentRange]]:
    ranges = defaultdict(list)
    for item in sorted((r for s in segments for r in s.ranges), key=lambda item: item.start):
        ranges[item.path].append(item)
    return dict(ranges)


def _assign_segment_names(items: list[Segment | NewRange], count: int, is_ordered: bool) -> None:
    """Divide the new ranges among about `count` segments, of similar size and in input order."""
    new_ranges = [item for item in items if isinstance(item, NewRange)]
    segment_bytes = sum(item.end - item.start for item in new_ranges) // count + 1
    position, gap_index = 0, 0
    for item in items:
        if isinstance(item, Segment) or item.is_unfinished_line:
            gap_index += is_ordered
        else:
            if gap_index < MAX_NEW_SEGMENTS:
                item.segment_name = f"{gap_index}-{position // segment_bytes}"
            position += item.end - item.start
