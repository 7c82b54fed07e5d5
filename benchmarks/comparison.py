"""Compares two multisets of rows without holding either in memory.

Rows are assigned to buckets by hash, and each bucket keeps a row count and a sum of hashes. Only
buckets that differ are read again, to find example rows.
"""

from collections import Counter

import polars as pl

BUCKET_COUNT = 4096
MAX_EXAMPLES = 3
ROW_HASH = pl.col("row").hash()


class RowDigest:
    """An order-independent digest of `rows`, a frame with one string column named `row`."""

    def __init__(self, name: str, rows: pl.LazyFrame) -> None:
        self.name, self.rows = name, rows
        hashes = rows.select(hash=ROW_HASH).group_by(pl.col("hash") % BUCKET_COUNT)
        sums = hashes.agg(pl.len(), total=(pl.col("hash") // 2**32).sum())
        self.buckets = set(sums.collect(engine="streaming").rows())
        self.row_count = sum(row_count for _, row_count, _ in self.buckets)

    def describe_difference(self, other: RowDigest) -> str | None:
        """Return a message with examples of unmatched rows, or None if `other` has equal rows."""
        unmatched = (self.buckets - other.buckets, other.buckets - self.buckets)
        indices = [index for side in unmatched for index, _, _ in sorted(side)[:MAX_EXAMPLES]]
        if not indices:
            return None
        left, right = self._read_buckets(indices), other._read_buckets(indices)
        return "\n".join(
            f"{digest.name} has {digest.row_count:,} rows. "
            f"Unmatched: {sorted(extra_rows)[:MAX_EXAMPLES]}"
            for digest, extra_rows in ((self, left - right), (other, right - left))
        )

    def _read_buckets(self, indices: list[int]) -> Counter[str]:
        rows = self.rows.filter((ROW_HASH % BUCKET_COUNT).is_in(indices))
        return Counter(rows.collect(engine="streaming")["row"])
