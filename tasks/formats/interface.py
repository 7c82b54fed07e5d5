"""Base classes: a reader turns file ranges into batches, and a writer turns frames into bytes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import polars as pl

from tasks.formats.blocks import Block, InputChunk, group_into_blocks, read_chunks
from tasks.formats.files import FileRange, StoredSchema
from tasks.formats.line_stats import LineStats

FILE_COLUMN = "file"


@dataclass(frozen=True)
class Batch:
    """Parsed records, and the statistics of the chunks that they came from."""

    records: pl.DataFrame
    line_stats: list[LineStats]
    separator: str = ","  # Of CSV input, so that the output can keep it.


class Reader(ABC):
    """An input format. A subclass implements `read`, and may override the other methods."""

    splittable = True  # Whether reading can start at any line of a file.

    @abstractmethod
    def read(self, ranges: Iterable[FileRange], encoding: str) -> Iterator[Callable[[], Batch]]:
        """Read `ranges` in order, and yield a thread-safe function that parses each batch."""

    def bind_schemas(self, schemas: Sequence[StoredSchema | None]) -> Self:
        """Return the reader for a job whose input files have these distinct `schemas`."""
        return self

    def make_empty_records(self) -> pl.DataFrame | None:
        """Return a frame with this reader's columns and no rows, or None if they are unknown."""
        return None


class LineReader(Reader):
    """A format with one record per line. A subclass implements `parse`."""

    def read(self, ranges: Iterable[FileRange], encoding: str) -> Iterator[Callable[[], Batch]]:
        chunks = (chunk for file_range in ranges for chunk in read_chunks(file_range, encoding))
        for block in group_into_blocks(chunks):
            yield partial(self.parse, block, encoding)

    def make_empty_records(self) -> pl.DataFrame | None:
        return self.parse([InputChunk(FileRange("", 0), b"", 0)], "utf-8").records

    @abstractmethod
    def parse(self, block: Block, encoding: str) -> Batch:
        """Return the records of `block` in input order, with one `LineStats` per chunk."""


@dataclass(frozen=True)
class OutputChunk:
    """Output bytes. Consecutive chunks with the same header share a part file."""

    data: bytes
    header: bytes = b""
    whole: bool = False  # Whether `data` is a complete file, which shares its part with no chunk.


class Writer(ABC):
    """An output format. A subclass implements `encode`."""

    suffix = ""  # Of the part files' names.
    stores_schema = False  # Whether `scan_parts` can read the parts, given their schema.

    @abstractmethod
    def encode(self, rows: pl.DataFrame, separator: str = ",") -> Iterable[OutputChunk]:
        """Serialize `rows`. `separator` is that of the CSV input, if any."""

    def encode_empty(self, schema: pl.Schema) -> bytes | None:
        """Return the only part of an output without rows, or None if an empty file is valid."""
        return None


def make_file_column(block: Block, line_stats: Sequence[LineStats]) -> pl.Series:
    """Return the `file` column for the records of `block`, which must be in input order."""
    return pl.concat(
        pl.repeat(chunk.range.name, stats.record_count, dtype=pl.String, eager=True)
        for chunk, stats in zip(block, line_stats, strict=True)
    ).alias(FILE_COLUMN)
