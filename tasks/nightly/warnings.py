"""What a report must say about records that it is known to lack."""

from collections.abc import Iterator

from tasks.nightly.catalog import Catalog
from tasks.nightly.layout import Period

MAX_NAME_COUNT = 3


def list_warnings(period: Period, catalog: Catalog) -> Iterator[str]:
    """Yield a sentence for each reason why the report of `period` may be incomplete."""
    if catalog.unread_files:
        # A day is suspect if an ingest that left the file out stored some of its records.
        last_batch = max(period.list_batch_numbers(catalog), default=0)
        paths = [
            p
            for p, first in catalog.unread_files.items()
            if period.window_days or first <= last_batch
        ]
        if paths:
            yield f"Records may be missing: {_join_names(paths)} could not be read."
    if period.list_undated_files(catalog):
        yield "Records may be missing: some lines, or a whole file, had no readable date."
    if days := [day for day in catalog.lost_days if period.first_day <= day <= period.last_day]:
        yield f"Records of {_join_names(days)} were lost with a damaged file of the history."
    if period.first_day < catalog.pruned_before:
        yield f"The days before {catalog.pruned_before} have been pruned."


def _join_names(names: list[str]) -> str:
    """
    >>> _join_names(list("abcde"))
    'a, b, c and 2 more'
    """
    more = f" and {len(names) - MAX_NAME_COUNT:,} more" if names[MAX_NAME_COUNT:] else ""
    return ", ".join(names[:MAX_NAME_COUNT]) + more
