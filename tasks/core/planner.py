"""What a run will do. The worker and `nightmill plan` both get it from here."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice

import luigi
from luigi.task import flatten
from luigi.tools.range import RangeBase

from tasks.core.freshness import (
    TrackedTask,
    check_freshness,
    get_requirements,
    get_title,
    is_fresh,
    is_wrapper,
    walk_dag,
)
from tasks.core.output_task import OutputTask
from tasks.core.ranges import select_range_tasks
from tasks.core.task import NightmillTask
from tasks.core.validation import DagValidator
from tasks.errors import NightmillError
from tasks.filesystems.urls import redact_secrets
from tasks.runtime.listener import ScheduledState, ScheduledTask
from tasks.runtime.messages import format_error

# Behind a complete ordinary task, the DAG may be endless, as when each day requires the day before.
MAX_TASKS_BEHIND_COMPLETE_TASK = 50


class Planner:
    """Checks the tasks of one run, in the active run context."""

    def __init__(self) -> None:
        self.tasks: dict[luigi.Task, ScheduledTask] = {}
        self.refusals: dict[luigi.Task, NightmillError] = {}  # Errors that stop the whole run.
        self._errors: dict[luigi.Task, Exception] = {}  # Errors that stop one task.
        self.requirements: dict[luigi.Task, list[luigi.Task]] = {}
        self._complete_range_tasks: dict[luigi.Task, list[luigi.Task]] = {}
        self._validator = DagValidator()

    def add(self, root: luigi.Task) -> list[ScheduledTask]:
        """Check `root` and its DAG. Return the tasks that are new, each after its requirements."""
        tasks = [task for task in walk_dag([root], self._expand) if task not in self.tasks]
        self.tasks |= {task: self.describe(task) for task in tasks}
        valid_tasks = [task for task in tasks if task not in self._errors]
        for task, error in self._validator.find_problems(valid_tasks):
            self.refusals.setdefault(task, error)
            self.tasks[task] = replace(
                self.tasks[task], state="refused", reason=format_error(error)
            )
        return [self.tasks[task] for task in tasks]

    def find_skipped_tasks(
        self, tasks: Iterable[ScheduledTask]
    ) -> Iterator[tuple[luigi.Task, str]]:
        """Yield each complete ordinary task that hides a stale output from Luigi, and a warning."""
        for scheduled in tasks:
            task = scheduled.task
            is_opaque = scheduled.state == "fresh" and not _is_transparent(task)
            candidates = [task] if is_opaque else self._complete_range_tasks.get(task, [])
            with suppress(Exception):  # Luigi would not have looked at these requirements.
                if warning := next(filter(None, map(_find_hidden_change, candidates)), None):
                    yield task, warning

    def _expand(self, task: luigi.Task) -> list[luigi.Task]:
        """Return the requirements that Luigi visits, and those on which a fresh task depends."""
        if task in self.tasks:
            return []
        requirements = []
        try:
            if isinstance(task, RangeBase):
                self._complete_range_tasks[task] = select_range_tasks(task)
            if isinstance(task, TrackedTask):
                with suppress(NightmillError, OSError):  # Running the task reports these.
                    requirements = [] if task.is_retained() else task.get_requirements()
            elif is_wrapper(task) or (task.run and not is_fresh(task)):
                requirements = get_requirements(task)
        except Exception as error:
            self._errors[task] = error
        self.requirements[task] = [item for item in requirements if isinstance(item, luigi.Task)]
        return self.requirements[task]

    def describe(self, task: luigi.Task) -> ScheduledTask:
        """Return the state of `task`."""
        state: ScheduledState = "pending"
        try:
            if task not in self._errors:
                state, reason = self._check(task)
        except Exception as error:
            self._errors[task] = error
        if task in self._errors:
            state, reason = "refused", format_error(self._errors[task])
        is_built = state == "fresh" and isinstance(task, TrackedTask)
        return ScheduledTask(
            task,
            get_title(task),
            "" if state == "refused" else get_output_location(task),
            state,
            reason,
            [requirement.task_id for requirement in self.requirements.get(task, ())],
            task.get_run_record() if is_built else None,
        )

    def _check(self, task: luigi.Task) -> tuple[ScheduledState, str | None]:
        try:
            reason = check_freshness(task)
        except (NightmillError, OSError) as error:
            reason = format_error(NightmillError(str(error)))
        if reason is None:
            return "fresh", None
        if isinstance(task, NightmillTask):
            task.validate_destination()
        return "pending" if task.run else "missing", reason


def get_output_location(task: luigi.Task) -> str:
    """Return where the output of any Luigi task is, for messages."""
    if isinstance(task, NightmillTask):
        return redact_secrets(task.output_location)
    paths = (str(target.path) for target in flatten(task.output()) if hasattr(target, "path"))
    return redact_secrets(next(paths, ""))


def _is_transparent(task: luigi.Task) -> bool:
    """Return whether `task` is incomplete whenever one of its requirements is."""
    return isinstance(task, TrackedTask) or is_wrapper(task)


def _find_hidden_change(task: luigi.Task) -> str | None:
    """Search breadth-first behind the complete `task` for a Nightmill output that is stale."""
    queue = list(dict.fromkeys(task.deps()))
    for requirement in islice(queue, MAX_TASKS_BEHIND_COMPLETE_TASK):
        if not isinstance(requirement, TrackedTask):
            queue += [item for item in requirement.deps() if item not in queue]
            continue
        if not is_fresh(requirement) and requirement.get_run_record():
            problem = (
                f"Luigi will not rebuild {requirement.title}, which is stale: "
                f"{_get_root_cause(requirement)}"
            )
        elif isinstance(requirement, OutputTask) and _is_older(task, requirement):
            problem = f"it does not have the newer rows of {requirement.title}"
        else:
            continue
        return (
            f"{get_title(task)} is complete, so {problem}. Add FreshnessMixin to "
            f"{task.task_family}, or delete its output."
        )
    return None


def _is_older(task: luigi.Task, requirement: OutputTask) -> bool:
    """Return whether `task` has a local output from before the rows of `requirement` changed."""
    manifest, path = requirement.output().read_manifest(), get_output_location(task)
    if not (manifest and "changed" in manifest.timings and os.path.exists(path)):
        return False
    return os.stat(path).st_ctime < datetime.fromisoformat(manifest.timings["changed"]).timestamp()


def _get_root_cause(root: luigi.Task) -> str | None:
    def list_stale_requirements(task: luigi.Task) -> list[luigi.Task]:
        return [r for r in get_requirements(task) if _is_transparent(task) and not is_fresh(r)][:1]

    try:
        return check_freshness(next(walk_dag([root], list_stale_requirements)))
    except (NightmillError, OSError) as error:
        return str(error).rstrip(".")
