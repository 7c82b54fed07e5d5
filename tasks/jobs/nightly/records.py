"""The records that the history stores."""

from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

RECORD_SCHEMA: dict[str, Any] = {
    "time": pl.Datetime("us", "UTC"),
    "server": pl.String,
    "client": pl.String,
    "method": pl.String,
    "url": pl.String,
    "status": pl.Int32,
    "size": pl.Int64,
    "referrer": pl.String,
    "agent": pl.String,
    "day": pl.Date,
}
# Outside these bounds, a local date might not fit `datetime.date` or the format YYYY-MM-DD.
MIN_TIME, MAX_TIME = (datetime(year, 1, 3, tzinfo=UTC) for year in (1000, 9999))


def compute_days(times: pl.Series, zone: ZoneInfo) -> pl.Series:
    """Return the column `day`: the date of each of `times` by `zoneinfo`'s rules, not Polars'.

    >>> times = pl.Series([datetime(2026, 10, 1, 18, 15, tzinfo=UTC), None])
    >>> compute_days(times, ZoneInfo("Asia/Kathmandu")).to_list()
    [datetime.date(2026, 10, 2), None]
    """
    minutes = times.dt.epoch("s") // 60
    distinct = minutes.unique().drop_nulls()
    days = [datetime.fromtimestamp(60 * minute, zone).date() for minute in distinct]
    if len(set(days)) == 1 and not times.has_nulls():
        return pl.repeat(days[0], len(times), eager=True).alias("day")
    return minutes.replace_strict(distinct, days, default=None, return_dtype=pl.Date).alias("day")
