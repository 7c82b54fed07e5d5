"""The two halves of a reduce join, for any data sets.

One `Tag` job per data set marks its records with their side. One `Union` job then reads them all,
and its reducer gets every side's records for a key together.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Self

import polars as pl
import polars.selectors as cs

from tasks.formats.files import FileRange, StoredSchema
from tasks.formats.interface import Batch, Reader
from tasks.formats.parquet import Parquet
from tasks.formats.rows import Rows
from tasks.formats.schema import load_schema
from tasks.jobs.frame import FrameJob

_TEXT_PAIRS = Rows(key=pl.String, side=pl.String, value=pl.String)


class Tag(FrameJob):
    """Map-only. A subclass implements `pairs`, and `combine` if a key's records can be merged."""

    key = ("key", "side")
    in_mapper_combining = True

    def pairs(self, records: pl.LazyFrame) -> pl.LazyFrame:
        """Return the column `key`, and any columns that the join needs from `records`."""
        raise NotImplementedError(f"{type(self).__name__} must implement pairs(records)")

    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--side", required=True)

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        return self.tagged(self.pairs(records))

    def tagged(self, pairs: pl.LazyFrame) -> pl.LazyFrame:
        """Return `pairs` with the columns `key` and `side` first."""
        side = self.options.side
        is_text = set(pairs.collect_schema()) == {"key", "value"}
        # As an Enum, the side's name is in the output's schema, where `TaggedRows` finds it.
        dtype = pl.String if is_text and not isinstance(self.writes, Parquet) else pl.Enum([side])
        return pairs.select("key", pl.lit(side, dtype).alias("side"), pl.exclude("key"))


class TaggedRows(Reader):
    """Reads the outputs of `Tag` jobs as `key`, `side`, and `<side>.<column>` for each column.

    A column is null in the records of other sides. A side of only `key` and `value` is read as
    text, into the shared column `value`. Keys of different types get their common supertype.
    """

    def __init__(self) -> None:
        self._empty = _TEXT_PAIRS.schema.to_frame()

    def bind_schemas(self, schemas: Sequence[StoredSchema | None]) -> Self:
        reader = copy.copy(self)
        if schemas:
            frames = (_qualify_columns(_get_reader(s).schema.to_frame()) for s in schemas)
            reader._empty = pl.concat(frames, how="diagonal_relaxed")
        return reader

    def make_empty_records(self) -> pl.DataFrame:
        return self._empty

    def read(self, ranges: Iterable[FileRange], encoding: str) -> Iterator[Callable[[], Batch]]:
        for schema, group in groupby(ranges, lambda file_range: file_range.schema):
            for parse in _get_reader(schema).read(group, encoding):
                yield partial(self._parse, parse)

    def _parse(self, parse: Callable[[], Batch]) -> Batch:
        batch = parse()
        frames = [self._empty, _qualify_columns(batch.records)]
        return replace(batch, records=pl.concat(frames, how="diagonal_relaxed"))


class Union(FrameJob):
    """Reads the outputs of `Tag` jobs. A subclass implements `reduce`, usually with `side`."""

    reads: Reader = TaggedRows()
    key = ("key",)

    @staticmethod
    def side(tagged: pl.LazyFrame, name: str) -> pl.LazyFrame:
        """Return the records of the side `name` in `tagged`, with the columns of its `pairs`.

        If those are only `key` and `value`, then `value` is renamed to `name`.
        """
        prefix, columns = f"{name}.", tagged.collect_schema().names()
        records = tagged.filter(pl.col("side") == name)
        if "value" in columns and not any(column.startswith(prefix) for column in columns):
            return records.select("key", pl.col("value").alias(name))
        unqualified = cs.starts_with(prefix).name.map(lambda column: column.removeprefix(prefix))
        return records.select("key", unqualified)


def _get_reader(stored: StoredSchema | None) -> Rows:
    schema = load_schema(stored or {})
    return Rows(**schema) if isinstance(schema.get("side"), pl.Enum) else _TEXT_PAIRS


def _qualify_columns(records: pl.DataFrame) -> pl.DataFrame:
    dtype = records.schema["side"]
    if not isinstance(dtype, pl.Enum):
        return records
    qualified = pl.exclude("key", "side").name.prefix(f"{dtype.categories[0]}.")
    return records.select("key", pl.col("side").cast(pl.String), qualified)
