"""Sums by key in a compiled hash table, which is faster than Polars' `group_by` for string keys."""

from collections.abc import Iterator, Sequence

import polars as pl

from tasks.formats.arrow import ArrayAddresses, iterate_arrays, make_series
from tasks.formats.native.table import HashTable

WHITESPACE = " \t\r\n\f"

type Frame = pl.DataFrame | pl.LazyFrame


class SumTable:
    """Accumulates sums by key over any number of frames. For one thread at a time.

    The first call of `add` or `add_words` fixes the columns. A sum that does not fit Int64 raises
    `OverflowError`.
    """

    def __init__(self) -> None:
        self._schema = pl.Schema()
        self._key_count = 0
        self._table: HashTable | None = None

    @property
    def memory_bytes(self) -> int:
        """The memory that the keys and sums take."""
        return self._table.get_memory_size() if self._table else 0

    def add(
        self, frame: Frame, key: str | Sequence[str], *values: str, count: str | None = None
    ) -> None:
        """Add the rows of `frame`.

        Args:
            frame: The rows. A `LazyFrame` is evaluated.
            key: One or more columns of strings, integers, dates or times. Null is a key too.
            values: Integer columns. Their sums are Int64, and ignore nulls.
            count: The name of a further column, for the number of rows with each key.
        """
        key = [key] if isinstance(key, str) else list(key)
        selected = frame.lazy().select(*key, *values)
        schema = selected.collect_schema()
        for name, dtype in schema.items():
            is_key_type = dtype == pl.String or dtype.is_temporal()
            if not (dtype.is_integer() or (is_key_type and name in key)):
                raise TypeError(f"SumTable does not support the column {name!r} of type {dtype}")
        counts = [count] if count else []
        table = self._get_table({name: schema[name] for name in key}, [*values, *counts])
        physical = selected.cast({name: pl.Int64 for name in schema if schema[name] != pl.String})
        for row_count, arrays in _evaluate(physical):
            table.add_rows(row_count, [*arrays, *(None for _ in counts)])

    def add_words(self, frame: Frame, column: str = "line", delimiters: str = WHITESPACE) -> None:
        """Add each `word` of the strings in `column` to its `count`.

        A word is a maximal run of characters that are not in `delimiters`, which must be ASCII.
        """
        table = self._get_table({"word": pl.String()}, ["count"])
        for row_count, [strings] in _evaluate(frame.lazy().select(pl.col(column).cast(pl.String))):
            table.add_tokens(row_count, strings, delimiters.encode("ascii"))

    def drain(self) -> pl.DataFrame:
        """Empty the table, and return a row for each key, in order of first appearance."""
        columns = self._table.drain() if self._table else []
        return pl.DataFrame(
            make_series(name, dtype, column)
            for (name, dtype), column in zip(self._schema.items(), columns, strict=True)
        )

    def _get_table(self, key: dict[str, pl.DataType], sums: list[str]) -> HashTable:
        schema = pl.Schema(key | dict.fromkeys(sums, pl.Int64()))
        if self._table is None:
            self._schema, self._key_count = schema, len(key)
            self._table = HashTable([dtype == pl.String for dtype in key.values()], len(sums))
        elif (schema, len(key)) != (self._schema, self._key_count):
            raise ValueError(f"SumTable has the columns {self._schema}, not {schema}")
        return self._table


def sum_by_key(
    frame: Frame, key: str | Sequence[str], *values: str, count: str | None = None
) -> pl.LazyFrame:
    """Return a row for each distinct `key` of `frame`, with its sums. See `SumTable.add`.

    >>> hits = pl.DataFrame({"url": ["/a", "/b", "/a"], "size": [1, 2, 3]})
    >>> sum_by_key(hits, "url", "size", count="hits").collect().rows()
    [('/a', 4, 2), ('/b', 2, 1)]
    """
    table = SumTable()
    table.add(frame, key, *values, count=count)
    return table.drain().lazy()


def _evaluate(frame: pl.LazyFrame) -> Iterator[tuple[int, list[ArrayAddresses]]]:
    """Yield `frame` in batches, so that a scan of spilled files is never in memory at once."""
    for batch in frame.collect_batches():
        yield from iterate_arrays(batch)
