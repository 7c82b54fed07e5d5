"""Looks up strings in a compiled hash table that is built once, for joins in the mapper."""

import polars as pl

from tasks.formats.arrow import iterate_arrays, make_series
from tasks.formats.native.table import HashTable


class KeyIndex:
    """Maps each of the distinct strings `keys` to its index. Threads can share it.

    >>> KeyIndex(pl.Series(["a", "b"])).find_indexes(pl.Series(["b", "c", None])).to_list()
    [1, None, None]
    """

    def __init__(self, keys: pl.Series) -> None:
        self._table = HashTable([True], 0)
        for row_count, arrays in iterate_arrays(keys.cast(pl.String).to_frame()):
            self._table.add_rows(row_count, arrays)

    def find_indexes(self, values: pl.Series) -> pl.Series:
        """Return the index of each of `values`, or null if it is not a key."""
        chunks = [
            make_series(values.name, pl.UInt32, self._table.find_groups(row_count, array))
            for row_count, [array] in iterate_arrays(values.cast(pl.String).to_frame())
        ]
        return pl.concat([pl.Series(values.name, dtype=pl.UInt32), *chunks])
