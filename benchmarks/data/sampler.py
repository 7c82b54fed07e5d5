"""Seeded random columns for one batch of records."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

type KeyDistribution = Literal["few", "skewed", "distinct", "hot"]
type KeyStyle = Literal["ascii", "non-ascii", "long"]
type IntArray = np.typing.NDArray[np.int64]

FEW_KEY_COUNT = 100
EDGE_CASE_INTERVAL = 1000


class Sampler:
    """Samples `count` values per call, for the records from `start_index` on."""

    def __init__(self, seed: int, start_index: int, count: int) -> None:
        self.generator = np.random.default_rng([seed, start_index])
        self.start_index, self.count = start_index, count

    def get_indices(self) -> IntArray:
        """Return each record's index in the data set."""
        return np.arange(self.start_index, self.start_index + self.count)

    def sample_uniform(self, limit: int) -> IntArray:
        """Return integers in `range(limit)`, with equal probability."""
        return self.generator.integers(limit, size=self.count)

    def sample_zipf(self, limit: int) -> IntArray:
        """Return ranks in `range(limit)`, with probability roughly in ratio to 1 / (rank + 1)."""
        return np.exp(self.generator.random(self.count) * np.log(limit + 1)).astype(np.int64) - 1

    def sample_keys(self, distribution: KeyDistribution, population: int) -> IntArray:
        """Return integer keys.

        Only `skewed` uses `population`. With `hot`, half of the keys are 0 and the rest distinct.
        """
        match distribution:
            case "few":
                return self.sample_uniform(FEW_KEY_COUNT)
            case "skewed":
                return self.sample_zipf(population)
            case "distinct":
                return self.get_indices()
            case "hot":
                return self.get_indices() * self.sample_uniform(2)

    def sample_values[T](self, values: Sequence[T]) -> pl.Series:
        """Return elements of `values`, with Zipf-distributed indices."""
        return pl.Series(values).gather(self.sample_zipf(len(values)))

    def inject_edge_cases(self, lines: pl.Series, edge_cases: pl.Series) -> pl.Series:
        """Replace one of every `EDGE_CASE_INTERVAL` `lines`, cycling through `edge_cases`."""
        replaced = np.arange(EDGE_CASE_INTERVAL // 10, len(lines), EDGE_CASE_INTERVAL)
        edge_case_indices = (np.arange(len(replaced)) + self.start_index) % len(edge_cases)
        indices = np.arange(len(lines))
        indices[replaced] = len(lines) + edge_case_indices
        return pl.concat([lines, edge_cases]).gather(indices)
