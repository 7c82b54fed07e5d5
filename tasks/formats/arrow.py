"""Passes columns between Polars and the compiled modules without copying them."""

from array import array
from collections.abc import Buffer, Iterator
from typing import Any

import nanoarrow as na
import polars as pl

# The length, null count, validity bitmap, items and data buffer of a column.
type ExportedColumn = tuple[int, int, Buffer, Buffer, Buffer]
# The offset of an Arrow array, and the addresses of its buffers.
type ArrayAddresses = tuple[int, bytes]

_INT64, _STRING_VIEW = na.c_schema(na.int64()), na.c_schema(na.string_view())


def make_series(name: str, dtype: Any, column: ExportedColumn, data: bytes = b"") -> pl.Series:
    """Return `column` as a Series of `dtype`. `data`, if given, is what its views point into."""
    length, null_count, validity, items, heap = column
    if not length:
        return pl.Series(name, dtype=dtype)
    buffers = [validity if null_count else None, items]
    if dtype == pl.String:
        heap = data or heap
        buffers += [heap, array("q", [memoryview(heap).nbytes])]
    schema = _STRING_VIEW if dtype == pl.String else _INT64
    exported = na.c_array_from_buffers(schema, length, buffers, null_count, validation_level="none")
    return pl.Series(exported).alias(name).cast(dtype)


def iterate_arrays(frame: pl.DataFrame) -> Iterator[tuple[int, list[ArrayAddresses]]]:
    """Yield the row count and columns of each chunk of `frame`, which has strings and Int64s.

    The addresses are valid until the next chunk is requested.
    """
    start = 0
    for length in frame.to_series().chunk_lengths():  # Exporting several chunks would copy them.
        yield from _iterate_stream(na.c_array_stream(frame.slice(start, length)))
        start += length


def _iterate_stream(stream: Any) -> Iterator[tuple[int, list[ArrayAddresses]]]:
    if unsupported := {field.format for field in stream.get_schema().children} - {"vu", "l"}:
        raise TypeError(f"Expected string views and Int64, not the Arrow formats {unsupported}")
    for chunk in stream:
        columns = [
            (chunk.offset + column.offset, array("Q", column.buffers).tobytes())
            for column in chunk.children
        ]
        yield chunk.length, columns
