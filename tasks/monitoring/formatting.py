"""Times, durations and sizes as text, for the pages and the `nightmill` command."""

import re
import time
from datetime import datetime

from tasks.errors import NightmillError

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
SHORT_ID_LENGTH = 8


def format_duration(seconds: float) -> str:
    """
    >>> [format_duration(seconds) for seconds in (0.314, 12.34, 59.99, 4000, 200_000)]
    ['0.31 s', '12.3 s', '1 min', '1 h 6 min', '2 d 7 h']
    """
    if seconds < 59.95:
        return f"{seconds:.{2 if seconds < 10 else 1}f} s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (whole_seconds, "s")]
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return " ".join(f"{count} {unit}" for count, unit in parts[first : first + 2] if count)


def format_interval(seconds: float) -> str:
    """Return `seconds` rounded to one unit.

    >>> [format_interval(seconds) for seconds in (5, 100, 3590, 86_000, 400_000)]
    ['<1 min', '2 min', '60 min', '24 h', '5 d']
    """
    for unit, name, minimum in ((86_400, "d", 2), (3600, "h", 2), (60, "min", 1)):
        if seconds >= minimum * unit:
            return f"{seconds / unit:.0f} {name}"
    return "<1 min"


def format_time(timestamp: float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Return `timestamp` in the local time zone."""
    return time.strftime(pattern, time.localtime(timestamp))


def get_summary_line(message: str | None) -> str:
    """Return the first line of the error `message`, or "" if there is none."""
    return (message or "").strip().partition("\n")[0]


def parse_since(text: str) -> float:
    """Return the timestamp for an age such as `7d`, or for an ISO 8601 date or time."""
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", text):
            return time.time() - float(age[1]) * UNIT_SECONDS[age[2]]
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise NightmillError(
            f"--since takes an age such as 30m, 12h, 7d or 2w, or a date, not {text!r}."
        ) from None
