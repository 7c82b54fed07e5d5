"""Plain text, and the Polars helpers that the line formats share."""

import io
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from tasks.formats.blocks import Block, InputChunk
from tasks.formats.decoding import decode_chunk
from tasks.formats.interface import (
    FILE_COLUMN,
    Batch,
    LineReader,
    OutputChunk,
    Writer,
    make_file_column,
)
from tasks.formats.line_stats import LineStats


class Text(LineReader):
    """Reads each line as a record. `columns` are any of "file" and "line" (the default)."""

    def __init__(self, *columns: str) -> None:
        if unknown := set(columns) - {FILE_COLUMN, "line"}:
            raise ValueError(f"Text has no column {unknown.pop()!r}, only 'file' and 'line'")
        self.columns = list(columns or ["line"])

    def parse(self, block: Block, encoding: str) -> Batch:
        texts = [decode_to_utf8(chunk, encoding) for chunk in block]
        records = read_lines(b"".join(texts))
        line_stats = count_lines(block, texts, records.height)
        if FILE_COLUMN in self.columns:
            records = records.with_columns(make_file_column(block, line_stats))[self.columns]
        return Batch(records, line_stats)


class Lines(Writer):
    """Writes a frame's only column verbatim, one value per line."""

    def encode(self, rows: pl.DataFrame, separator: str = ",") -> Iterable[OutputChunk]:
        return [OutputChunk(write_csv(rows, quote_style="never"))]


def decode_to_utf8(chunk: InputChunk, encoding: str, errors: str = "strict") -> bytes:
    """Call `decode_chunk` with Polars' UTF-8 validation, which is faster and releases the GIL."""
    return decode_chunk(chunk, encoding, errors, _is_valid_utf8)


def count_lines(block: Block, texts: list[bytes], total: int) -> list[LineStats]:
    """Return a `LineStats` for each chunk of `block`, whose decoded `texts` have `total` lines."""
    counts = [count_line_feeds(text) for text in texts[:-1]]
    counts.append(total - sum(counts))
    return [
        LineStats(chunk.range.path, chunk.offset, len(chunk.data), line_count)
        for chunk, line_count in zip(block, counts, strict=True)
    ]


def count_line_feeds(text: bytes) -> int:
    """Return `text.count(b"\\n")`, several times as fast."""
    return len(text) - len(text.replace(b"\n", b""))


def read_lines(text: bytes) -> pl.DataFrame:
    """Return the lines of `text` as the column `line`."""
    text, added_lines = _hide_zlib_magic(text)
    return pl.read_lines(text).slice(added_lines)


def scan_csv(text: bytes, schema: Mapping[str, Any], **options: Any) -> pl.LazyFrame:
    """Scan `text`, which has no header, with the `options` of `pl.scan_csv`."""
    text, added_lines = _hide_zlib_magic(text)
    return pl.scan_csv(
        text,
        schema=schema,
        has_header=False,
        skip_lines=added_lines,
        raise_if_empty=False,
        **options,
    )


def write_csv(rows: pl.DataFrame, **options: Any) -> bytes:
    """Serialize `rows` without a header, with the `options` of `DataFrame.write_csv`."""
    buffer = io.BytesIO()
    rows.write_csv(buffer, include_header=False, **options)
    return buffer.getvalue()


def join_text(texts: pl.Series, separator: str = "") -> bytes:
    """Return the non-null values of `texts`, joined by `separator`, as UTF-8."""
    text: bytes = texts.str.join(separator).cast(pl.Binary).item()
    return text


def _hide_zlib_magic(text: bytes) -> tuple[bytes, int]:
    """Prepend a line to text such as `x^2`, which Polars would try to decompress as zlib."""
    return (b"\n" + text, 1) if text.startswith(b"x") else (text, 0)


def _is_valid_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or pl.Series([data]).cast(pl.String).len() == 1
    except pl.exceptions.PolarsError:
        return False
