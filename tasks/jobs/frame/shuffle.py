"""Grouping mapped records by key, in bounded memory.

A partition holds one reducer's input. Above its memory limit it spills to buckets on disk, by a
hash of the key, and each bucket is then reduced separately. A bucket that is still too large is
partitioned again. One key cannot be split, so at the last level a bucket is streamed from disk.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import polars as pl

from tasks.errors import NightmillError
from tasks.formats.schema import format_schema

PARTITION_BYTES = 192 << 20
BUCKET_COUNT = 32
MAX_LEVEL = 3


def estimate_memory_bytes(frame: pl.DataFrame) -> int:
    """Return the size of `frame`, with the 16-byte string views that Polars' estimate omits."""
    return int(frame.estimated_size()) + 16 * frame.height * frame.dtypes.count(pl.String())


def batch_by_size[T](
    items: Iterable[T], get_limit: Callable[[], int], get_frame: Callable[[T], pl.DataFrame]
) -> Iterator[list[T]]:
    """Group consecutive `items` of one schema, ending a group once it exceeds `get_limit()`."""
    for _, group in groupby(items, lambda item: get_frame(item).schema):
        batch: list[T] = []
        size = 0
        for item in group:
            batch.append(item)
            size += estimate_memory_bytes(get_frame(item))
            if size > get_limit():
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


def partition_by_key(
    frame: pl.DataFrame, key: Sequence[str], count: int, seed: int = 0
) -> Iterator[tuple[int, pl.DataFrame]]:
    """Yield partitions of `frame` with their indexes below `count`. Equal keys share an index."""
    if missing := [name for name in key if name not in frame]:
        raise NightmillError(
            f"The job's key names the column {missing[0]!r}, but `map` returned only "
            f"{', '.join(frame.columns)}."
        )
    if count == 1 or not key:
        yield 0, frame
        return
    indexed = frame.with_columns(_partition=frame.select(key).hash_rows(seed) % count)
    partitions = indexed.partition_by("_partition", include_key=False, as_dict=True)
    for (index,), partition in partitions.items():
        yield index, partition


def align_columns(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Return `frame` with its columns in the order of `schema`, which must have the same ones."""
    if frame.schema == schema:
        return frame
    if dict(frame.schema) != dict(schema):
        raise NightmillError(
            f"Mapped records have different schemas: ({format_schema(schema)}) and "
            f"({format_schema(frame.schema)}). Select the same columns in `map`."
        )
    return pl.DataFrame(frame[name] for name in schema)


class Partition:
    """One reducer's input. Above `limit` bytes it spills to `directory`. `add` is thread-safe."""

    def __init__(
        self, key: Sequence[str], directory: Path, limit: int = PARTITION_BYTES, level: int = 1
    ) -> None:
        self._key, self._directory, self._limit, self._level = key, directory, limit, level
        self._schema: pl.Schema | None = None
        self._buffer: list[pl.DataFrame] = []
        self._buffer_bytes = 0
        self._files: dict[int, list[Path]] = defaultdict(list)
        self._bucket_bytes: dict[int, int] = defaultdict(int)
        self._lock = threading.Lock()

    def add(self, frame: pl.DataFrame) -> None:
        with self._lock:
            self._schema = self._schema or frame.schema
            self._buffer.append(align_columns(frame, self._schema))
            self._buffer_bytes += estimate_memory_bytes(frame)
            if self._buffer_bytes > (self._limit // 4 if self._files else self._limit):
                self._spill()

    def iter_buckets(self) -> Iterator[pl.LazyFrame]:
        """Yield all added records, in frames that share no key."""
        if not self._files:
            if self._buffer:
                yield pl.concat(self._drain_buffer()).lazy()
            return
        self._spill()
        for bucket, files in self._files.items():
            if self._bucket_bytes[bucket] > self._limit and self._level < MAX_LEVEL:
                directory = self._directory / str(bucket)
                subpartition = Partition(self._key, directory, self._limit, self._level + 1)
                for file in files:
                    subpartition.add(pl.read_ipc(file.read_bytes()))
                    file.unlink()
                yield from subpartition.iter_buckets()
            else:
                yield pl.scan_ipc(files, glob=False, hive_partitioning=False)
                for file in files:
                    file.unlink()

    def _drain_buffer(self) -> list[pl.DataFrame]:
        frames, self._buffer, self._buffer_bytes = self._buffer, [], 0
        return frames

    def _spill(self) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        for frames in batch_by_size(self._drain_buffer(), lambda: self._limit // 4, lambda f: f):
            buckets = partition_by_key(pl.concat(frames), self._key, BUCKET_COUNT, self._level)
            for bucket, records in buckets:
                files = self._files[bucket]
                files.append(self._directory / f"{bucket}-{len(files)}.arrow")
                # The oldest layout stores only these rows' text, not the buffers they point into.
                records.write_ipc(files[-1], compat_level=pl.CompatLevel.oldest())
                self._bucket_bytes[bucket] += estimate_memory_bytes(records)
