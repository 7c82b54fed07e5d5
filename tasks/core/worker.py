"""Luigi's worker, extended to keep the run context right and to report the run's events."""

import json
import logging
import multiprocessing
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Self, override

import luigi
from luigi.cmdline_parser import CmdlineParser
from luigi.rpc import RPCError
from luigi.task_status import DONE, FAILED, PENDING
from luigi.worker import TaskProcess, TracebackWrapper, Worker

from tasks.core.freshness import (
    TrackedTask,
    check_freshness,
    get_freshness_key,
    get_requirements,
    get_title,
    unwrap_tasks,
)
from tasks.core.planner import Planner
from tasks.core.task import NightmillTask
from tasks.errors import NightmillError
from tasks.monitoring.reporter import RecordingStatusReporter
from tasks.runtime import signals
from tasks.runtime.context import RunContext, set_run_context, use_run_context
from tasks.runtime.listener import RunListener
from tasks.runtime.main_module import can_start_task_processes
from tasks.runtime.messages import format_error, sanitize_message

log = logging.getLogger("luigi-interface")

STOP_TIMEOUT_SECONDS = 90  # A task process may have a cluster job to kill.


class NightmillWorker(Worker):
    """Checks each DAG before it is scheduled, and passes the run context to task processes."""

    worker_processes: int
    _task_completion_cache: Any

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.listener = RunListener()
        self.planner = Planner()
        self.errors: dict[luigi.Task, str] = {}  # Of the tasks whose last attempt failed.
        self._exit_stack = ExitStack()
        self._scheduled_build_ids: dict[luigi.Task, str | None] = {}
        self._is_refused = False

    @override
    def __enter__(self) -> Self:
        self.run_context = self._exit_stack.enter_context(use_run_context())
        self._run_id = self.run_context.id  # An assistant replaces its context for each task.
        signals.interrupt_on_sigterm()
        super().__enter__()
        return self

    @override
    def __exit__(self, error_type: Any, error: BaseException | None, trace: Any) -> None:
        with self._exit_stack:
            super().__exit__(error_type, error, trace)
            if error is None:
                return
            for task_id, process in self._running_tasks.items():
                if process.is_alive():
                    process.join(STOP_TIMEOUT_SECONDS)
                with suppress(RPCError):  # Otherwise luigid keeps it RUNNING for over a minute.
                    explanation = json.dumps(format_error(error))
                    self._scheduler.add_task(
                        worker=self._id, task_id=task_id, status=FAILED, expl=explanation
                    )

    @override
    def add(self, task: luigi.Task, multiprocess: bool = False, processes: int = 0) -> bool:
        """Schedule `task`. The planner has checked each task once, so no process pool is used."""
        self._validate_task(task)
        with use_run_context() as run_context:
            self._plan(task)
            if self.planner.refusals:
                self._refuse(task)
                return False
            completion_cache = self._task_completion_cache
            self._task_completion_cache = _FreshTasks(run_context)
            try:
                return bool(super().add(task))
            finally:
                self._task_completion_cache = completion_cache

    @override
    def run(self) -> bool:
        task_modules = {task.task_module for task in self.planner.tasks}
        if self.worker_processes > 1 and not can_start_task_processes(task_modules):
            log.warning(
                "Running one task at a time. Several workers need the tasks in a module or script, "
                'and luigi.build under `if __name__ == "__main__":`.'
            )
            self.worker_processes = 1
        return not self._is_refused and bool(super().run())

    @override
    def _create_task_process(self, task: luigi.Task) -> TaskProcess:
        self._refresh_context(task)
        self._report_attempt(task)
        process = super()._create_task_process(task)
        process.status_reporter = RecordingStatusReporter(process.status_reporter, self._run_id)
        if process.use_multiprocessing:
            multiprocessing.set_forkserver_preload(["__main__", __package__])
            arguments = process, self.run_context, CmdlineParser.get_instance()
            process.run = partial(_run_task_process, *arguments)
        return process

    @override
    def _add_task(self, *arguments: Any, **options: Any) -> None:
        task = self._scheduled_tasks.get(options["task_id"])
        super()._add_task(*arguments, title=task and get_title(task), **options)
        if "new_deps" not in options:  # It is being scheduled, and has not run.
            return
        self.run_context.discard_stale_results()
        if options["status"] == PENDING:
            self.listener.on_requirements_added(task, options["new_deps"])
        elif options["status"] == DONE:
            self._finish_task(task)
        else:
            self.errors[task] = error = sanitize_message(str(json.loads(options["expl"])))
            if self._running_tasks[task.task_id].exitcode:  # The process could not log it.
                log.error("%s", error)
            self.listener.on_attempt_ended(task, None, error)

    def _plan(self, root: luigi.Task) -> None:
        try:
            scheduled_tasks = self.planner.add(root)
        except NightmillError as error:
            self.planner.refusals[root] = error
            return
        self.listener.on_tasks_scheduled(scheduled_tasks)
        for _, warning in self.planner.find_skipped_tasks(scheduled_tasks):
            log.warning("%s", warning)
        for scheduled in scheduled_tasks:
            task = scheduled.task
            if scheduled.state == "refused":
                self.errors[task] = str(scheduled.reason)
            elif scheduled.state == "pending" and isinstance(task, TrackedTask):
                self._scheduled_build_ids[task] = task.get_build_id()
            elif scheduled.state == "fresh" and isinstance(task, NightmillTask):
                task.clean_up_workspace()

    def _refuse(self, root: luigi.Task) -> None:
        """Report the planner's first error as Luigi reports an error in `complete()`."""
        task, error = next(iter(self.planner.refusals.items()))
        self.errors[task] = format_error(error)
        self.planner.refusals.clear()
        self._is_refused, self.add_succeeded = not self._running_tasks, False
        task.trigger_event(luigi.Event.BROKEN_TASK, task, error)
        try:
            raise error
        except NightmillError:  # The log filter shows the message of the current exception.
            list(self._add(root, TracebackWrapper(self.errors[task])))

    def _refresh_context(self, task: luigi.Task) -> None:
        """Discard what may have changed since `task` was scheduled."""
        if self._assistant:  # Each of its tasks may come from another run.
            self.run_context = RunContext()
            set_run_context(self.run_context)
        self.run_context.discard_stale_results()
        if task in self.errors:
            self.run_context.discard_values()
        if task in self.errors or (isinstance(task, NightmillTask) and task.wait_for()):
            self.run_context.discard_listings()
        # The scheduler says that the requirements are done. If another worker built one, it read
        # a later listing of the sources than this run's, and would seem stale here.
        with suppress(NightmillError):  # Running the task reports it.
            for requirement in unwrap_tasks(get_requirements(task)):
                if self._was_built_elsewhere(requirement):
                    self.run_context.fresh.add(get_freshness_key(requirement))

    def _was_built_elsewhere(self, task: luigi.Task) -> bool:
        return (
            isinstance(task, TrackedTask)
            and (self._assistant or task in self._scheduled_build_ids)
            and task.get_build_id() not in (None, self._scheduled_build_ids.get(task))
        )

    def _report_attempt(self, task: luigi.Task) -> None:
        """Notify the listener. The check also lists the sources before a task process starts."""
        if not (scheduled := self.planner.tasks.get(task)):  # An assistant's task.
            self.listener.on_tasks_scheduled([scheduled := Planner().describe(task)])
        reason = scheduled.reason
        if isinstance(task, TrackedTask):
            with suppress(Exception):  # Running the task reports it.
                reason = check_freshness(task)
        self.listener.on_attempt_started(task, reason and sanitize_message(reason))

    def _finish_task(self, task: luigi.Task) -> None:
        self.errors.pop(task, None)
        self._scheduled_build_ids.pop(task, None)
        self.run_context.fresh.add(get_freshness_key(task))
        if not isinstance(task, NightmillTask):  # It may have written any source.
            self.run_context.discard_listings()
        record = task.get_run_record() if isinstance(task, TrackedTask) else None
        self.listener.on_attempt_ended(task, record, None)


class _FreshTasks:
    """Luigi's completion cache, as a view of the run context. It saves calls of `complete()`."""

    def __init__(self, run_context: RunContext) -> None:
        self._fresh = run_context.fresh

    def get(self, task_id: str) -> bool:
        return task_id in self._fresh

    def __setitem__(self, task_id: str, is_complete: bool) -> None:
        """`check_freshness` fills the run context."""


def _run_task_process(
    process: TaskProcess, run_context: RunContext, command_line: CmdlineParser | None
) -> None:
    """Run a task in its own process, which has inherited neither the context nor the options."""
    signals.exit_with_parent()
    CmdlineParser._instance = command_line
    with use_run_context(run_context):
        type(process).run(process)
