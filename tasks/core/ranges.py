"""Support for Luigi's `RangeDaily`, `RangeHourly` and the other range tasks.

A range requires the oldest `--task-limit` incomplete dates. Dates that cannot be built because
their input is missing do not count against that limit here, so they cannot starve the others.
"""

import logging
import time
from datetime import UTC, datetime

import luigi
from luigi.tools.range import RangeBase

from tasks.core.freshness import TrackedTask, check_freshness, get_requirements, is_fresh, walk_dag
from tasks.errors import NightmillError
from tasks.runtime.context import get_run_context
from tasks.targets.sources import EmptySourceError

log = logging.getLogger("luigi-interface")


def select_range_tasks(range_task: RangeBase) -> list[luigi.Task]:
    """Decide the requirements of `range_task` for this run, which Luigi then caches on it.

    Returns:
        The ordinary tasks that it does not require, because they are complete.
    """
    _warn_if_out_of_look_back(range_task)
    complete_tasks: list[luigi.Task] = []

    def find_missing_datetimes(datetimes: list[datetime]) -> list[datetime]:
        if not _has_own_bulk_check(range_task.of):  # Unlike Luigi's, this honours --param-name.
            return [value for value in datetimes if not is_fresh(create_task(value))]
        missing = set(type(range_task).missing_datetimes(range_task, datetimes))
        if not issubclass(range_task.of, TrackedTask):
            complete_tasks.extend(create_task(value) for value in datetimes if value not in missing)
        return list(missing)

    def create_task(value: datetime) -> luigi.Task:
        return range_task._instantiate_task_cls(range_task.datetime_to_parameter(value))

    limit = range_task.task_limit
    vars(range_task).pop("_cached_requires", None)  # It may be from an earlier `luigi.build`.
    range_task.task_limit, range_task.missing_datetimes = 10**9, find_missing_datetimes
    try:
        incomplete = range_task.requires()
    finally:
        range_task.task_limit = limit
        del range_task.missing_datetimes
    buildable: list[luigi.Task] = []
    blocked: list[luigi.Task] = []
    for task in incomplete:
        if len(buildable) < limit:
            (blocked if _lacks_input(task) else buildable).append(task)
    range_task._cached_requires = buildable + blocked[:limit]
    if len(buildable) + len(blocked) < len(incomplete):
        log.warning(
            "%s leaves %d incomplete dates for later runs. Raise --task-limit from %d to build "
            "them now.",
            range_task.task_family,
            len(incomplete) - len(buildable) - len(blocked),
            limit,
        )
    return complete_tasks


def _has_own_bulk_check(task_class: type[luigi.Task]) -> bool:
    """Return whether a range needs more than `check_freshness` to find the missing dates."""
    bulk_complete = task_class.bulk_complete.__func__
    if issubclass(task_class, luigi.WrapperTask):
        return bulk_complete is not vars(luigi.Task)["bulk_complete"].__func__
    return bulk_complete is not vars(TrackedTask)["bulk_complete"].__func__


def _lacks_input(root: luigi.Task) -> bool:
    """Return whether `root` needs an empty source, or an external task that is incomplete."""
    results: dict[str, bool] = get_run_context().get_or_compute(_lacks_input.__name__, dict)

    def expand(task: luigi.Task) -> list[luigi.Task]:
        return [] if task.task_id in results or is_fresh(task) else get_requirements(task)

    for task in walk_dag([root], expand):
        if task.task_id not in results:
            results[task.task_id] = _is_missing(task) or any(
                results[requirement.task_id] for requirement in expand(task)
            )
    return results[root.task_id]


def _is_missing(task: luigi.Task) -> bool:
    try:
        return check_freshness(task) is not None and task.run is None
    except (NightmillError, OSError) as error:
        return isinstance(error, EmptySourceError)


def _warn_if_out_of_look_back(range_task: RangeBase) -> None:
    seconds = time.time() if range_task.now is None else range_task.now
    earliest = range_task.moving_start(datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None))
    stop = range_task.stop and range_task.parameter_to_datetime(range_task.stop)
    if stop and not range_task.finite_datetimes(earliest, max(earliest, stop)):
        name = next((name for name in range_task.param_kwargs if name.endswith("_back")), "")
        log.warning(
            "%s builds nothing: it ends on %s, but --%s %s allows no date before %s. Raise it.",
            range_task.task_family,
            range_task.stop,
            name.replace("_", "-"),
            range_task.param_kwargs.get(name),
            range_task.datetime_to_parameter(earliest),
        )
