"""Parsers of dates and times.

Each stores microseconds in `result`, and returns the end of what it read or NULL if it is invalid.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.tasks.formats.native.common import Text, is_digit, parse_digits, skip_range

MONTH_NAMES = (  # English first, then German, Dutch, French, Spanish, Italian and Portuguese.
    "jan janv. ene gen",
    "feb févr. fev",
    "mar mär mrz mrt mars",
    "apr avril avr. abr",
    "may mai mei mag",
    "jun juin giu",
    "jul juil. lug",
    "aug août ago",
    "sep sept. set",
    "oct okt oct. ott out",
    "nov nov.",
    "dec dez déc. dic",
)
SECOND = cython.declare(int64_t, 1_000_000)
MAX_UNIX_SECONDS = cython.declare(int64_t, 253_402_128_000)  # Late in the year 9999.

# Each name's bytes as an integer, with the bit set that distinguishes lower case, and its month.
month_keys = cython.declare(uint64_t[64])
month_numbers = cython.declare(cython.int[64])
for _index, (_rank, _month, _name) in enumerate(
    sorted(
        (rank, month, name.encode())
        for month, names in enumerate(MONTH_NAMES, 1)
        for rank, name in enumerate(names.split())
    )
):
    month_keys[_index] = int.from_bytes(bytes([byte | 32 for byte in _name]))
    month_numbers[_index] = _month


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def parse_two_digits(start: Text) -> cython.int:
    """Return the number, or one that is negative even after 9,900 is added."""
    if is_digit(start[0]) and is_digit(start[1]):
        return (start[0] - 48) * 10 + start[1] - 48
    return -10_000


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def parse_date(start: Text, end: Text, result: cython.pointer[int64_t]) -> Text:
    """Parse `02/Oct/2026`, `2026-10-02` or `2026/10/02`."""
    if end - start < 10:
        return cython.NULL
    if start[2] == ord("/"):
        day, year_start = parse_two_digits(start), start + 3
        key: uint64_t = 0
        while year_start < start + 10 and year_start[0] != ord("/"):
            key = key << 8 | year_start[0] | 32
            year_start += 1
        if end - year_start < 5 or year_start[0] != ord("/"):
            return cython.NULL
        index = 0
        while month_keys[index] and month_keys[index] != key:
            index += 1
        month = month_numbers[index]
        year_start += 1
        date_end = year_start + 4
    elif start[4] == start[7] and start[4] in b"-/":
        year_start, date_end = start, start + 10
        month, day = parse_two_digits(start + 5), parse_two_digits(start + 8)
    else:
        return cython.NULL
    year = parse_two_digits(year_start) * 100 + parse_two_digits(year_start + 2)
    if year < 0 or not 1 <= month <= 12 or day < 1:
        return cython.NULL
    if day > 28:
        is_leap_year: cython.bint = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
        if day > (28 + is_leap_year if month == 2 else 30 + (month + month // 8) % 2):
            return cython.NULL
    # Years that begin in March end with the leap day. One 400-year cycle keeps them positive.
    years: int64_t = year + 400 - (month <= 2)
    days = years * 365 + years // 4 - years // 100 + years // 400
    days += (153 * ((month + 9) % 12) + 2) // 5 + day
    result[0] = (days - 865_566) * 86_400 * SECOND
    return date_end


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_fraction(start: Text, end: Text, unit: int64_t, result: cython.pointer[int64_t]) -> Text:
    """Add an optional decimal fraction of `unit` microseconds to `result`."""
    if end - start >= 2 and start[0] == ord(".") and is_digit(start[1]):
        start += 1
        while start < end and is_digit(start[0]):
            unit //= 10
            result[0] += (start[0] - 48) * unit
            start += 1
    return start


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def parse_clock(start: Text, end: Text, result: cython.pointer[int64_t]) -> Text:
    """Parse `10:00:00`, with an optional fraction."""
    if end - start < 8 or start[2] != ord(":") or start[5] != ord(":"):
        return cython.NULL
    hour, minute = parse_two_digits(start), parse_two_digits(start + 3)
    second = parse_two_digits(start + 6)
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second <= 60):
        return cython.NULL
    result[0] = (hour * 3600 + minute * 60 + second) * SECOND
    return add_fraction(start + 8, end, SECOND, result)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def parse_zone(start: Text, end: Text, result: cython.pointer[int64_t]) -> Text:
    """Parse `Z`, `+02`, `+0200` or `+02:00`. An offset may follow a space."""
    if start < end and start[0] == ord("Z"):
        result[0] = 0
        return start + 1
    start += start < end and start[0] == ord(" ")
    if end - start < 3 or start[0] not in b"+-":
        return cython.NULL
    hours, minutes = parse_two_digits(start + 1), 0
    zone_end: Text = start + 3
    minutes_start: Text = zone_end + (zone_end < end and zone_end[0] == ord(":"))
    if end - minutes_start >= 2 and is_digit(minutes_start[0]):
        minutes, zone_end = parse_two_digits(minutes_start), minutes_start + 2
    if not (0 <= hours < 24 and 0 <= minutes < 60):
        return cython.NULL
    result[0] = (hours * 60 + minutes) * (60 if start[0] == ord("+") else -60) * SECOND
    return zone_end


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def parse_timestamp(
    start: Text,
    end: Text,
    requires_zone: cython.bint,
    offset: int64_t,
    result: cython.pointer[int64_t],
) -> Text:
    """Parse a date, a time of day and a zone. `offset` is the default of an optional zone."""
    clock: int64_t = 0
    position = parse_date(start, end, result)
    if not position or position == end or position[0] not in b":T ":
        return cython.NULL
    position = parse_clock(position + 1, end, cython.address(clock))
    if not position:
        return cython.NULL
    zone_end = parse_zone(position, end, cython.address(offset))
    result[0] += clock - offset
    return zone_end if zone_end != cython.NULL or requires_zone else position


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def parse_unix_time(
    start: Text, end: Text, infers_unit: cython.bint, result: cython.pointer[int64_t]
) -> Text:
    """Parse seconds since 1970, with an optional fraction.

    With `infers_unit`, the number of digits selects seconds, milliseconds, microseconds or
    nanoseconds, which is unambiguous from 1973 to 2286. Fewer than nine digits are then invalid.
    """
    position = skip_range(start, end, ord("0"), ord("9"))
    digit_count = position - start
    if not (9 if infers_unit else 1) <= digit_count <= 19:
        return cython.NULL
    value, unit = parse_digits(start, position), SECOND
    if infers_unit and digit_count > 11:
        unit = 1000 if digit_count <= 14 else 1
        value //= 1000 if digit_count > 17 else 1
    elif value > cython.cast(uint64_t, MAX_UNIX_SECONDS):
        return cython.NULL
    result[0] = value * unit
    return add_fraction(position, end, unit, result)
