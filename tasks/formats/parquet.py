"""Parquet, as a job's input and as its output."""

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import polars as pl

from tasks.errors import NightmillError
from tasks.filesystems.urls import is_url
from tasks.formats.files import PARQUET_SUFFIX, FileRange, open_input, wrap_read_errors
from tasks.formats.interface import Batch, OutputChunk, Writer
from tasks.formats.line_stats import LineStats
from tasks.formats.schema import TypedReader

ROWS_PER_BATCH = 1 << 18

# From a file's column names and path, to the stored and declared name of each column to read.
type ColumnMatcher = Callable[[Sequence[str], str], dict[str, str]]


class Parquet(TypedReader, Writer):
    """As `reads`, gives all columns or the declared ones. As `writes`, gives `part-*.parquet`."""

    splittable = False
    suffix = PARQUET_SUFFIX
    stores_schema = True

    def read(self, ranges: Iterable[FileRange], encoding: str) -> Iterator[Callable[[], Batch]]:
        return read_parquet(ranges, self, self._match_columns)

    def encode(self, rows: pl.DataFrame, separator: str = ",") -> Iterable[OutputChunk]:
        return [OutputChunk(_serialize(rows), whole=True)] if rows.height else []

    def encode_empty(self, schema: pl.Schema) -> bytes:
        return _serialize(schema.to_frame())

    def _match_columns(self, stored_names: Sequence[str], path: str) -> dict[str, str]:
        if missing := [name for name in self.schema if name not in stored_names]:
            raise NightmillError(
                f"{path} has no column {missing[0]!r}. Its columns are {', '.join(stored_names)}."
            )
        return {name: name for name in self.schema or stored_names}


def is_parquet(path: str) -> bool:
    """Return whether `path` is named like a Parquet file."""
    return path.endswith(PARQUET_SUFFIX)


def read_parquet(
    files: Iterable[FileRange], reader: TypedReader, match_columns: ColumnMatcher
) -> Iterator[Callable[[], Batch]]:
    """Implement `reader.read` for Parquet `files`. Each file yields at least one batch."""
    for file in files:
        with _open_local_copy(file.path) as path, wrap_read_errors(file.name):
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            stored_names = scan.collect_schema().names()
            names = match_columns(stored_names, file.name)
            row_count = scan.select(pl.len()).collect().item()
            scan = scan.select(
                pl.nth(stored_names.index(stored)).alias(name) for stored, name in names.items()
            )
            is_small = row_count <= ROWS_PER_BATCH
            for rows in (
                [scan.collect()] if is_small else scan.collect_batches(chunk_size=ROWS_PER_BATCH)
            ):
                size = file.size * rows.height // max(1, row_count)
                yield partial(_make_batch, reader, file, rows, size)


def _make_batch(reader: TypedReader, file: FileRange, rows: pl.DataFrame, size: int) -> Batch:
    if reader.schema:
        rows = pl.DataFrame(_cast(rows[name], dtype, file) for name, dtype in reader.schema.items())
    stats = LineStats(file.path, 0, size, rows.height)
    return Batch(reader.add_file_column(rows, file.name), [stats])


def _cast(column: pl.Series, dtype: pl.DataType, file: FileRange) -> pl.Series:
    """Cast `column` to `dtype`, unless that fails or truncates a fraction."""
    try:
        result = column.cast(dtype)
        if not (dtype.is_integer() and column.dtype.is_numeric()) or (result == column).all():
            return result
    except pl.exceptions.PolarsError:
        pass
    raise NightmillError(
        f"The column {column.name!r} of {file.name} has type {column.dtype}, and values that are "
        f"not {dtype}. Declare it as {column.dtype}."
    )


def _serialize(rows: pl.DataFrame) -> bytes:
    file = io.BytesIO()
    rows.write_parquet(file)
    return file.getvalue()


@contextmanager
def _open_local_copy(path: str) -> Iterator[str]:
    """Yield `path` if it is local. Otherwise download it to the task's working directory."""
    if not is_url(path):
        yield path
        return
    with tempfile.NamedTemporaryFile(dir=os.getcwd()) as copy:
        with open_input(path) as source, wrap_read_errors(path):
            shutil.copyfileobj(source, copy)
        copy.flush()
        yield copy.name
