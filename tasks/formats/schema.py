"""Column types: as a manifest stores them, and as a typed reader declares them."""

import ast
from collections.abc import Mapping
from typing import Any

import polars as pl
from polars.datatypes import DataTypeClass, parse_into_dtype

from tasks.errors import NightmillError
from tasks.formats.files import StoredSchema
from tasks.formats.interface import FILE_COLUMN, Reader


def dump_schema(schema: Mapping[str, pl.DataType]) -> StoredSchema:
    """Return `schema` with each type spelled as its Polars constructor.

    >>> dump_schema({"day": pl.Date(), "tags": pl.List(pl.String)})
    {'day': 'Date', 'tags': 'List(String)'}
    """
    return {name: str(dtype) for name, dtype in schema.items()}


def load_schema(stored: StoredSchema) -> pl.Schema:
    """Return the schema that `dump_schema` turned into `stored`. Evaluates no code."""
    try:
        return pl.Schema(
            (name, _instantiate(_evaluate(ast.parse(text, mode="eval").body)))
            for name, text in stored.items()
        )
    except (AttributeError, SyntaxError, TypeError, ValueError) as error:
        raise NightmillError(f"The schema {stored} has an unknown type: {error}") from None


def format_schema(schema: Mapping[str, Any]) -> str:
    """Return `schema` as text for a message."""
    return ", ".join(f"{name}: {dtype}" for name, dtype in schema.items())


class TypedReader(Reader):
    """Base class of the readers that take columns as `name=type`.

    Args:
        *metadata: "file" adds the column `file`, which holds each record's source path.
        **schema: The columns to read from the data, with their Polars types.
    """

    def __init__(self, /, *metadata: str, **schema: Any) -> None:
        if unknown := [name for name in metadata if name != FILE_COLUMN]:
            raise ValueError(
                f"{type(self).__name__} needs a type for the column {unknown[0]!r}, as in "
                f"{unknown[0]}=pl.String. Only {FILE_COLUMN!r} is given without one."
            )
        self.has_file_column = bool(metadata)
        self.schema = pl.Schema(
            (name, _instantiate(parse_into_dtype(dtype))) for name, dtype in schema.items()
        )

    def make_empty_records(self) -> pl.DataFrame | None:
        return self.add_file_column(self.schema.to_frame(), "") if self.schema else None

    def add_file_column(self, records: pl.DataFrame, names: pl.Series | str) -> pl.DataFrame:
        """Prepend `names` to `records` as the `file` column, if this reader was asked for it."""
        if not self.has_file_column:
            return records
        if FILE_COLUMN in records:
            raise NightmillError(
                f"{type(self).__name__}({FILE_COLUMN!r}) cannot add the source path, because the "
                f"data has a column named {FILE_COLUMN!r}. Declare only the other columns."
            )
        return records.select(pl.lit(names).alias(FILE_COLUMN), pl.all())


def _instantiate(dtype: Any) -> pl.DataType:
    """Give a type class, such as `pl.Datetime`, its default parameters."""
    instance: pl.DataType = dtype() if isinstance(dtype, DataTypeClass) else dtype
    return instance


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Name(name) if name == "Categories" or isinstance(getattr(pl, name), DataTypeClass):
            return getattr(pl, name)
        case ast.Call(function, arguments, keywords):
            options = {str(keyword.arg): _evaluate(keyword.value) for keyword in keywords}
            return _evaluate(function)(*map(_evaluate, arguments), **options)
        case ast.Dict(keys, values):
            return {
                _evaluate(key): _evaluate(v) for key, v in zip(keys, values, strict=True) if key
            }
    return ast.literal_eval(node)
