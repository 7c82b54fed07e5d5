"""Sorts a table of any size in bounded memory, by sample sort."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from tasks.jobs.frame.shuffle import batch_by_size, estimate_memory_bytes

BUFFER_BYTES = 96 << 20
BUCKET_BYTES = 16 << 20  # Sorting is several times as fast per row while it fits the CPU's cache.
SAMPLES_PER_BUCKET = 64


def sort_rows(
    read_frames: Callable[[], Iterable[pl.DataFrame]], order: Sequence[pl.Expr], scratch: Path
) -> Iterator[pl.DataFrame]:
    """Yield the rows of `read_frames()` in ascending `order`, in frames of bounded size.

    A table over BUFFER_BYTES is read twice: to sample the bounds of its buckets, and to spill each
    row to its bucket's files in `scratch`. The values of `order` must be distinct for each row.
    """
    frames: list[pl.DataFrame] = []
    byte_count = 0
    for frame in (remaining := iter(read_frames())):
        frames.append(frame)
        if (byte_count := byte_count + estimate_memory_bytes(frame)) > BUFFER_BYTES:
            break
    else:
        yield from [sort_frame(pl.concat(frames), order)] if frames else []
        return

    sort_key = _build_sort_key(order)
    samples = [_sample_rows(frame, sort_key) for frame in chain(frames, remaining)]
    frames.clear()
    bounds = pl.concat(samples).sort()[SAMPLES_PER_BUCKET::SAMPLES_PER_BUCKET]
    with tempfile.TemporaryDirectory(dir=scratch) as directory:
        files: dict[int, list[Path]] = defaultdict(list)
        for batch in batch_by_size(read_frames(), lambda: BUFFER_BYTES, lambda frame: frame):
            rows = pl.concat(batch)
            rows = rows.with_columns(
                _bucket=bounds.search_sorted(rows.select(sort_key).to_series())
            )
            for (bucket,), part in rows.partition_by(
                "_bucket", include_key=False, as_dict=True
            ).items():
                files[bucket].append(Path(directory, f"{bucket}-{len(files[bucket])}"))
                part.write_ipc(files[bucket][-1], compat_level=pl.CompatLevel.oldest())
        for bucket in sorted(files):
            yield sort_frame(pl.concat(pl.read_ipc(p.read_bytes()) for p in files[bucket]), order)


def sort_frame(rows: pl.DataFrame, order: Sequence[pl.Expr]) -> pl.DataFrame:
    """Sort `rows` by `order` as one struct, which Polars does faster than by several columns."""
    return rows[rows.select(_build_sort_key(order)).to_series().arg_sort()]


def _build_sort_key(order: Sequence[pl.Expr]) -> pl.Expr:
    return pl.struct(value.alias(str(index)) for index, value in enumerate(order))


def _sample_rows(frame: pl.DataFrame, sort_key: pl.Expr) -> pl.Series:
    """Return the keys of random rows of `frame`, in proportion to its size in memory."""
    count = 1 + estimate_memory_bytes(frame) * SAMPLES_PER_BUCKET // BUCKET_BYTES
    sample = frame.sample(min(count, frame.height), seed=0)
    # A sample's strings point into the buffers of `frame`, which a copy lets go.
    return pl.DataFrame(sample.rows(), sample.schema, orient="row").select(sort_key).to_series()
