"""The shuffle: an external merge sort, in bounded memory.

Each sort buffer is written as a run: a file of sorted blocks, with an index of their first keys.
From the indexes every reducer is given a range of keys, and reads only that range of each run.
As under mrjob's local runners, the parts are therefore sorted from the first to the last.
"""

import marshal
import os
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, groupby
from pathlib import Path
from typing import Any, NamedTuple, Self

from tasks.engines.record.sort_buffers import (
    Block,
    ValueChunk,
    get_key,
    get_text,
    split_into_blocks,
)

FAN_IN = 32  # The maximum number of runs in one merge.


class IndexEntry(NamedTuple):
    """The location of a block in a run."""

    first_key: str
    offset: int
    size: int


@dataclass(frozen=True)
class SortedRun:
    """The chunks of a file whose keys are at least `low` and less than `high`."""

    path: Path
    index: Sequence[IndexEntry]
    low: str = ""
    high: str | None = None

    @classmethod
    def write(cls, blocks: Iterable[Block], directory: Path) -> Self:
        handle, path = tempfile.mkstemp(prefix="run-", dir=directory)
        with os.fdopen(handle, "wb") as file:
            index = [IndexEntry(b[0][0], file.tell(), file.write(marshal.dumps(b))) for b in blocks]
        return cls(Path(path), index)

    def select_range(self, low: str, high: str | None) -> Self:
        start, end = _find_bounds(self.index, low, high)
        return replace(self, index=self.index[max(start - 1, 0) : end], low=low, high=high)

    def __iter__(self) -> Iterator[Block]:
        with self.path.open("rb") as file:
            for entry in self.index:
                file.seek(entry.offset)
                block = marshal.loads(file.read(entry.size))
                if selected := block[slice(*_find_bounds(block, self.low, self.high))]:
                    yield selected


def get_stored_size(runs: Iterable[SortedRun]) -> int:
    return sum(entry.size for run in runs for entry in run.index)


def partition_runs(runs: Sequence[SortedRun], count: int) -> list[list[SortedRun]]:
    """Divide the keys of `runs` into at most `count` ranges of about equal size."""
    partition_size = get_stored_size(runs) / count
    lows, last, offset = [""], None, 0
    for entry in sorted(entry for run in runs for entry in run.index):
        if offset >= partition_size * len(lows) and entry.first_key != last:
            lows.append(entry.first_key)
        last = entry.first_key
        offset += entry.size
    ranges = zip(lows, [*lows[1:], None], strict=True)
    return [[run.select_range(low, high) for run in runs] for low, high in ranges]


def merge_runs(runs: Sequence[SortedRun], directory: Path, sort_values: bool) -> Iterator[Block]:
    """Yield all chunks in key order. Values keep the order of `runs` unless `sort_values`."""
    runs = [run for run in runs if run.index]
    while len(runs) > FAN_IN:
        groups = batched(runs, FAN_IN, strict=False)
        runs = [
            SortedRun.write(merge_runs(group, directory, sort_values), directory)
            for group in groups
        ]
    if len(runs) == 1:
        yield from runs[0]
    elif sort_values:
        for records in _merge_blocks(
            [map(_split_values, run) for run in runs], lambda record: record
        ):
            yield from map(_join_values, split_into_blocks(records))
    else:
        for chunks in _merge_blocks(runs, get_key):
            yield from split_into_blocks(chunks)


def _merge_blocks(
    sources: Sequence[Iterable[Block]], by: Callable[[ValueChunk], Any]
) -> Iterator[Block]:
    """Merge `sources` stably, one block at a time.

    The block with the smallest last key is output whole, with all chunks that sort before its end.
    """
    streams = [iter(source) for source in sources]
    heads = {i: block for i, stream in enumerate(streams) if (block := next(stream, None))}
    while heads:
        last, first_to_end = min((by(block[-1]), i) for i, block in heads.items())
        merged = []
        for i, block in heads.items():
            end = (bisect_right if i <= first_to_end else bisect_left)(block, last, key=by)
            merged += block[:end]
            del block[:end]
        merged.sort(key=by)
        yield merged
        if block := next(streams[first_to_end], None):
            heads[first_to_end] = block
        else:
            del heads[first_to_end]


def _find_bounds(items: Sequence[Any], low: str, high: str | None) -> tuple[int, int]:
    end = len(items) if high is None else bisect_left(items, high, key=get_key)
    return bisect_left(items, low, key=get_key), end


def _split_values(block: Block) -> Block:
    """Return one chunk for each value."""
    return [(key, value) for key, text in block for value in text.split("\n")]


def _join_values(block: Block) -> Block:
    return [(key, "\n".join(map(get_text, group))) for key, group in groupby(block, get_key)]
