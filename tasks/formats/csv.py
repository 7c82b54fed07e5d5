"""CSV files with a header, as spreadsheets and databases save them.

A record may span lines, so a file is read from its start and is never split between mappers.
"""

import csv
import io
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from tasks.errors import NightmillError
from tasks.formats.blocks import MAX_LINE_BYTES, read_chunks
from tasks.formats.csv_header import (
    SEPARATORS,
    find_header,
    find_separator,
    normalize_name,
    read_separator_line,
)
from tasks.formats.csv_records import RecordBlock, RecordSplitter, Span
from tasks.formats.files import FileRange
from tasks.formats.interface import Batch, OutputChunk, Writer
from tasks.formats.line_stats import MAX_SAMPLE_LENGTH, MAX_SAMPLES, LineStats
from tasks.formats.rows import validate_text_types
from tasks.formats.schema import TypedReader
from tasks.formats.text import decode_to_utf8, scan_csv, write_csv
from tasks.formats.values import describe_type, is_parsable, parse_values

_SAMPLE_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class _Header:
    file: FileRange
    names: Sequence[str]
    separator: str
    is_declared: bool  # Whether the file has a `sep=` line.
    is_quoted: bool
    length: int  # In bytes, from the start of the text.

    @property
    def is_padded(self) -> bool:
        """Whether a space follows every separator."""
        return len(self.names) > 1 and all(name.startswith(" ") for name in self.names[1:])


class Csv(TypedReader):
    """Reads CSV files whose separator is a comma, semicolon or tab.

    `Csv()` gives every column of the header as text. A repeated name gets a NUL for each repeat.
    `Csv(id=pl.Int64)` gives the declared columns, and rejects a record with an invalid value.
    """

    splittable = False

    def __init__(self, /, *metadata: str, **schema: Any) -> None:
        super().__init__(*metadata, **schema)
        # Title lines are skipped if they precede a header with these names.
        self.required_names: Collection[str] = list(schema)
        if unsupported := [dtype for dtype in self.schema.values() if not is_parsable(dtype)]:
            raise ValueError(f"Csv cannot read {unsupported[0]}. Read pl.String, and convert it.")

    def read(self, ranges: Iterable[FileRange], encoding: str) -> Iterator[Callable[[], Batch]]:
        for file in ranges:
            yield from self._read_file(file, encoding)

    def _read_file(self, file: FileRange, encoding: str) -> Iterator[Callable[[], Batch]]:
        header, pending, lines_before = None, b"", 0
        for chunk in read_chunks(file, encoding):
            pending += decode_to_utf8(chunk, encoding)
            if header is None:
                header = _read_header(file, pending, self.required_names)
                length = header.length if header else len(pending)
                lines_before, pending = (
                    lines_before + pending.count(b"\n", 0, length),
                    pending[length:],
                )
                if header is None:
                    continue
                splitter = RecordSplitter(
                    file.name, header.separator, len(header.names), header.is_declared
                )
                splitter.has_quoted_cells |= header.is_quoted
            block = splitter.split(pending, lines_before)
            stats = LineStats(
                file.path, chunk.offset, len(chunk.data), 0, lines_before=lines_before
            )
            yield partial(
                self._parse_typed if self.schema else self._parse_text, header, block, stats
            )
            lines_before += block.get_line_index(block.length)
            pending = pending[block.length :]
            if len(pending) > MAX_LINE_BYTES:
                break
        if pending:
            raise NightmillError(
                f"{file.name}, line {lines_before + 1}, has a quote that is not closed within "
                f'{MAX_LINE_BYTES >> 20} MiB. Quote the whole cell, and write the quote as "".'
            )

    def _parse_text(self, header: _Header, block: RecordBlock, stats: LineStats) -> Batch:
        for span in block.too_wide:
            line_number = block.lines_before + block.get_line_index(span.start) + 1
            raise NightmillError(
                f"{header.file.name}, line {line_number}, {_describe_width(header, span)}"
            )
        records = _scan_cells(header, block).collect()
        records.columns = list(header.names)
        stats.lines, stats.skipped = records.height + block.blank_count, block.blank_count
        return Batch(self.add_file_column(records, header.file.name), [stats], header.separator)

    def _parse_typed(self, header: _Header, block: RecordBlock, stats: LineStats) -> Batch:
        indexes = {name: _find_column(header, name) for name in self.schema}
        selection = (pl.nth(index).alias(name) for name, index in indexes.items())
        cells = _scan_cells(header, block).select(selection).collect()
        is_skipped = _find_skipped_rows(header, block, cells, indexes.values())
        reasons = dict.fromkeys(block.unsplit, f"It has no separator {header.separator!r}.")
        columns = []
        for name, dtype in self.schema.items():
            texts = cells[name]
            if header.is_padded:
                texts = texts.str.strip_prefix(" ").replace("", None)
            values, invalid_rows = _parse_cells(texts, dtype, header.separator)
            reason = f"The value of {name!r} is not {describe_type(dtype)}."
            reasons = dict.fromkeys(invalid_rows, reason) | reasons
            columns.append(values)
        records = pl.DataFrame(columns)
        is_rejected = pl.repeat(False, cells.height, eager=True).scatter(list(reasons), True)
        is_rejected &= ~is_skipped
        if is_rejected.any() or is_skipped.any():
            records = records.filter(~(is_rejected | is_skipped))

        stats.lines = cells.height + block.blank_count + len(block.too_wide)
        stats.skipped = block.blank_count + int(is_skipped.sum())
        stats.rejected = int(is_rejected.sum()) + len(block.too_wide)
        samples = [
            *(
                (int(block.starts[row]), reasons[row])
                for row in is_rejected.arg_true()[:MAX_SAMPLES]
            ),
            *((s.start, f"It {_describe_width(header, s)}") for s in block.too_wide[:MAX_SAMPLES]),
        ]
        for start, reason in sorted(samples)[:MAX_SAMPLES]:
            line = block.source[start : block.source.index(b"\n", start)].decode().rstrip("\r")
            stats.samples.append((block.get_line_index(start), line[:MAX_SAMPLE_LENGTH]))
            stats.reason = stats.reason or reason
        return Batch(self.add_file_column(records, header.file.name), [stats], header.separator)


class CsvParts(Writer):
    """Writes CSV parts that each start with the header. Null is an empty cell, and `""` is text."""

    def encode(self, rows: pl.DataFrame, separator: str = ",") -> Iterable[OutputChunk]:
        validate_text_types(rows.schema, "CSV")
        names = pl.DataFrame([[name.rstrip("\0") or None] for name in rows.columns], orient="col")
        # A lone empty cell must be quoted, or its record would be a blank line.
        null = '""' if rows.width == 1 else ""
        header, data = (write_csv(f, separator=separator, null_value=null) for f in (names, rows))
        return [OutputChunk(data, header)]


def _read_header(file: FileRange, data: bytes, required_names: Collection[str]) -> _Header | None:
    """Parse the header at the start of `data`, or return None if `data` is blank."""
    text = data.decode()
    declared, start = read_separator_line(text)
    if not (content := text[start:].lstrip()):
        return None
    start = text.rfind("\n", 0, len(text) - len(content)) + 1
    first_line = text[start : text.index("\n", start)]
    if not first_line.strip(f'{SEPARATORS}| "\r'):
        raise NightmillError(
            f"{file.name}, line {text.count('\n', 0, start) + 1}, is a header without column "
            "names. Name the columns, or delete the line if the header is below it."
        )
    if required_names:
        sample = text[start : start + _SAMPLE_CHARACTERS]
        start += find_header(sample, required_names, declared or SEPARATORS) or 0
    separator = declared or find_separator(text[start : start + _SAMPLE_CHARACTERS], file.name)
    lines = io.StringIO(text[start:], newline="")
    try:
        cells = next(csv.reader(lines, delimiter=separator))
    except csv.Error as error:
        raise NightmillError(f"Cannot read the header of {file.name}: {error}") from None
    names: dict[str, None] = {}
    for name in cells:
        if name.startswith(" ") and (quoted := name.strip()).startswith('"'):
            name = " " + quoted.strip('"')
        while name in names:
            name += "\0"
        names[name] = None
    end = start + lines.tell()
    is_quoted = '"' in text[start:end]
    return _Header(file, [*names], separator, bool(declared), is_quoted, len(text[:end].encode()))


def _scan_cells(header: _Header, block: RecordBlock) -> pl.LazyFrame:
    # Columns are named by index, because Polars expands some names as patterns.
    schema = {str(index): pl.String for index in range(len(header.names))}
    return scan_csv(block.text, schema, separator=header.separator)


def _find_column(header: _Header, name: str) -> int:
    """Return the index of the column `name`. Padding and case count only if one matches exactly."""
    names = [cell.rstrip("\0") for cell in header.names]
    normalize = str if name in names else normalize_name
    indexes = [index for index, cell in enumerate(names) if normalize(cell) == normalize(name)]
    if len(indexes) != 1:
        raise NightmillError(
            f"{header.file.name} has {len(indexes) or 'no'} column{'s' * bool(indexes)} {name!r}. "
            f"Its header has: {', '.join(map(repr, names))[:500]}."
        )
    return indexes[0]


def _find_skipped_rows(
    header: _Header, block: RecordBlock, cells: pl.DataFrame, indexes: Iterable[int]
) -> pl.Series:
    """Return a mask of the records that are empty, or that repeat the header."""
    names = [header.names[index] for index in indexes]
    is_header = pl.all_horizontal(pl.nth(n).eq_missing(name) for n, name in enumerate(names))
    is_empty = pl.all_horizontal(pl.all().fill_null("") == "")
    mask = cells.select(is_header | is_empty).to_series()
    if not mask.any():
        return mask
    is_header = pl.all_horizontal(pl.nth(n).fill_null("") == x for n, x in enumerate(header.names))
    return _scan_cells(header, block).select(is_header | is_empty).collect().to_series()


def _parse_cells(
    cells: pl.Series, dtype: pl.DataType, separator: str
) -> tuple[pl.Series, pl.Series]:
    """Return `cells` as `dtype`, and the indexes of those that are neither empty nor valid."""
    values = parse_values(cells, dtype)
    if values.null_count() == cells.null_count():
        return values, pl.Series(dtype=pl.UInt32)
    indexes = (values.is_null() & cells.is_not_null()).arg_true()
    texts = cells.gather(indexes).str.strip_chars()
    if dtype.is_numeric() and separator != ",":  # A decimal comma, unless it may group thousands.
        is_ambiguous = texts.str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$")
        texts = texts.zip_with(is_ambiguous, texts.str.replace(",", ".", literal=True))
    if dtype.is_integer():  # pandas writes 12 as 12.0 in a column with nulls.
        texts = texts.str.replace(r"(\d)\.0{1,2}$", "$1")
    retried = parse_values(texts, dtype)
    return values.scatter(indexes, retried), indexes.filter(retried.is_null() & (texts != ""))


def _describe_width(header: _Header, span: Span) -> str:
    return (
        f"has {span.cell_count} cells, but the header has {len(header.names)}: "
        f"{', '.join(header.names)[:200]}. A cell that holds {header.separator!r} must be quoted."
    )
