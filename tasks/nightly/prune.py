"""Deleting old days, or damaged files, from a Nightly destination.

One commit removes the files from the catalog and lists the paths to delete. If the process is
killed before they are gone, the next writer deletes them. The checkpoints stay, so the logs that
held the records are not read again.
"""

from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from tasks.errors import NightmillError
from tasks.nightly.catalog import HISTORY, Catalog
from tasks.nightly.history import History, format_batch_name
from tasks.nightly.index import ReportIndex
from tasks.nightly.layout import DAYS, INDEX, STEPS, WINDOWS, list_day_paths
from tasks.nightly.migration import migrate_history


def plan_prune(root: str, before: date | None, damaged: bool) -> Catalog:
    """Return the catalog of `root` after pruning. Its `obsolete_paths` are what is deleted.

    Args:
        root: A Nightly destination.
        before: The first day to keep, if old days are to be deleted.
        damaged: Whether to discard the history's damaged files.
    """
    history = History(root)
    if not history.exists():
        raise NightmillError(
            f"{root} is not a Nightly destination: it has no {HISTORY}/history.json."
        )
    catalog = previous = history.load_catalog()
    history.validate(catalog.timezone)
    if damaged:
        names = history.find_damaged_files(catalog).keys()
        days = {day for day, files in catalog.records.items() if files.keys() & names}
        catalog = replace(
            catalog.remove_files(names), lost_days=sorted({*catalog.lost_days, *days})
        )
    if before:
        if before > datetime.now(ZoneInfo(catalog.timezone)).date():
            raise NightmillError(
                f"--before {before} is in the future, so records would be discarded until then. "
                "Give today's date or an earlier one."
            )
        catalog = _remove_days(root, catalog, str(before))
    removed_days = sorted(previous.records.keys() - catalog.records.keys())
    return catalog.add_obsolete_paths(path for day in removed_days for path in list_day_paths(day))


def prune_destination(root: str, before: date | None, damaged: bool) -> Catalog:
    """Carry out `plan_prune`, and return the plan."""
    history, index = History(root), ReportIndex(root)
    plan_prune(root, before, damaged)  # Raises before a lock is created in a foreign directory.
    had_failed = index.read_state().error is not None
    with history.lock_for_writing() as workspace:
        migrate_history(history, workspace)
        catalog = plan_prune(root, before, damaged)
        if catalog != history.load_catalog():
            history.commit(catalog.add_obsolete_paths([INDEX]))
    if not index.path.exists():  # The old message is dropped, since it may quote a pruned line.
        index.write("Run Nightly again to see whether it still fails." if had_failed else None)
    return catalog


def _remove_days(root: str, catalog: Catalog, first_day: str) -> Catalog:
    """Return `catalog` without anything that may hold data from before `first_day`."""
    groups = (*catalog.records.items(), *catalog.rejects.items(), *catalog.undated_rejects.items())
    catalog = catalog.remove_files(
        {name for day, files in groups if day < first_day for name in files}
    )

    def list_dates(directory: str) -> list[str]:
        return sorted(path.name for path in Path(root, directory).glob("????-??-??"))

    days = {
        day for path in (DAYS, f"{STEPS}/{DAYS}") for day in list_dates(path) if day < first_day
    }
    windows = (report.period for report in ReportIndex(root).list_reports(WINDOWS))
    # A window that has been built since an earlier prune holds nothing from before that.
    kept = {w.last_day for w in windows if max(w.first_day, catalog.pruned_before) >= first_day}
    paths = [
        *(path for day in sorted(days) for path in list_day_paths(day)),
        *(
            f"{kind}/{day}"
            for kind in (WINDOWS, f"{STEPS}/{WINDOWS}")
            for day in list_dates(kind)
            if day not in kept
        ),
        f"{HISTORY}/{format_batch_name(len(catalog.batches) + 1)}",  # From a killed run.
    ]
    return replace(
        catalog.add_obsolete_paths(path for path in paths if Path(root, path).exists()),
        pruned_before=max(catalog.pruned_before, first_day),
        lost_days=[day for day in catalog.lost_days if day >= first_day],
    )
