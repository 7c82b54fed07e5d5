"""The Parquet files of the history and the aggregates, which are many, small and alike."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from tasks.errors import NightmillError
from tasks.filesystems import open_bytes
from tasks.formats.blocks import BLOCK_BYTES
from tasks.formats.files import FileRange
from tasks.formats.interface import Batch, OutputChunk, Reader
from tasks.formats.line_stats import LineStats

BATCH_BYTES = 32 << 20  # Uncompressed.


class ParquetReader(Reader):
    """Reads `columns` of the rows that match `predicate`. Small files share a batch.

    Args:
        schema: The files' columns. A column that a file lacks is read as null.
        columns: Names from `schema`, or `label` for the label of the file's range.
    """

    splittable = False

    def __init__(
        self, schema: Mapping[str, Any], *columns: str, predicate: pl.Expr | bool = True
    ) -> None:
        self._schema, self._columns, self._predicate = schema, columns, predicate

    def read(self, ranges: Iterable[FileRange], encoding: str) -> Iterator[Callable[[], Batch]]:
        files: list[FileRange] = []
        byte_count = 0
        for file in ranges:
            size = _estimate_uncompressed_bytes(file.size)
            if files and (file.label != files[0].label or byte_count + size > BATCH_BYTES):
                yield partial(self._parse_files, files)
                files, byte_count = [], 0
            if file.size:  # An output without rows is one empty file.
                files.append(file)
                byte_count += size
        if files:
            yield partial(self._parse_files, files)

    def _parse_files(self, files: Sequence[FileRange]) -> Batch:
        contents = [_read_file(file.path) for file in files]
        try:
            rows = pl.scan_parquet(contents, schema=dict(self._schema), missing_columns="insert")
            rows = rows.filter(self._predicate).with_columns(label=pl.lit(files[0].label))
            records = rows.select(self._columns).collect()
        except pl.exceptions.PolarsError as error:
            for file in files if len(files) > 1 else ():
                self._parse_files([file])  # Raises for the file that is at fault.
            raise NightmillError(
                f"Cannot read {files[0].path} as Parquet: {str(error).splitlines()[0]}"
            ) from None
        byte_count = sum(map(len, contents))
        return Batch(records, [LineStats(files[0].path, 0, byte_count, records.height)])


def encode_parquet(rows: pl.DataFrame, **options: Any) -> OutputChunk:
    """Return `rows` as one part file, written with the `options` of `write_parquet`."""
    buffer = io.BytesIO()
    rows.write_parquet(buffer, **options)
    return OutputChunk(buffer.getvalue(), whole=True)


def _estimate_uncompressed_bytes(file_size: int) -> int:
    """A history file can be very compressible, but holds at most one block of log lines."""
    return max(4 * file_size, min(50 * file_size, BLOCK_BYTES))


def _read_file(path: str) -> bytes:
    with open_bytes(path) as file:
        return file.read()
