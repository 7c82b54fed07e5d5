"""JSON lines: one object per line, read into typed columns.

Lines without a common `JsonLayout` go to Polars' JSON parser. It fails on a malformed line, turns a
value of the wrong type into null, and turns any value into a string. Regular expressions find the
lines to which one of these may have happened, and only those are validated in Python.
"""

import json
import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from tasks.formats.blocks import Block
from tasks.formats.interface import Batch, LineReader, make_file_column
from tasks.formats.json_layout import STRING, VALID_OBJECT, JsonLayout
from tasks.formats.line_stats import MAX_SAMPLE_LENGTH, MAX_SAMPLES, LineStats
from tasks.formats.schema import TypedReader
from tasks.formats.text import count_lines, decode_to_utf8, join_text, read_lines
from tasks.formats.values import describe_type, is_parsable, parse_values

# Polars reads an unpaired high surrogate as NUL.
_UNPAIRED_SURROGATE = r"\\u[dD][89abAB]..(?:[^\\]|\\[^u]|\\u[^dD])"
_IS_NOT_BLANK = pl.col("line").str.contains(r"[^ \t\r]")
_MALFORMED = "It is not a valid JSON object. JsonLines needs one complete object on each line."


class JsonLines(TypedReader, LineReader):
    """Reads the declared keys of each line's object, as in `JsonLines(user=pl.String)`.

    A missing key is null. A malformed line, or one with a value of the wrong type, is rejected.
    """

    def __init__(self, /, *metadata: str, **schema: Any) -> None:
        super().__init__(*metadata, **schema)
        if not schema:
            raise ValueError("JsonLines needs the keys to read, as in JsonLines(user=pl.String)")
        self._json_schema = {name: _get_json_type(dtype) for name, dtype in self.schema.items()}
        fields = list(_iter_fields(pl.Struct(self.schema)))
        self._coercion_patterns = [
            _UNPAIRED_SURROGATE,
            *filter(None, (_make_coercion_pattern(name, dtype) for name, dtype in fields)),
        ]
        self._decimal_keys = [_make_key_pattern(n) for n, dtype in fields if dtype.is_decimal()]

    def parse(self, block: Block, encoding: str) -> Batch:
        texts = [decode_to_utf8(chunk, encoding, "backslashreplace") for chunk in block]
        text = b"".join(texts)
        all_lines = read_lines(text).with_row_index()
        line_stats = count_lines(block, texts, all_lines.height)
        reasons: dict[int, str] = {}  # By the index of each rejected line.
        indexes, raw = self._decode_block(all_lines, text, reasons)
        records = pl.DataFrame(_convert(raw[name], dtype) for name, dtype in self.schema.items())
        for name, dtype in self.schema.items():
            if dtype != self._json_schema[name]:
                is_invalid = _count_values(records[name]) != _count_values(raw[name])
                reason = f"The value of {name!r} is not {describe_type(dtype)}."
                reasons = dict.fromkeys(indexes.filter(is_invalid), reason) | reasons

        if reasons or len(indexes) < all_lines.height:
            is_record = ~indexes.is_in(list(reasons))
            records = records.filter(is_record)
            _update_stats(line_stats, all_lines, indexes.filter(is_record), reasons)
        if self.has_file_column:
            records = self.add_file_column(records, make_file_column(block, line_stats))
        return Batch(records, line_stats)

    def _decode_block(
        self, lines: pl.DataFrame, text: bytes, reasons: dict[int, str]
    ) -> tuple[pl.Series, pl.DataFrame]:
        """Return the indexes and values of the well-formed `lines`, adding to `reasons`."""
        layout = None if self._decimal_keys else self._find_layout(lines["line"].head(100))
        if layout is None:
            return self._decode_and_validate(lines, text, reasons)
        matches, raw = lines["line"].str.contains(layout.pattern), layout.read(text)
        if matches.all():
            return lines["index"], raw
        others = lines.filter(~matches)
        indexes, rest = self._decode_and_validate(others, join_text(others["line"], "\n"), reasons)
        indexes = pl.concat([lines["index"].filter(matches), indexes])
        order = indexes.arg_sort()
        return indexes[order], pl.concat([raw.filter(matches), rest])[order]

    def _find_layout(self, sample: pl.Series) -> JsonLayout | None:
        """Return the layout of one of the first lines, if most of `sample` has it."""
        for line in sample.head(3):
            layout = JsonLayout.from_line(line, self._json_schema)
            if layout and sample.str.contains(layout.pattern).sum() > len(sample) // 2:
                return layout
        return None

    def _decode_and_validate(
        self, lines: pl.DataFrame, text: bytes, reasons: dict[int, str]
    ) -> tuple[pl.Series, pl.DataFrame]:
        lines, raw = self._decode_lines(lines, text, reasons)
        for index, line in lines.filter(self._find_suspects(lines["line"], raw)).iter_rows():
            if reason := self._validate_line(line):
                reasons[index] = reason
        return lines["index"], raw

    def _decode_lines(
        self, lines: pl.DataFrame, text: bytes, reasons: dict[int, str]
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the well-formed `lines` and their values. Add the malformed ones to `reasons`."""
        for key in self._decimal_keys:  # Polars would read an unquoted decimal through a float.
            lines = _replace(lines, rf"({key})(-?[0-9][0-9.eE+-]*)", '${1}"${2}"')
        raw = self._read_json(join_text(lines["line"], "\n") if self._decimal_keys else text)
        if raw is not None and raw.height < lines.height:
            lines = lines.filter(_IS_NOT_BLANK)
        # pandas writes 12 as 12.0 in a column with nulls, and Polars reads that as null.
        for name, dtype in self.schema.items():
            if dtype.is_integer() and (raw is None or raw[name].has_nulls()):
                pattern = rf"({_make_key_pattern(name)}-?[0-9]+)\.0([, }}])"
                if lines["line"].str.contains(pattern).any():
                    lines, raw = _replace(lines, pattern, "${1}${2}"), None
        if raw is not None and raw.height == lines.height:
            return lines, raw
        lines = lines.filter(_IS_NOT_BLANK)
        for index, line in lines.remove(pl.col("line").str.contains(VALID_OBJECT)).iter_rows():
            if self._validate_line(line) == _MALFORMED:
                reasons[index] = _MALFORMED
        raw = self._read_by_bisection(lines.remove(pl.col("index").is_in(list(reasons))), reasons)
        return lines.remove(pl.col("index").is_in(list(reasons))), raw

    def _read_by_bisection(self, lines: pl.DataFrame, reasons: dict[int, str]) -> pl.DataFrame:
        """Read `lines`, leaving out any that Python's parser accepts and Polars' does not."""
        raw = self._read_json(join_text(lines["line"], "\n"))
        if raw is not None:
            return raw
        if lines.height == 1:
            reasons[lines["index"][0]] = _MALFORMED
            return pl.DataFrame(schema=self._json_schema)
        halves = lines[: lines.height // 2], lines[lines.height // 2 :]
        return pl.concat(self._read_by_bisection(half, reasons) for half in halves)

    def _read_json(self, text: bytes) -> pl.DataFrame | None:
        if not text:
            return pl.DataFrame(schema=self._json_schema)
        try:
            return pl.read_ndjson(text, schema=self._json_schema, ignore_errors=True)
        except pl.exceptions.PolarsError, OSError:
            return None

    def _find_suspects(self, lines: pl.Series, raw: pl.DataFrame) -> pl.Series:
        """Return a mask of the `lines` for which `raw` may hold a nulled or coerced value."""
        is_suspect = ~lines.str.starts_with("{")
        for pattern in self._coercion_patterns:
            is_suspect |= lines.str.contains(pattern)
        for column in raw:
            for pattern, is_null in _iter_null_checks(pl.first(), column.name, column.dtype):
                indexes = column.to_frame().select(is_null.arg_true()).to_series()
                is_suspect.scatter(indexes.filter(lines[indexes].str.contains(pattern)), True)
        return is_suspect

    def _validate_line(self, line: str) -> str | None:
        """Return why `line` is rejected, or None."""
        try:
            value = json.loads(line, parse_constant=int)  # `int` raises for NaN and Infinity.
        except ValueError, RecursionError:
            return _MALFORMED
        if not isinstance(value, dict):
            return _MALFORMED
        for name, dtype in self.schema.items():
            if not _has_type(value.get(name), dtype):
                return f"The value of {name!r} is not {describe_type(dtype)}."
        return None


def _replace(lines: pl.DataFrame, pattern: str, replacement: str) -> pl.DataFrame:
    return lines.with_columns(pl.col("line").str.replace_all(pattern, replacement))


def _get_json_type(dtype: Any) -> pl.DataType:
    """Return the type as which Polars decodes `dtype`: String where JSON has no such type."""
    match dtype := dtype() if isinstance(dtype, type) else dtype:
        case pl.List():
            return pl.List(_get_json_type(dtype.inner))
        case pl.Struct():
            return pl.Struct({field.name: _get_json_type(field.dtype) for field in dtype.fields})
    if not is_parsable(dtype):
        raise ValueError(f"JsonLines cannot read {dtype}. Read a number or text, and convert it.")
    is_native = dtype.is_integer() or dtype.is_float() or dtype == pl.Boolean
    return dtype if is_native else pl.String()


def _iter_fields(dtype: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name and type of every struct field in `dtype`, at any depth."""
    if isinstance(dtype, pl.List):
        yield from _iter_fields(dtype.inner)
    elif isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield field.name, field.dtype
            yield from _iter_fields(field.dtype)


def _make_key_pattern(name: str) -> str:
    spellings = sorted({json.dumps(name), json.dumps(name, ensure_ascii=False)})
    return rf"(?:{'|'.join(map(pl.escape_regex, spellings))})[ \t]*:[ \t]*"


def _make_coercion_pattern(name: str, dtype: Any) -> str | None:
    """Return a regular expression for a non-string where the field `name` needs strings."""
    key = _make_key_pattern(name)
    if dtype.is_decimal():
        return None
    if _get_json_type(dtype) == pl.String:
        return rf'{key}[^"n \t]'
    while isinstance(dtype, pl.List):
        if _get_json_type(dtype := dtype.inner) == pl.String:
            return rf'{key}\[(?:{STRING}|null|[, \t]|\],[ \t]*\[)*[^"n, \t\]]'
    return None


def _iter_null_checks(value: pl.Expr, name: str, dtype: Any) -> Iterator[tuple[str, pl.Expr]]:
    """For each field in `value`, yield a pattern for a non-null value, and where it read null."""
    pattern = rf"{_make_key_pattern(name)}[^n \t]"
    yield pattern, value.is_null()
    if isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from _iter_null_checks(value.struct.field(field.name), field.name, field.dtype)
    elif isinstance(dtype, pl.List):
        for pattern, is_null in _iter_null_checks(pl.element(), name, dtype.inner):
            yield pattern, value.list.eval(is_null).list.any()


def _has_type(value: Any, dtype: Any) -> bool:
    """Return whether Polars reads the decoded JSON `value` as `dtype` without altering it."""
    match value:
        case None:
            return True
        case bool():
            return bool(dtype == pl.Boolean)
        case int() if dtype.is_integer():
            bits = int(re.sub(r"\D", "", str(dtype))) - dtype.is_signed_integer()
            return bool(-(2**bits) * dtype.is_signed_integer() <= value < 2**bits)
        case int() | float():
            return bool(dtype.is_float() or dtype.is_decimal()) and abs(value) != math.inf
        case str():
            return _get_json_type(dtype) == pl.String and not re.search("[\ud800-\udfff]", value)
        case list():
            return isinstance(dtype, pl.List) and all(_has_type(v, dtype.inner) for v in value)
    return isinstance(dtype, pl.Struct) and all(
        _has_type(value.get(field.name), field.dtype) for field in dtype.fields
    )


def _convert(raw: pl.Series, dtype: Any) -> pl.Series:
    """Parse the strings in `raw` that stand for other types in `dtype`, with null on failure."""
    dtype = dtype() if isinstance(dtype, type) else dtype
    if raw.dtype == dtype:
        return raw
    if isinstance(dtype, pl.List):
        convert = partial(_convert, dtype=dtype.inner)
        return raw.list.eval(pl.element().map_batches(convert, dtype.inner, is_elementwise=True))
    if isinstance(dtype, pl.Struct):
        fields = (_convert(raw.struct[field.name], field.dtype) for field in dtype.fields)
        struct = pl.when(raw.is_not_null()).then(pl.DataFrame(fields).to_struct(raw.name))
        return pl.select(struct).to_series()
    return parse_values(raw, dtype)


def _count_values(column: pl.Series) -> pl.Series:
    """Return the number of non-null scalars in each row of `column`."""

    def count(value: pl.Expr, dtype: Any) -> pl.Expr:
        if isinstance(dtype, pl.List):
            return value.list.eval(count(pl.element(), dtype.inner)).list.sum().fill_null(0)
        if isinstance(dtype, pl.Struct):
            return pl.sum_horizontal(count(value.struct[f.name], f.dtype) for f in dtype.fields)
        return value.is_not_null().cast(pl.UInt32)

    return column.to_frame().select(count(pl.first(), column.dtype)).to_series()


def _update_stats(
    line_stats: list[LineStats],
    lines: pl.DataFrame,
    record_indexes: pl.Series,
    reasons: dict[int, str],
) -> None:
    """Count the `lines` that are not records as rejected if in `reasons`, or else as skipped."""
    rejected_indexes = pl.Series(sorted(reasons), dtype=record_indexes.dtype)
    start = 0
    for stats in line_stats:
        end = start + stats.lines
        rejected = rejected_indexes.filter(rejected_indexes.is_between(start, end, "left"))
        record_count = int(record_indexes.is_between(start, end, "left").sum())
        stats.rejected, stats.skipped = len(rejected), stats.lines - record_count - len(rejected)
        stats.samples = [
            (index - start, lines["line"][index][:MAX_SAMPLE_LENGTH])
            for index in rejected.head(MAX_SAMPLES)
        ]
        stats.reason = reasons[rejected[0]] if stats.rejected else ""
        start = end
