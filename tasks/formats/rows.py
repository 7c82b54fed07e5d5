"""`Rows` reads another job's output, and `Tsv` writes tab-separated rows."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, Self

import polars as pl
import polars.selectors as cs

from tasks.errors import NightmillError
from tasks.formats.blocks import Block
from tasks.formats.escapes import ESCAPES, NULL, UNESCAPES
from tasks.formats.files import FileRange, StoredSchema
from tasks.formats.interface import Batch, LineReader, OutputChunk, Writer, make_file_column
from tasks.formats.parquet import is_parquet, read_parquet
from tasks.formats.schema import TypedReader, format_schema, load_schema
from tasks.formats.text import count_lines, decode_to_utf8, join_text, scan_csv, write_csv

TSV_OPTIONS: dict[str, Any] = {
    "separator": "\t",
    "quote_char": None,
    "null_values": NULL,
    "empty_string_is_null": False,
}
_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum, pl.Null)


class Rows(TypedReader, LineReader):
    """Reads tab-separated rows, or the Parquet parts of another job's output.

    `Rows()` gives the upstream output's own columns and types. `Rows(word=pl.String)` selects by
    name if the upstream schema has every name, and otherwise by position.
    """

    def bind_schemas(self, schemas: Sequence[StoredSchema | None]) -> Self:
        known_schemas = [schema for schema in schemas if schema]
        if self.schema or not known_schemas:
            return self
        first = known_schemas[0]
        if other := next((schema for schema in known_schemas if schema != first), None):
            raise NightmillError(
                f"Rows() needs inputs with one schema, but got ({format_schema(first)}) and "
                f"({format_schema(other)}). Declare the columns to read, as in Rows(name=type)."
            )
        reader = copy.copy(self)
        reader.schema = load_schema(first)
        return reader

    def read(self, ranges: Iterable[FileRange], encoding: str) -> Iterator[Callable[[], Batch]]:
        for has_parquet, group in groupby(ranges, lambda file_range: is_parquet(file_range.name)):
            if has_parquet:
                yield from read_parquet(group, self, self.match_columns)
            else:
                yield from super().read(group, encoding)

    def parse(self, block: Block, encoding: str) -> Batch:
        source = block[0].range
        declared = self.schema or load_schema(source.schema or {})
        if not declared:
            raise NightmillError(
                f"Rows() needs the output of a frame job, but {source.name} has no stored schema. "
                "Declare its columns, as in Rows(word=pl.String, count=pl.Int64)."
            )
        stored_names = list(source.schema or declared)
        names = self.match_columns(stored_names, source.name)
        types = {stored: declared[name] for stored, name in names.items()}
        texts = [decode_to_utf8(chunk, encoding) for chunk in block]
        text = b"".join(texts)
        scan_types = get_scan_types({name: types.get(name, pl.String()) for name in stored_names})
        indexes = map(stored_names.index, names)
        rows = scan_csv(text, scan_types, **TSV_OPTIONS).select(map(str, indexes))
        try:
            records = restore_columns(rows, declared, has_escapes=b"\\" in text).collect()
        except pl.exceptions.PolarsError as error:
            paths = " or ".join(sorted({chunk.range.name for chunk in block})[:3])
            raise NightmillError(
                f"{paths} does not hold tab-separated rows of {', '.join(declared)}: "
                f"{str(error).splitlines()[0]}"
            ) from None
        line_stats = count_lines(block, texts, records.height)
        if self.has_file_column:
            records = self.add_file_column(records, make_file_column(block, line_stats))
        return Batch(records, line_stats)

    def match_columns(self, stored_names: Sequence[str], path: str) -> dict[str, str]:
        """Map the `stored_names` to read from `path` to their declared names, in declared order."""
        names = list(self.schema or stored_names)
        if set(names) <= set(stored_names):
            return {name: name for name in names}
        by_position = dict(zip(stored_names, names, strict=False))
        if len(names) != len(stored_names) or any(
            name in stored_names and name != stored for stored, name in by_position.items()
        ):
            raise NightmillError(
                f"Rows({', '.join(names)}) does not match the columns of {path}: "
                f"{', '.join(stored_names)}. Use those names, or list all columns in that order."
            )
        return by_position


class Tsv(Writer):
    """Writes tab-separated rows without a header, with the escapes of `tasks.formats.escapes`."""

    stores_schema = True

    def encode(self, rows: pl.DataFrame, separator: str = ",") -> Iterable[OutputChunk]:
        r"""
        >>> Tsv().encode(pl.DataFrame({"a": ["x\ty", None], "b": [1, 2]}))[0].data
        b'x\\ty\t1\n\\N\t2\n'
        """
        validate_text_types(rows.schema, "Tab-separated")
        escaped = _escape_columns(rows)
        text = write_csv(escaped, separator="\t", quote_style="never", null_value=NULL)
        return [OutputChunk(text)]


def validate_text_types(schema: pl.Schema, format_name: str) -> None:
    """Raise a `NightmillError` if `schema` has a type that has no text representation."""
    for name, dtype in schema.items():
        if not _has_text_form(dtype):
            raise NightmillError(
                f"{format_name} output cannot hold the column {name!r} of type {dtype}. Set "
                "`writes = Parquet()` in the job (from tasks.formats.parquet), or convert it."
            )


def get_scan_types(schema: Mapping[str, pl.DataType]) -> dict[str, Any]:
    """Return the schema with which to scan TSV of `schema`, for `restore_columns`.

    Columns are named by index, because Polars expands some names as patterns.
    """
    return {
        str(index): pl.String if isinstance(dtype, _TEXT_TYPES) else dtype
        for index, dtype in enumerate(schema.values())
    }


def restore_columns(rows: pl.LazyFrame, schema: pl.Schema, has_escapes: bool) -> pl.LazyFrame:
    """Unescape the scanned `rows`, and give their columns the names and types of `schema`."""
    if has_escapes:
        rows = rows.with_columns(cs.string().str.replace_many(UNESCAPES))
    return rows.select(
        pl.nth(index).cast(dtype).alias(name) for index, (name, dtype) in enumerate(schema.items())
    )


def measure_tsv_bytes(rows: pl.DataFrame) -> int:
    """Return the size of `rows` as TSV. A column that TSV cannot hold counts its size in memory.

    >>> measure_tsv_bytes(pl.DataFrame({"word": ["é", "\\t"], "count": [10, None]}))
    12
    """
    return rows.height * rows.width + sum(map(_measure_column, _cast_categories(rows)))


def _has_text_form(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or isinstance(dtype, pl.Duration | pl.Binary | pl.Object))


def _measure_column(column: pl.Series) -> int:
    if not _has_text_form(column.dtype):
        return int(column.estimated_size())
    null_bytes = len(NULL) * column.null_count()
    if column.dtype == pl.String:
        text = join_text(column)
        return null_bytes + len(text) + sum(map(text.count, _find_bytes_to_escape(text)))
    if column.dtype.is_integer():
        low, high = column.min(), column.max()
        if isinstance(low, int) and isinstance(high, int) and low >= 0:
            column, powers = column.shrink_dtype(), range(1, len(str(high)))
            return null_bytes + column.count() + sum(int((column >= 10**n).sum()) for n in powers)
    if column.dtype.is_temporal():  # Fixed width, in the years 0 to 9999.
        return null_bytes + column.count() * _measure_by_writing(column.drop_nulls().head(1))
    return _measure_by_writing(column)


def _measure_by_writing(column: pl.Series) -> int:
    return len(write_csv(column.to_frame(), null_value=NULL, quote_style="never")) - len(column)


def _escape_columns(rows: pl.DataFrame) -> pl.DataFrame:
    rows = _cast_categories(rows)
    return rows.with_columns(
        column.str.replace_many(ESCAPES)
        for column in rows
        if column.dtype == pl.String and _find_bytes_to_escape(join_text(column))
    )


def _find_bytes_to_escape(text: bytes) -> list[int]:
    """One search of a column's joined `text` costs a fraction of one search per value."""
    return [byte for byte in map(ord, ESCAPES) if byte in text]


def _cast_categories(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns((cs.categorical() | cs.enum()).cast(pl.String))
