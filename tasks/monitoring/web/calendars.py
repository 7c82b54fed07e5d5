"""Calendars of the dates that a pipeline's tasks have built, failed or left out."""

import calendar
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta

from tasks.monitoring.model import FAILURE_STATUSES, PartitionResult, Status

MAX_MONTHS = 12
# From the worst to the best. A date with several tasks has the state of the worst.
STATES = ("failed", "missing", "running", "built")


@dataclass(frozen=True)
class CalendarDay:
    state: str
    run_id: str | None = None


@dataclass(frozen=True)
class FamilyCalendar:
    """The state of each date from the first of a task family to the last, in order."""

    family: str
    days: dict[date, CalendarDay]

    def count_states(self) -> Counter[str]:
        return Counter(day.state for day in self.days.values())

    def list_months(self) -> list[tuple[date, list[date]]]:
        """Return the first day of each month, with the dates of its weeks from Monday on."""
        months = dict.fromkeys(day.replace(day=1) for day in self.days)
        return [(m, list(calendar.Calendar().itermonthdates(m.year, m.month))) for m in months]


def build_calendars(results: Iterable[PartitionResult], overdue_days: int) -> list[FamilyCalendar]:
    """Return a calendar for each family in `results`, which are ordered from the oldest run.

    Each calendar ends `overdue_days` after the last date of its family.
    """
    latest: defaultdict[tuple[str, str], list[PartitionResult]] = defaultdict(list)
    for result in results:
        same_date = latest[result.family, result.date]
        if same_date and same_date[0].run_id != result.run_id:
            same_date.clear()
        same_date.append(result)

    families: defaultdict[str, dict[date, CalendarDay]] = defaultdict(dict)
    for result in (result for same_date in latest.values() for result in same_date):
        days, day = families[result.family], date.fromisoformat(result.date[:10])
        state = _get_state(result.status)
        if day not in days or STATES.index(state) <= STATES.index(days[day].state):
            days[day] = CalendarDay(state, result.run_id)

    calendars = []
    for family, days in sorted(families.items()):
        last = max(days) + min(timedelta(overdue_days), date.max - max(days))
        span = (last - timedelta(offset) for offset in range((last - min(days)).days + 1))
        shown = []
        for day in span:
            if 12 * (last.year - day.year) + last.month - day.month >= MAX_MONTHS:
                break
            shown.append((day, days.get(day, CalendarDay("missing"))))
        calendars.append(FamilyCalendar(family, dict(reversed(shown))))
    return calendars


def _get_state(status: Status) -> str:
    if status in FAILURE_STATUSES:
        return "failed"
    if status in (Status.SUCCEEDED, Status.FRESH):
        return "built"
    return "running" if status in (Status.RUNNING, Status.PENDING) else "missing"
