"""Splitting CSV text into records, and rewriting irregular ones as RFC 4180 for Polars.

NumPy verifies a block that is regular throughout. Any other block is tokenized in Python. Quoting
that allows two readings is an error, because the wrong one would move values between columns.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from tasks.errors import NightmillError

_QUOTE, _CR, _LF = b'"\r\n'
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_BLANK_LINES = re.compile(rb"(?:\n++|\r\n)++")


class Span(NamedTuple):
    """A record's offsets in its block's source text, and its number of cells."""

    start: int
    end: int
    cell_count: int


@dataclass
class RecordBlock:
    """The complete records at the start of `source`."""

    source: bytes
    lines_before: int  # In the file.
    length: int = 0  # Of the part of `source` that holds complete records.
    text: bytes = b""  # The records as RFC 4180, all of the header's width.
    starts: Sequence[int] | npt.NDArray[np.intp] = ()  # Of each record of `text`, in `source`.
    blank_count: int = 0
    has_literal_quotes: bool = False  # Whether an unquoted cell holds a quote.
    too_wide: list[Span] = field(default_factory=list)  # Not in `text`.
    unsplit: list[int] = field(default_factory=list)  # Indexes of the padded one-cell records.

    def get_line_index(self, offset: int) -> int:
        """Return the index in this block of the line at `offset` in `source`."""
        return _count_line_feeds(memoryview(self.source)[:offset])


class RecordSplitter:
    """Splits the blocks of the file `path` into records of `width` cells."""

    def __init__(self, path: str, separator: str, width: int, is_declared: bool) -> None:
        """`is_declared` says that the file has a `sep=` line, so its quotes are RFC 4180's."""
        self._path, self._separator, self._width = path, separator.encode(), width
        self._is_declared = is_declared
        self.has_quoted_cells = is_declared  # Whether a record has shown that quotes are syntax.
        delimiter = re.escape(self._separator)
        cell = rb'(?:%b|[^"\r\n%b]*+)' % (_QUOTED, delimiter)
        self._regular_record = re.compile(
            rb"(?![\r\n])(?:%b%b){%d}%b\r?\n" % (cell, delimiter, width - 1, cell)
        )
        self._quoted_cell = re.compile(rb" *(%b) *" % _QUOTED)
        self._literal_cell = re.compile(rb"[^\r\n%b]*" % delimiter)
        self._escaped_quote = re.compile(rb'\\" *[\r\n%b]' % delimiter)
        self._backslash_quote = re.compile(rb'\\""[\r\n%b]' % delimiter)

    def split(self, source: bytes, lines_before: int) -> RecordBlock:
        """Split `source`, which starts at a record and ends in a line feed."""
        block = RecordBlock(source, lines_before)
        # With one column, the regular check could not tell an empty cell from a blank line.
        ends = find_record_ends(source, self._separator, self._width) if self._width > 1 else None
        if ends is None or self._needs_quote_check(source, len(ends)):
            self._tokenize(block)
        elif len(ends):
            block.length = int(ends[-1])
            block.text, block.starts = source[: block.length], np.append(0, ends[:-1])
        return block

    def _needs_quote_check(self, source: bytes, record_count: int) -> bool:
        if self._is_declared or _QUOTE not in source:
            return False
        if self.has_quoted_cells and not (b"\\" in source and self._backslash_quote.search(source)):
            return False
        return _count_line_feeds(source) != record_count

    def _tokenize(self, block: RecordBlock) -> None:
        source, width = block.source, self._width
        records: list[tuple[Span, bytes]] = []
        ambiguous: list[Span] = []
        start = 0
        while start < len(source):
            if match := _BLANK_LINES.match(source, start):
                block.blank_count, start = block.blank_count + match[0].count(b"\n"), match.end()
                continue
            if match := self._regular_record.match(source, start):
                span, record = Span(start, match.end(), width), match[0]
            elif parsed := self._read_cells(block, start):
                span, cells = parsed
                record = self._separator.join([*cells, *[b""] * width][:width]) + b"\n"
                if len(cells) == 1 and not cells[0].strip(b'" \t' if width > 1 else b""):
                    block.blank_count, record = block.blank_count + 1, b""
                elif any(cell.strip(b'" \t') for cell in cells[width:]):
                    block.too_wide.append(span)
                    record = b""
            else:
                break
            if record:
                records.append((span, record))
                if self._is_ambiguous(block, span):
                    ambiguous.append(span)
            start = span.end
        if block.has_literal_quotes and (escaped := self._escaped_quote.search(source)):
            raise self._make_error(
                block, escaped.start(), 'has a quote escaped as \\". Write it as "" instead.'
            )
        if ambiguous and not self.has_quoted_cells:
            raise self._make_ambiguity_error(block, ambiguous[0])
        # Extra empty cells are padding only if all records have them. Otherwise they may come from
        # an unquoted separator.
        if len({span.cell_count for span, _ in records if span.cell_count >= width}) > 1:
            block.too_wide += [span for span, _ in records if span.cell_count > width]
            block.too_wide.sort()
            records = [(span, record) for span, record in records if span.cell_count <= width]
        block.length, block.text = start, b"".join(record for _, record in records)
        block.starts = [span.start for span, _ in records]
        block.unsplit = [n for n, (span, _) in enumerate(records) if span.cell_count == 1 < width]

    def _read_cells(self, block: RecordBlock, start: int) -> tuple[Span, list[bytes]] | None:
        """Return the record at `start` with its cells in RFC 4180, or None if it is incomplete."""
        source, position, cells = block.source, start, []
        while True:
            literal = self._literal_cell.match(source, position)
            assert literal
            cell, end = literal[0], literal.end()
            if _QUOTE in cell:
                cell = b'"%b"' % cell.replace(b'"', b'""')
            if literal[0].lstrip(b" ").startswith(b'"'):
                if not (quoted := self._quoted_cell.match(source, position)):
                    return None
                if source[quoted.end()] in b"\r\n" + self._separator:
                    cell, end = quoted[1], quoted.end()
                elif quoted.end() > end or quoted[1].endswith(b'\\"'):
                    raise self._make_error(
                        block,
                        position,
                        "has a quoted cell with text after its closing quote. "
                        'Quote the whole cell, and write each quote inside it as "".',
                    )
            if end == literal.end() and cell != literal[0].strip(b" ") and _QUOTE in cell:
                block.has_literal_quotes = True
            cells.append(cell)
            position = end + 1
            if source[end:position] != self._separator:
                position += source.startswith(b"\r\n", end)
                return Span(start, position, len(cells)), cells

    def _is_ambiguous(self, block: RecordBlock, span: Span) -> bool:
        """Return whether the record at `span` also fits the header if its quotes are text."""
        record = block.source[span.start : span.end]
        if self._is_declared or _QUOTE not in record or self._width == 1:
            return False
        lines = record.splitlines()
        fits = all(lines[index].count(self._separator) == self._width - 1 for index in (0, -1))
        joins_cells = len(lines) > 1 or span.cell_count < self._width
        if joins_cells and self._backslash_quote.search(record):
            raise self._make_ambiguity_error(block, span)
        self.has_quoted_cells |= span.cell_count == self._width and not fits
        return fits and joins_cells

    def _make_ambiguity_error(self, block: RecordBlock, span: Span) -> NightmillError:
        return self._make_error(
            block,
            span.start,
            "has a quote that may be text, or may open a cell that includes the cells after it. "
            'If it is text, quote its cell and write it as "". Otherwise add the first line '
            f"{'sep=' + self._separator.decode()!r}, which declares standard quoting.",
        )

    def _make_error(self, block: RecordBlock, offset: int, problem: str) -> NightmillError:
        line_number = block.lines_before + block.get_line_index(offset) + 1
        return NightmillError(f"{self._path}, line {line_number}, {problem}")


def find_record_ends(text: bytes, separator: bytes, width: int) -> npt.NDArray[np.intp] | None:
    r"""Return each complete record's end, or None unless all are RFC 4180 with `width` cells.

    >>> find_record_ends(b'a,"b""\n"\r\nc,"open\n', b",", 2)
    array([10])
    >>> find_record_ends(b'5" disk,b\n', b",", 2), find_record_ends(b"a,b\n\n", b",", 2)
    (None, None)
    """
    data, delimiter = np.frombuffer(text, np.uint8), ord(separator)
    rare_bytes = [byte for byte in (_QUOTE, _CR) if byte in text]
    offsets = np.flatnonzero(_is_any(data, _LF, delimiter, *rare_bytes))
    marks = data[offsets]
    if _QUOTE in rare_bytes:
        is_quote = marks == _QUOTE
        # A doubled quote closes the cell and reopens it, so quotes alternate between the two.
        quotes = offsets[np.flatnonzero(is_quote)]
        if not (
            _is_any(data[quotes[0::2] - 1], _QUOTE, _LF, delimiter).all()
            and _is_any(data[quotes[1::2] + 1], _QUOTE, _CR, _LF, delimiter).all()
        ):
            return None
        unquoted = np.flatnonzero(~(np.logical_xor.accumulate(is_quote) | is_quote))
        offsets, marks = offsets[unquoted], marks[unquoted]
    end_indexes = np.flatnonzero(marks == _LF)
    ends: npt.NDArray[np.intp] = offsets[end_indexes] + 1
    has_cr = data[ends - 2] == _CR if _CR in rare_bytes else 0
    is_regular = (
        np.count_nonzero(marks == _CR) == np.count_nonzero(has_cr)
        and (np.diff(end_indexes, prepend=-1) == width + has_cr).all()
    )
    return ends if is_regular else None


def _count_line_feeds(text: bytes | memoryview) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == _LF))


def _is_any(data: npt.NDArray[np.uint8], first: int, *others: int) -> npt.NDArray[np.bool_]:
    """Return `np.isin(data, [first, *others])`, many times as fast for so few values."""
    mask: npt.NDArray[np.bool_] = data == first
    for value in others:
        mask |= data == value
    return mask
