"""The SQL type of each Polars type, and the conversion of frames to values that drivers load."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import polars as pl
import sqlalchemy as sql
from sqlalchemy.dialects import postgresql

from tasks.errors import NightmillError
from tasks.formats.files import FileRange
from tasks.formats.interface import Batch
from tasks.formats.rows import Rows

INTEGER = sql.BigInteger().with_variant(sql.INTEGER(), "sqlite")
WIDE_INTEGER_TYPES = (pl.UInt64, pl.Int128, pl.UInt128)
SQL_TYPES: dict[type[pl.DataType], sql.types.TypeEngine[Any]] = {
    **dict.fromkeys(WIDE_INTEGER_TYPES, sql.Numeric().with_variant(sql.INTEGER(), "sqlite")),
    pl.Boolean: sql.Boolean(),
    pl.Binary: sql.LargeBinary(),
    pl.Date: sql.Date(),
    pl.Time: sql.Time(),
    pl.Duration: postgresql.INTERVAL().with_variant(sql.INTEGER(), "sqlite"),
    pl.Decimal: sql.Numeric().with_variant(sql.Text(), "sqlite"),  # SQLite's NUMERIC would round.
}


def get_sql_type(dtype: pl.DataType) -> sql.types.TypeEngine[Any]:
    """Return the column type that holds every value of `dtype`."""
    if type(dtype) in SQL_TYPES:
        return SQL_TYPES[type(dtype)]
    if isinstance(dtype, pl.Datetime):
        return sql.DateTime(timezone=dtype.time_zone is not None)
    if dtype.is_integer():
        return INTEGER
    if dtype.is_float():
        return sql.Double().with_variant(sql.REAL(), "sqlite")
    if dtype.is_nested():
        return postgresql.JSONB().with_variant(sql.Text(), "sqlite")
    return sql.Text()


def read_frames(reader: Rows, ranges: Iterable[FileRange], dialect: str) -> Iterator[pl.DataFrame]:
    """Yield converted batches of `ranges`. The next is parsed while the database loads this one."""

    def parse_batch(parse: Callable[[], Batch]) -> pl.DataFrame:
        return convert_frame(parse().records, dialect)

    with ThreadPoolExecutor(1) as pool:
        yield from pool.map(parse_batch, reader.read(ranges, "utf-8"), buffersize=2)


def convert_frame(frame: pl.DataFrame, dialect: str) -> pl.DataFrame:
    """Convert the columns of `frame` to types that the SQLAlchemy dialect `dialect` loads.

    The result's columns are named by index, because Polars expands some names as patterns.
    """
    columns = (_convert_column(column, is_sqlite=dialect == "sqlite") for column in frame)
    return pl.DataFrame({str(index): column for index, column in enumerate(columns)})


def _convert_column(column: pl.Series, is_sqlite: bool) -> pl.Series:
    name, column, dtype = column.name, column.alias("value"), column.dtype
    if dtype.is_nested():
        encoded = column.to_frame().to_struct().struct.json_encode()
        encoded = encoded.str.strip_prefix('{"value":').str.strip_suffix("}")
        return encoded.replace("null", None)
    match dtype:
        case pl.Datetime():
            utc = column.dt.convert_time_zone("UTC") if dtype.time_zone else column
            return utc.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
        case pl.Time():
            return column.dt.to_string("%H:%M:%S%.f")
        case pl.Duration():
            microseconds = column.dt.total_microseconds()
            return microseconds if is_sqlite else microseconds.cast(pl.String) + " microseconds"
        case pl.Binary():
            return column if is_sqlite else "\\x" + column.bin.encode("hex")
    if is_sqlite and isinstance(dtype, WIDE_INTEGER_TYPES):
        narrowed = column.cast(pl.Int64, strict=False)
        if narrowed.null_count() > column.null_count():
            raise NightmillError(
                f"The column {name!r} has a value beyond SQLite's 64-bit integers. Cast it to "
                "pl.String or pl.Float64 in the job."
            )
        return narrowed
    is_native = dtype.is_integer() or dtype.is_float() or dtype == pl.Boolean
    return column if is_native else column.cast(pl.String)
