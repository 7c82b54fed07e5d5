"""The input of a plain job: the lines that each mapper gets, and how they are decoded."""

import posixpath
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path

from tasks.filesystems.urls import is_url
from tasks.formats.decoding import read_utf8
from tasks.formats.files import FileRange, get_decompressor, is_seekable, open_input

MIN_SPLIT_BYTES = 1 << 20
MAX_SPLIT_BYTES = 64 << 20


@dataclass(frozen=True)
class Decoding:
    """How input is converted to UTF-8. The default leaves invalid bytes as they are stored."""

    encoding: str = "utf-8"
    errors: str = "surrogateescape"

    def read_blocks(self, file_range: FileRange) -> Iterator[bytes]:
        """Yield `file_range` as blocks of lines, each of which ends in a line feed."""
        return read_utf8(file_range, self.encoding, self.errors)


def choose_task_count(size: int, cores: int) -> int:
    """Return the number of tasks for `size` bytes: a multiple of `cores`, unless `size` is small.

    >>> [choose_task_count(size, 4) for size in (1000, 100 << 20, 300 << 20)]
    [1, 4, 8]
    """
    rounds = size // (cores * MAX_SPLIT_BYTES) + 1
    return min(cores * rounds, size // MIN_SPLIT_BYTES + 1)


def split_inputs(
    inputs: Sequence[FileRange], mappers: int | None, cores: int, encoding: str
) -> list[FileRange]:
    """Split `inputs` into about `mappers` ranges, or by default enough to occupy `cores`.

    >>> [(s.start, s.end) for s in split_inputs([FileRange("a", 90)], 3, 8, "utf-8")]
    [(0, 30), (30, 60), (60, 90)]
    """
    total_size = sum(file_range.size for file_range in inputs if not file_range.is_map_output)
    mappers = mappers or choose_task_count(total_size, cores)
    splits = []
    for file_range in inputs:
        count = min(round(mappers * file_range.size / (total_size or 1)), file_range.size)
        if count < 2 or file_range.is_map_output or not is_seekable(file_range.path, encoding):
            splits.append(file_range)
            continue
        offsets = [file_range.start + file_range.size * i // count for i in range(count + 1)]
        splits += [replace(file_range, size=b - a, start=a, end=b) for a, b in pairwise(offsets)]
    return splits


def pack_splits(splits: Sequence[FileRange], task_count: int) -> list[list[int]]:
    """Group the indexes of consecutive `splits` into about `task_count` tasks of similar size.

    >>> pack_splits([FileRange("a", size) for size in (10, 10, 10, 10, 40)], 2)
    [[0, 1, 2, 3], [4]]
    """
    if len(splits) <= task_count:
        return [[index] for index in range(len(splits))]
    total_size, offset = sum(split.size + 1 for split in splits), 0
    keys = []
    for index, split in enumerate(splits):
        # A task maps one segment, and each file of kept map output has a task of its own.
        keys.append(
            (offset * task_count // total_size, split.segment, split.is_map_output and -1 - index)
        )
        offset += split.size + 1
    return [list(indexes) for _, indexes in groupby(range(len(splits)), keys.__getitem__)]


def localize_whole_file(path: str, directory: Path) -> str:
    """Return a local, decompressed file for `mapper_raw`: `path`, or a copy in `directory`."""
    if not (is_url(path) or get_decompressor(path)):
        return path
    name = posixpath.basename(path.partition("?")[0] if is_url(path) else path) or "input"
    copy = directory / f"whole-{Path(name).stem if get_decompressor(path) else name}"
    with open_input(path) as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return str(copy)
