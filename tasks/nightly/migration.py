"""Moves stored records to the day that `zoneinfo` gives them, and adds missing checksums.

Format 1 took days from Polars, whose time zone rules are its own. Later, an update of the system's
rules can move a day's bounds too. A file with misplaced records is replaced by files in a new
batch, in one commit, so a kill leaves the history either wholly before or wholly after.
"""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

lazy import polars as pl

from tasks.nightly.catalog import FORMAT, Catalog
from tasks.nightly.history import History, compute_checksum
from tasks.nightly.layout import get_day_bounds, list_day_paths
from tasks.runtime.context import get_run_context
from tasks.runtime.run_record import RunRecord
from tasks.targets.checksums import FileChecksum
lazy from tasks.jobs.nightly.records import compute_days
lazy from tasks.nightly.batch import BatchWriter


def needs_migration(catalog: Catalog) -> bool:
    """Return whether `migrate_history` has work to do."""
    return (
        catalog.stored_format < FORMAT
        or bool(_find_changed_days(catalog))
        or any(name not in catalog.checksums for name in catalog.list_files())
    )


def migrate_history(history: History, workspace: Path) -> None:
    """Bring `history` to the current format and time zone rules. Hold the writer's lock.

    A damaged file is left as it is, and is migrated by the first run after it is restored.
    """
    start_time, catalog = time.monotonic(), history.load_catalog()
    if not needs_migration(catalog):
        return
    catalog = replace(catalog, checksums=_add_checksums(history, catalog), stored_format=FORMAT)
    damaged = history.find_damaged_files(catalog)
    changed_days = {
        day: bounds
        for day, bounds in _find_changed_days(catalog).items()
        if damaged.keys().isdisjoint(catalog.records[day])
    }
    catalog = replace(catalog, day_bounds=catalog.day_bounds | changed_days)

    zone, replaced = ZoneInfo(catalog.timezone), set()
    days_without_referrers = set(catalog.days_without_referrers)
    writer = BatchWriter(workspace / "migration", catalog)
    for name in (name for day in changed_days for name in catalog.records[day]):
        rows = pl.scan_parquet(history.path / name, glob=False, hive_partitioning=False)
        stored = rows.select("time", "day").collect()
        if not (days := compute_days(stored["time"], zone)).equals(stored["day"]):
            replaced.add(name)
            if "referrer" not in rows.collect_schema():
                days_without_referrers.update(map(str, days.unique()))
            writer.write_records(rows.collect().with_columns(days))
    if replaced:
        seconds = round(time.monotonic() - start_time, 3)
        catalog = writer.finish(RunRecord(get_run_context().id, seconds)).remove_files(replaced)
        catalog = replace(catalog, days_without_referrers=sorted(days_without_referrers))
        emptied_days = changed_days.keys() - catalog.records.keys()
        catalog = catalog.add_obsolete_paths(p for day in emptied_days for p in list_day_paths(day))
    history.commit(catalog, writer.directory if replaced else None)


def _find_changed_days(catalog: Catalog) -> dict[str, tuple[int, int]]:
    """Return the current bounds of the days that were stored with other or unknown bounds."""
    bounds = {day: get_day_bounds(day, ZoneInfo(catalog.timezone)) for day in catalog.records}
    return {day: value for day, value in bounds.items() if catalog.day_bounds.get(day) != value}


def _add_checksums(history: History, catalog: Catalog) -> dict[str, FileChecksum]:
    """Return `catalog.checksums` with those of the other files that are readable."""
    checksums = dict(catalog.checksums)
    for name, size in catalog.list_files().items():
        with suppress(OSError, pl.exceptions.PolarsError):
            if name not in checksums and (file := history.stat_file(name)).size == size:
                if name.endswith(".parquet"):
                    pl.read_parquet(file.path, glob=False, hive_partitioning=False)
                checksums[name] = compute_checksum(file)
    return checksums
