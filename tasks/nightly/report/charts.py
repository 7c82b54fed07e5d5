"""The data of the stacked bar charts, which the page draws with HTML and CSS."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from math import ceil
from typing import Any
from zoneinfo import ZoneInfo

from tasks.jobs.nightly.aggregate import QUARTER_SECONDS
from tasks.nightly.layout import Period, get_day_bounds

MAX_LABEL_COUNT = 4  # As many as fit a phone's screen.
MAX_INTERVAL_COUNT = 20


@dataclass(frozen=True)
class Bar:
    key: str  # The day, hour or interval.
    label: str
    values: Sequence[int]  # One per series.


@dataclass(frozen=True)
class Chart:
    series_names: Sequence[str]
    bars: Sequence[Bar]

    @property
    def label_step(self) -> int:
        return ceil(len(self.bars) / MAX_LABEL_COUNT)

    def compute_ticks(self) -> list[int]:
        """Return a few round numbers from 0 up to at least the highest bar.

        >>> Chart(["a"], [Bar("", "", [1300])]).compute_ticks()
        [0, 500, 1000, 1500]
        """
        maximum = max(sum(bar.values) for bar in self.bars)
        steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
        step = next(step for step in steps if step * 5 >= maximum)
        return list(range(0, max(maximum, 1) + step, step))


class TimeAxis:
    """The hours of a day, or the days of a window."""

    def __init__(self, period: Period, zone: ZoneInfo) -> None:
        self._is_daily = bool(period.window_days)
        if self._is_daily:
            days = period.list_days()
            self._labels = {day: f"{date.fromisoformat(day):%d %b}".lstrip("0") for day in days}
        else:
            quarters = range(*get_day_bounds(period.last_day, zone), QUARTER_SECONDS)
            hours = (format_local_hour(seconds, zone) for seconds in quarters)
            self._labels = {hour: hour[11:16] for hour in hours}

    def create_chart(
        self, rows: Iterable[Sequence[Any]], series: Mapping[str, Sequence[str]]
    ) -> Chart:
        """Return a chart of `rows` of hour, group and hits. `series` names sets of groups."""
        indexes = {group: i for i, groups in enumerate(series.values()) for group in groups}
        values = {key: [0] * len(series) for key in self._labels}
        for hour, group, hits in rows:
            if group in indexes and (bar := values.get(hour[:10] if self._is_daily else hour)):
                bar[indexes[group]] += hits
        return Chart(list(series), [Bar(k, label, values[k]) for k, label in self._labels.items()])


def create_histogram(rows: Iterable[Sequence[int]], width: int) -> Chart:
    """Return a chart of `rows` of low, high and clients. Its last bar may be open-ended."""
    counts: Counter[int] = Counter()
    for low, _, client_count in rows:
        counts[min((low - 1) // width, MAX_INTERVAL_COUNT)] += client_count
    bars = []
    for index in range(max([*counts, 4]) + 1):
        low, high = index * width + 1, (index + 1) * width
        end = "+" if index == MAX_INTERVAL_COUNT else f"\N{EN DASH}{high:,}" * (high > low)
        bars.append(Bar(str(low), f"{low:,}{end}", [counts[index]]))
    return Chart(["Clients"], bars)


def format_local_hour(seconds: int, zone: ZoneInfo) -> str:
    """Return the local hour of a unix time. The offset distinguishes an hour that repeats.

    >>> format_local_hour(1792891800, ZoneInfo("Europe/Berlin"))
    '2026-10-25T02:00+01:00'
    """
    local = datetime.fromtimestamp(seconds, UTC).astimezone(zone)
    return local.replace(minute=0, second=0).isoformat(timespec="minutes")
