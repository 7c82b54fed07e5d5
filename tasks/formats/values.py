"""Parsing text as typed values, for the CSV and JSON readers.

Only unambiguous spellings are accepted: `01/02/2026` and `1,234` are not values of any type.
"""

from collections.abc import Sequence
from functools import partial

import polars as pl

# Fixed-width formats come first, because Polars parses them several times as fast.
_LOCAL_FORMATS = [
    f"%Y-%m-%d{separator}{time}"
    for time in ("%H:%M:%S", "%H:%M:%S%.f", "%H:%M")
    for separator in "T "
] + ["%Y-%m-%d"]
_OFFSET_FORMATS = [
    "%Y-%m-%dT%H:%M:%SZ",
    "%+",
    *(f"%Y-%m-%d{separator}%H:%M{seconds}%#z" for seconds in (":%S%.f", "") for separator in "T "),
]
_DATE_FORMATS = ["%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%d 00:00:00", "%Y-%m-%dT00:00:00"]
_TIME_FORMATS = ["%H:%M:%S%.f", "%H:%M"]
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_SCALAR_TYPES = (pl.String, pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Categorical, pl.Enum)


def is_parsable(dtype: pl.DataType) -> bool:
    """Return whether `parse_values` supports `dtype`."""
    return dtype.is_numeric() or isinstance(dtype, _SCALAR_TYPES)


def describe_type(dtype: pl.DataType) -> str:
    """Return `dtype` for a message, with an example of its spelling where that helps."""
    match dtype:
        case pl.Date():
            return "a Date such as 2026-10-02"
        case pl.Datetime():
            return "a Datetime such as 2026-10-02T08:00:00Z"
    return f"of type {dtype}"


def parse_values(texts: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Return `texts` as `dtype`, with null for each text that is not exactly such a value."""
    match dtype:
        case pl.Boolean():
            return texts.str.to_lowercase().replace_strict(
                _BOOLEANS, default=None, return_dtype=dtype
            )
        case pl.Decimal():
            return _parse_decimal(texts, dtype)
        case pl.Date():
            return _parse_temporal(texts, dtype, _DATE_FORMATS)
        case pl.Time():
            return _parse_temporal(texts, dtype, _TIME_FORMATS)
        case pl.Datetime():
            return _parse_temporal(texts, dtype, _LOCAL_FORMATS + _OFFSET_FORMATS)
    return texts.cast(dtype, strict=False)


def _parse_temporal(texts: pl.Series, dtype: pl.DataType, formats: Sequence[str]) -> pl.Series:
    parse = partial(_parse_with_format, dtype=dtype)
    first = texts.drop_nulls().head(1)
    likeliest = next((f for f in formats if not parse(first, f).has_nulls()), formats[0])
    values = parse(texts, likeliest)
    for time_format in formats:
        if values.null_count() == texts.null_count():
            break
        indexes = (values.is_null() & texts.is_not_null()).arg_true()
        values = values.scatter(indexes, parse(texts.gather(indexes), time_format))
    if dtype == pl.Time:
        return values
    # %Y also matches the 26 of 26-10-02.
    return _set_null(values, (values.dt.year() < 100) & ~texts.str.starts_with("00"))


def _parse_decimal(texts: pl.Series, dtype: pl.Decimal) -> pl.Series:
    values = texts.cast(dtype, strict=False)
    has_excess_digits = texts.str.contains(rf"\.\d{{{dtype.scale}}}\d*[1-9]\d*$")
    if (has_exponent := texts.str.contains("[eE]")).any():
        is_rounded = values.cast(pl.Float64) != texts.cast(pl.Float64, strict=False)
        has_excess_digits |= has_exponent & is_rounded
    return _set_null(values, has_excess_digits)


def _set_null(values: pl.Series, mask: pl.Series) -> pl.Series:
    return pl.select(pl.when(~mask).then(values)).to_series() if mask.any() else values


def _parse_with_format(texts: pl.Series, time_format: str, dtype: pl.DataType) -> pl.Series:
    if not isinstance(dtype, pl.Datetime):
        return texts.str.strptime(dtype, time_format, strict=False)  # type: ignore[arg-type]
    values = texts.str.to_datetime(time_format, time_unit=dtype.time_unit, strict=False)
    if time_format in _OFFSET_FORMATS:
        values = values.dt.convert_time_zone(dtype.time_zone or "UTC")
        return values if dtype.time_zone else values.dt.replace_time_zone(None)
    return values.dt.replace_time_zone(dtype.time_zone, ambiguous="null", non_existent="null")
