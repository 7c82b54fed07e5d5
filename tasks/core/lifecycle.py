"""The start and end of a run: its context, its listeners, and the cause of a failure."""

import logging
import sys
from collections.abc import Callable, Sequence
from typing import Any, cast

import luigi
from luigi.cmdline_parser import CmdlineParser
from luigi.execution_summary import _summary_dict
from luigi.interface import PidLockAlreadyTakenExit, _WorkerSchedulerFactory

from tasks.core.freshness import get_title
from tasks.core.summary import Summary
from tasks.core.worker import NightmillWorker
from tasks.monitoring.recorder import RunRecorder
from tasks.runtime import messages
from tasks.runtime.context import RunContext, use_run_context
from tasks.runtime.hooks import is_luigi_command
from tasks.runtime.listener import RunListener

log = logging.getLogger("luigi-interface")

MAX_LISTED_TASKS = 3
# The categories of Luigi's execution summary for which it logs no error.
UNLOGGED_CAUSES = {
    "run_by_other_worker": "Another run is still working on {}. If it is stuck, stop it.",
    "still_pending_ext": "The external data of {} does not exist.",
    "not_run": (
        "The scheduler did not let {} run. See its page for the reason. A luigid of your own "
        "needs the setting stable_done_cooldown_secs = 0."
    ),
}
PID_LOCK_MESSAGE = (
    "An earlier run of the same command is still going, so this one did not start. If it is "
    "stuck, stop it: `nightmill runs` lists it."
)

_has_started_run = False


def schedule_and_run(
    luigi_schedule_and_run: Callable[..., Any],
    tasks: Sequence[luigi.Task],
    worker_scheduler_factory: Any = None,
    override_defaults: dict[str, Any] | None = None,
) -> Any:
    """Call Luigi's `_schedule_and_run` in a new run context, and report how the run ends."""
    global _has_started_run
    _has_started_run, tasks = True, list(tasks)
    with use_run_context(RunContext()) as run_context:
        listener = _create_listener(run_context)
        settings = luigi.interface.core(**(override_defaults or {}))
        listener.on_run_started(run_context.id, tasks, _get_scheduler_url(settings))
        factory = _ListeningFactory(worker_scheduler_factory or _WorkerSchedulerFactory(), listener)
        try:
            result = luigi_schedule_and_run(tasks, factory, override_defaults)
        except PidLockAlreadyTakenExit:
            print(PID_LOCK_MESSAGE, file=sys.stderr)
            listener.on_run_ended("failed", PID_LOCK_MESSAGE)
            raise
        except BaseException as error:
            is_interrupted = isinstance(error, KeyboardInterrupt)
            listener.on_run_ended(
                "interrupted" if is_interrupted else "failed", messages.format_error(error)
            )
            raise
        cause = _report_cause(result.worker)
        listener.on_run_ended("failed" if cause else "succeeded", cause)
        return result


def report_invalid_command_line() -> None:
    """At exit, report a `luigi` command that ended before its run could start."""
    if is_luigi_command() and not _has_started_run and not {"--help", "--help-all"} & {*sys.argv}:
        listener = _create_listener(run_context := RunContext())
        listener.on_run_started(run_context.id, [], None)
        listener.on_run_ended("failed", messages.last_error_message or "Invalid command line.")


def _create_listener(run_context: RunContext) -> RunListener:
    listeners: list[RunListener] = [RunRecorder()]
    if CmdlineParser.get_instance():
        listeners.append(Summary(run_context))
    return cast(RunListener, _Broadcaster(listeners))


def _get_scheduler_url(settings: Any) -> str | None:
    default_url = f"http://{settings.scheduler_host}:{settings.scheduler_port}/"
    return None if settings.local_scheduler else settings.scheduler_url or default_url


def _report_cause(worker: Any) -> str | None:
    """Return why the run failed, or None. Log each cause that Luigi has not logged."""
    categories = _summary_dict(worker)
    # Luigi also counts a task as external while it waits for the tasks that it yielded.
    categories["still_pending_ext"] = {t for t in categories["still_pending_ext"] if not t.run}
    errors = getattr(worker, "errors", {})
    causes = [f"{get_title(task)}: {error}" for task, error in errors.items()]
    for category, template in UNLOGGED_CAUSES.items():
        titles = sorted(map(get_title, categories[category]))
        if titles and not (category == "not_run" and causes):
            if len(titles) > MAX_LISTED_TASKS:
                titles[MAX_LISTED_TASKS:] = [f"{len(titles) - MAX_LISTED_TASKS} more"]
            causes.append(template.format(", ".join(titles)))
            log.error("%s", causes[-1])
    if categories["failed"] or categories["scheduling_error"]:
        causes.append(messages.last_error_message or "A task could not be scheduled.")
    return causes[0] if causes else None


class _Broadcaster:
    """Forwards each `RunListener` event to all of `listeners`."""

    def __init__(self, listeners: Sequence[RunListener]) -> None:
        self._listeners = listeners

    def __getattr__(self, event: str) -> Callable[..., None]:
        def forward(*arguments: Any) -> None:
            for listener in self._listeners:
                getattr(listener, event)(*arguments)

        return forward


class _ListeningFactory:
    """Wraps a Luigi worker factory, and gives `listener` to the worker that it creates."""

    def __init__(self, factory: Any, listener: RunListener) -> None:
        self._factory, self._listener = factory, listener

    def __getattr__(self, name: str) -> Any:
        return getattr(self._factory, name)

    def create_worker(self, **options: Any) -> Any:
        worker = self._factory.create_worker(**options)
        if isinstance(worker, NightmillWorker):
            worker.listener = self._listener
        return worker
