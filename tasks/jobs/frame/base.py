"""The attributes and phases that a frame job defines."""

import copy
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self, override

import polars as pl
from mrjob.job import MRJob

from tasks.formats.interface import Reader, Writer
from tasks.formats.rows import Tsv
from tasks.formats.text import Text
lazy from tasks.jobs.sums import SumTable

_counters_enabled = ContextVar("counters_enabled", default=True)


class FramePhases(MRJob):
    """The interface between a `FrameJob` and the tasks that run it."""

    reads: Reader = Text()
    writes: Writer = Tsv()
    key: Sequence[str] = ()  # The columns by which mapped records are shuffled.
    in_mapper_combining = False  # Whether `combine` is part of the mapper, or a combiner after it.
    passes_records = False  # Whether each record must be mapped to one row or counted as filtered.

    def __init__(self, args: Sequence[str] | None = None) -> None:
        super().__init__(args)
        self.counters: Counter[str] = Counter()
        self._counter_lock = threading.Lock()

    def setup(self) -> None:
        """Load cache files. Runs once in each process that maps, before `map`."""

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        """Map `records`, an arbitrary batch of the input."""
        return records

    def combine(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        """Aggregate `mapped`, an arbitrary batch, keeping its columns. Runs zero or more times."""
        return mapped

    def map_and_combine(self, records: pl.LazyFrame) -> pl.LazyFrame:
        """Map and combine `records` under `in_mapper_combining`. An override may be faster."""
        if self.overrides("map_into"):
            self.map_into(records, table := SumTable())
            return table.drain().lazy()
        return self.combine(self.map(records))

    def map_into(self, records: pl.LazyFrame, table: SumTable) -> None:
        """Add the sums of `records` to `table`, in place of `map_and_combine`.

        A table lasts for many batches, so this is the fastest form of in-mapper combining.
        """
        raise NotImplementedError

    def map_final(self, combined: pl.LazyFrame) -> pl.LazyFrame:
        """Transform `combined` just before an in-mapper combining job emits it."""
        return combined

    def reduce(self, mapped: pl.LazyFrame) -> pl.LazyFrame:
        """Return the output rows for `mapped`, which has all the records of each of its keys."""
        return mapped

    def keep(
        self, records: pl.LazyFrame, condition: pl.Expr, kept: str = "", dropped: str = "filtered"
    ) -> pl.LazyFrame:
        """Filter `records` by `condition`, counting `<kept>_records` and `<dropped>_records`."""
        marked = records.with_columns(_keep=condition).collect()
        selected = marked.filter("_keep").drop("_keep")
        self.count(f"{dropped}_records", marked.height - selected.height)
        if kept:
            self.count(f"{kept}_records", selected.height)
        return selected.lazy()

    def count(self, name: str, amount: int = 1) -> None:
        """Add `amount` to the manifest's counter `name`."""
        if _counters_enabled.get():
            with self._counter_lock:
                self.counters[name] += amount

    @override
    def increment_counter(self, group: str, counter: str, amount: int = 1) -> None:
        self.count(f"{group}.{counter}", amount)

    def copy_with_new_counters(self) -> Self:
        """Return a job that shares this one's state, but counts separately."""
        job = copy.copy(self)
        job.counters = Counter()
        return job

    def overrides(self, phase: str) -> bool:
        """Return whether this job's class defines the method named `phase`."""
        return getattr(type(self), phase) is not getattr(FramePhases, phase)

    @property
    def combines(self) -> bool:
        return self.overrides("combine")

    @property
    def reduces(self) -> bool:
        return self.overrides("reduce")


@contextmanager
def disable_counters() -> Iterator[None]:
    """Ignore `count` on this thread, for a call of a phase that processes no new records."""
    with _counters_enabled.set(False):
        yield
