"""The scenarios in which a job is run, and the search for a minimal input on which two differ."""

import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Protocol

from tasks.errors import NightmillError

MAX_SHOWN_LINES = 12
# Adding floats in another order changes their last digits, which is not an error in the job.
LONG_FLOAT = re.compile(r"\d+\.\d{10,}(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class Scenario:
    """One way to run a job. The defaults are how it runs on a small input."""

    mappers: int = 1
    reducers: int = 1
    order: str = "as read"
    combines: int = 1  # The first time is in each mapper, the second on all their output together.

    def split[T](self, items: Sequence[T]) -> list[Sequence[T]]:
        """Split `items` between the mappers unevenly, since equal splits hide a mean of means.

        >>> Scenario(mappers=3).split("abcdefghi")
        ['a', 'bcd', 'efghi']
        """
        inner = (max(1, len(items) * i**2 // self.mappers**2) for i in range(1, self.mappers))
        offsets = sorted({0, len(items), *(offset for offset in inner if offset < len(items))})
        return [items[start:end] for start, end in pairwise(offsets)] or [items]

    def arrange[T](self, items: Sequence[T]) -> list[T]:
        """Return `items` in this scenario's order."""
        if self.order == "shuffled":
            return random.Random(0).sample(items, len(items))
        return list(reversed(items) if self.order == "reversed" else items)

    def __str__(self) -> str:
        changes = [
            self.mappers > 1 and f"the input split between {self.mappers} mappers",
            self.reducers > 1 and f"{self.reducers} reducers",
            self.order != "as read" and f"each key's values {self.order}",
            self.combines != 1 and f"the combiner {'run twice' if self.combines else 'not run'}",
        ]
        return " and ".join(change for change in changes if change) or "nothing changed"


# Simplest first, so that a failure is attributed to as few causes as possible.
SCENARIOS = (
    Scenario(),
    *(Scenario(combines=combines) for combines in (0, 2)),
    *(Scenario(order=order) for order in ("reversed", "shuffled")),
    *(Scenario(reducers=reducers) for reducers in (2, 5)),
    *(Scenario(mappers, combines=combines) for combines, mappers in product((1, 2), (2, 3, 7))),
    *(Scenario(3, 3, order, combines) for order, combines in (("reversed", 0), ("shuffled", 2))),
)


class JobHarness(Protocol):
    """A job with its sample. Records are selected by their index in the sample."""

    records: Sequence[str]  # As they are shown to the user.

    def compute_rows(self, indexes: Sequence[int], scenario: Scenario) -> list[str]:
        """Run the job in `scenario` on the records at `indexes`, and return its rows."""


def check_scenarios(harness: JobHarness, name: str) -> list[str]:
    """Return the sorted rows of the job `name`, or raise an `AssertionError` if they can vary."""
    __tracebackhide__ = True
    indexes = list(range(len(harness.records)))
    rows = harness.compute_rows(indexes, Scenario())
    for scenario in SCENARIOS:
        if _describe_difference(harness, indexes, rows, scenario):
            raise AssertionError(_format_failure(harness, name, indexes, scenario))
    return sorted(rows)


def _describe_difference(
    harness: JobHarness, indexes: list[int], expected: list[str], scenario: Scenario
) -> list[str]:
    """Return lines that say how the rows in `scenario` differ from `expected`, if they do."""
    try:
        actual = harness.compute_rows(indexes, scenario)
    except NightmillError as error:
        return [
            f"With {scenario}, it fails:",
            *_indent_lines(str(error).splitlines()[-MAX_SHOWN_LINES:]),
        ]
    before, after = _round_floats(expected), _round_floats(actual)
    if before == after:
        return []
    return [
        "With one mapper, one reducer and any combiner run once:",
        *_indent_lines(sorted((before - after).elements()) or ["(no such rows)"]),
        f"With {scenario}:",
        *_indent_lines(sorted((after - before).elements()) or ["(no such rows)"]),
    ]


def _format_failure(harness: JobHarness, name: str, indexes: list[int], scenario: Scenario) -> str:
    def describe(subset: list[int]) -> list[str]:
        try:
            return _describe_difference(
                harness, subset, harness.compute_rows(subset, Scenario()), scenario
            )
        except NightmillError:
            return []  # The job needs a record that was left out.

    indexes, lines = _shrink_input(indexes, describe)
    return "\n".join(
        [
            f"{name} gives other rows with {scenario}.",
            "The smallest input found that shows it:",
            *_indent_lines([harness.records[index] for index in indexes]),
            *lines,
        ]
    )


def _shrink_input(
    indexes: list[int], describe: Callable[[list[int]], list[str]]
) -> tuple[list[int], list[str]]:
    """Remove ever shorter ranges of records, until no single record can be removed."""
    lines, length = describe(indexes), max(1, len(indexes) // 2)
    while True:
        for start in range(0, len(indexes), length):
            rest = indexes[:start] + indexes[start + length :]
            if rest and (found := describe(rest)):
                indexes, lines = rest, found
                break
        else:
            if length == 1:
                return indexes, lines
            length //= 2


def _round_floats(rows: list[str]) -> Counter[str]:
    return Counter(LONG_FLOAT.sub(lambda x: repr(float(f"{float(x[0]):.10g}")), r) for r in rows)


def _indent_lines(lines: Sequence[str]) -> list[str]:
    more = [f"... and {len(lines) - MAX_SHOWN_LINES} more"] if len(lines) > MAX_SHOWN_LINES else []
    return [f"    {line}" for line in (*lines[:MAX_SHOWN_LINES], *more)]
