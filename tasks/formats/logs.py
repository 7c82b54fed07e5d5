"""Reads web server access logs. Each line is a record, is skipped, or is rejected."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import polars as pl

from tasks.errors import NightmillError
from tasks.formats.arrow import ExportedColumn, make_series
from tasks.formats.blocks import Block, InputChunk, group_into_blocks, read_chunks
from tasks.formats.files import FileRange
from tasks.formats.interface import FILE_COLUMN, Batch, LineReader, make_file_column
from tasks.formats.line_stats import MAX_SAMPLE_LENGTH, MAX_SAMPLES, LineStats
from tasks.formats.log_formats import allows_w3c, compile_format
from tasks.formats.log_formats.text_presets import NAMED_HOST_MARK
from tasks.formats.native.program import Role
from tasks.formats.native.scanner import Scanner, find_lines
from tasks.formats.text import decode_to_utf8

# The columns that the scanner produces.
FIELDS: dict[str, Any] = {
    "time": pl.Datetime("us", "UTC"),
    "client": pl.String,
    "method": pl.String,
    "url": pl.String,
    "status": pl.Int32,
    "size": pl.Int64,
    "referrer": pl.String,
    "agent": pl.String,
    "line": pl.String,
}
_REJECTED_COLUMNS = {
    "chunk": pl.Int64,
    "index": pl.Int64,
    "records_before": pl.Int64,
    "text": pl.String,
}
_W3C_DIRECTIVE = b"#Fields:"
_HEAD_BYTES = 4096  # Limits the offset of a W3C log's first directive, and the size of each.
# A log has virtual hosts if at least this share of its host fields are names.
_MIN_NAMED_HOST_SHARE = 0.05
# Before the first record of a tab-separated log, any three names are a header.
_HEADER = re.compile(r"[^0-9/\t]+(?:\t[^0-9/\t]+){2}")


@dataclass(frozen=True)
class LogChunk(InputChunk):
    """A chunk, with the last `#Fields:` line that precedes it in its file."""

    w3c_directive: str = ""
    may_have_directives: bool = True


@dataclass(frozen=True)
class LogScan:
    """The result of scanning a block.

    Attributes:
        records: The records, in input order.
        line_stats: The counts of each chunk, without samples.
        rejected: Rejected lines: the `chunk` index in the block, the line's `index` in the chunk,
            the number of `records_before` it in `records`, and its whole `text`.
    """

    records: pl.DataFrame
    line_stats: list[LineStats]
    rejected: pl.DataFrame


class Logs(LineReader):
    """Reads the `columns` of log records: any of `FIELDS`, "file", and the range's "label".

    `time` and `client` are never null. The other fields are null if a line does not have them.
    With `require_sizes`, a record without a size is an error. The choice of columns does not
    affect which lines are records. A range's `log_format` and `client_field` select the format.
    """

    max_samples = MAX_SAMPLES  # Of each chunk's rejected lines.
    sample_length: int | None = MAX_SAMPLE_LENGTH

    def __init__(self, *columns: str, require_sizes: bool = False) -> None:
        known_columns = [*FIELDS, FILE_COLUMN, "label"]
        if unknown := set(columns).difference(known_columns):
            raise ValueError(
                f"Logs has no column {unknown.pop()!r}, only {', '.join(known_columns)}"
            )
        self.columns = columns
        self.require_sizes = require_sizes
        self._fields = [name for name in FIELDS if name in columns] or ["status"]

    def read(self, ranges: Iterable[FileRange], encoding: str) -> Iterator[Callable[[], Batch]]:
        chunks = (chunk for source in ranges for chunk in _read_log_chunks(source, encoding))
        for block in group_into_blocks(chunks):
            yield partial(self.parse, block, encoding)

    def parse(self, block: Block, encoding: str) -> Batch:
        scan = self.scan(block, encoding)
        for chunk_index, index, _, text in scan.rejected.iter_rows():
            scan.line_stats[chunk_index].samples.append((index, text[: self.sample_length]))
        return Batch(scan.records, scan.line_stats)

    def scan(self, block: Block, encoding: str) -> LogScan:
        """Return the records of `block`, and up to `max_samples` rejected lines of each chunk."""
        texts = [decode_to_utf8(chunk, encoding, "backslashreplace") for chunk in block]
        scan, marks = self._scan_texts(block, texts, [True] * len(block))
        has_virtual_hosts = [
            _has_enough_named_hosts(counts) or self._starts_with_virtual_hosts(chunk, encoding)
            for chunk, counts in zip(block, marks, strict=True)
        ]
        if not all(has_virtual_hosts):
            scan, _ = self._scan_texts(block, texts, has_virtual_hosts)
        scan = _skip_headers(scan)
        records = scan.records
        if FILE_COLUMN in self.columns:
            records = records.with_columns(make_file_column(block, scan.line_stats))
        if "label" in self.columns:
            records = records.with_columns(label=pl.lit(block[0].range.label))
        return replace(scan, records=records[list(self.columns)] if self.columns else records)

    def _scan_texts(
        self, block: Block, texts: list[bytes], has_virtual_hosts: list[bool]
    ) -> tuple[LogScan, list[list[int]]]:
        """Return the scan of the decoded `texts`, and each one's record counts by mark."""
        joined_text = b"".join(texts)
        scanner = Scanner(joined_text, [Role[name.upper()] for name in self._fields])
        line_stats: list[LineStats] = []
        marks = []
        offset = 0
        for chunk, text, allows_hosts in zip(block, texts, has_virtual_hosts, strict=True):
            source = chunk.range
            scanner.start_chunk(len(line_stats), self.max_samples)
            for start, end, directive in _split_at_directives(chunk, text):
                program = compile_format(
                    source.log_format, source.client_field, directive, allows_hosts
                )
                scanner.scan(program, offset + start, offset + end)
            offset += len(text)
            counts = scanner.counts
            if self.require_sizes and counts["without_size"]:
                raise NightmillError(
                    f"{source.name} is in a log format without response sizes. Give --source logs "
                    "that have them, such as the common or combined format."
                )
            line_counts = counts["lines"], counts["skipped"], counts["rejected"]
            line_stats.append(LineStats(source.path, chunk.offset, len(chunk.data), *line_counts))
            marks.append(counts["marks"])
        fields = {name: FIELDS[name] for name in self._fields}
        records = _make_frame(fields, scanner.export_records(), joined_text)
        rejected = _make_frame(_REJECTED_COLUMNS, scanner.export_rejected(), joined_text)
        return LogScan(records, line_stats, rejected), marks

    def _starts_with_virtual_hosts(self, chunk: InputChunk, encoding: str) -> bool:
        """Return whether the first chunk of the file of `chunk` has enough named hosts."""
        first_chunk = next(read_chunks(replace(chunk.range, start=0, end=None), encoding), chunk)
        text = decode_to_utf8(first_chunk, encoding, "backslashreplace")
        _, [marks] = Logs()._scan_texts([first_chunk], [text], [True])
        return bool(marks[NAMED_HOST_MARK]) and _has_enough_named_hosts(marks)


def _has_enough_named_hosts(marks: list[int]) -> bool:
    return marks[NAMED_HOST_MARK] >= _MIN_NAMED_HOST_SHARE * sum(marks)


def _make_frame(dtypes: dict[str, Any], columns: list[ExportedColumn], text: bytes) -> pl.DataFrame:
    return pl.DataFrame(
        [
            make_series(name, dtype, column, text if name in ("line", "text") else b"")
            for (name, dtype), column in zip(dtypes.items(), columns, strict=True)
        ]
    )


def _skip_headers(scan: LogScan) -> LogScan:
    """Count a file's first rejected line as skipped, if it is a header before any record."""
    if not any(stats.rejected and not stats.offset for stats in scan.line_stats):
        return scan
    first_records = [0, *accumulate(stats.record_count for stats in scan.line_stats)]
    first_lines = scan.rejected.with_row_index("row").filter(pl.col("chunk").is_first_distinct())
    header_rows = []
    for row, chunk_index, _, records_before, text in first_lines.iter_rows():
        stats = scan.line_stats[chunk_index]
        if (
            not stats.offset
            and records_before == first_records[chunk_index]
            and _HEADER.match(text)
        ):
            stats.rejected, stats.skipped = stats.rejected - 1, stats.skipped + 1
            header_rows.append(row)
    return replace(scan, rejected=scan.rejected.remove(pl.row_index().is_in(header_rows)))


def _read_log_chunks(source: FileRange, encoding: str) -> Iterator[InputChunk]:
    """Yield the chunks of `source`, each with the W3C directive that is in effect at its start."""
    directive = ""
    if source.start and allows_w3c(source.log_format):
        head = replace(source, start=0, end=min(source.start, _HEAD_BYTES))
        if any(_find_last_directive(chunk) for chunk in read_chunks(head, encoding)):
            for chunk in read_chunks(replace(head, end=source.start), encoding):
                directive = _find_last_directive(chunk) or directive
    for chunk in read_chunks(source, encoding):
        last_directive = _find_last_directive(chunk)
        may_have_directives = bool(last_directive) or not chunk.offset  # CRs may end its lines.
        yield LogChunk(chunk.range, chunk.data, chunk.offset, directive, may_have_directives)
        directive = last_directive or directive


def _find_last_directive(chunk: InputChunk) -> str:
    text = chunk.data.removeprefix(BOM_UTF8)
    offsets = find_lines(text, _W3C_DIRECTIVE)
    return _get_line(text, offsets[-1]) if offsets else ""


def _split_at_directives(chunk: InputChunk, text: bytes) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and W3C directive of each section of `text`, the decoded `chunk`."""
    if not isinstance(chunk, LogChunk):
        chunk = LogChunk(chunk.range, chunk.data, chunk.offset)
    start, directive = 0, chunk.w3c_directive
    if not allows_w3c(chunk.range.log_format):
        directive = ""
    elif chunk.may_have_directives:
        for offset in find_lines(text, _W3C_DIRECTIVE):
            yield start, offset, directive
            start, directive = offset, _get_line(text, offset)
    yield start, len(text), directive


def _get_line(text: bytes, offset: int) -> str:
    return text[offset : offset + _HEAD_BYTES].partition(b"\n")[0].decode(errors="replace")
