"""Detecting overflow in a phase's integer sums, which Polars lets wrap around.

If the row count times a column's largest magnitude fits its type, no sum of it can overflow, and
the phase runs unchanged. Otherwise the phase runs on a wider type, and its result is cast back.
"""

from collections.abc import Callable, Sequence

import polars as pl

from tasks.errors import NightmillError
from tasks.jobs.frame.base import disable_counters

type Phase = Callable[[pl.LazyFrame], pl.LazyFrame]

# Type to its maximum and a wider type. Polars sums 8-bit and 16-bit integers as Int64.
_LIMITS: dict[pl.DataType, tuple[int, pl.DataType]] = {
    pl.Int32(): (2**31 - 1, pl.Int64()),
    pl.UInt32(): (2**32 - 1, pl.Int64()),
    pl.Int64(): (2**63 - 1, pl.Int128()),
    pl.UInt64(): (2**64 - 1, pl.Int128()),
}
_INPUT_MARKER = "nightmill-input"


def collect_without_overflow(
    phase: Phase, frame: pl.LazyFrame, key: Sequence[str], is_aggregation: bool
) -> pl.DataFrame:
    """Return the result of `phase(frame)`, in which no sum of a column of `frame` has wrapped.

    Args:
        phase: A job's method. It is called twice if a sum may overflow.
        frame: Its input.
        key: Columns that are not checked.
        is_aggregation: Whether to assume a sum in a phase that collects its input, which hides
            that part of the query plan.

    Raises:
        NightmillError: If a value of the result does not fit its column's type.
    """
    wider_types = _find_columns_to_widen(frame, key)
    if not wider_types:
        return _collect(phase(frame))
    query = phase(frame.filter(pl.lit(_INPUT_MARKER) != "")).lazy()
    plan = query.explain(optimized=False)
    may_sum = "sum" in plan or (is_aggregation and _INPUT_MARKER not in plan)
    # A value's hash depends on its type.
    wider_types = {n: dtype for n, dtype in wider_types.items() if f'"{n}").hash' not in plan}
    if not (may_sum and wider_types):
        return _collect(query)
    try:
        with disable_counters():
            rows = _collect(phase(frame.cast(wider_types)))  # type: ignore[arg-type]
    except pl.exceptions.PolarsError:  # An operation does not support the wider type.
        return _collect(query)
    return pl.DataFrame(_narrow(rows[n], dtype) for n, dtype in query.collect_schema().items())


def _collect(query: pl.LazyFrame) -> pl.DataFrame:
    return query.lazy().collect(engine="streaming")


def _find_columns_to_widen(frame: pl.LazyFrame, key: Sequence[str]) -> dict[str, pl.DataType]:
    schema = frame.collect_schema()
    candidates = [
        (index, name, dtype)
        for index, (name, dtype) in enumerate(schema.items())
        if dtype in _LIMITS and name not in key
    ]
    if not candidates:
        return {}
    extremes = (
        pl.concat_list(pl.nth(index).min(), pl.nth(index).max()).alias(str(index))
        for index, _, _ in candidates
    )
    row_count, *bounds = frame.select(pl.len(), *extremes).collect().row(0)
    return {
        name: _LIMITS[dtype][1]
        for (_, name, dtype), (low, high) in zip(candidates, bounds, strict=True)
        if low is not None and row_count * max(-low, high) > _LIMITS[dtype][0]
    }


def _narrow(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    try:
        return column.cast(dtype)
    except pl.exceptions.InvalidOperationError:
        raise NightmillError(
            f"Integer overflow: a value of the column {column.name!r} does not fit {dtype}. "
            "Cast the column to a wider type in `map`, such as pl.Int64 or pl.Decimal(38, 0)."
        ) from None
