"""mrjob's `local` runner: each task is a separate process, as on a cluster."""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, override

from mrjob.local import LocalMRJobRunner, _TaskFailedException

from tasks.engines.interface import CacheEntry, JobRequest
from tasks.engines.runners.launcher import BUNDLE, write_bundle
from tasks.engines.runners.simulated import SimulatedRunner
from tasks.engines.runners.task_wrapper import REPORT_PATH
from tasks.errors import JobError, NightmillError
from tasks.jobcode import failures, observer
from tasks.jobcode.versions import AccessKind

MAX_LOG_LINES = 20


class LocalRunner(SimulatedRunner, LocalMRJobRunner):
    def __init__(self, request: JobRequest) -> None:
        super().__init__(request)
        self._mapper_paths: list[str] = []  # The file that each mapper of the current step reads.
        self.add_cache_entry(CacheEntry(write_bundle(request.job, request.scratch), BUNDLE))

    @override
    def find_task_error(self, error: Exception) -> NightmillError | None:
        if not isinstance(error, _TaskFailedException):
            return None
        kind, step, index = error.task_type, error.step_num, error.task_num
        log = Path(self._task_stderr_path(kind, step, index)).read_text(errors="replace")
        path = None if kind == "reducer" else self._mapper_paths[index]
        lines = [line for line in log.splitlines() if not line.startswith("reporter:")]
        name = failures.format_task_name(self.request.job.name, kind, step, path)
        return failures.decode_error(log) or JobError(
            "\n".join([f"{name} failed: {error.reason}", *lines[-MAX_LOG_LINES:]])
        )

    @override
    def _invoke_task_func(self, task_type: str, step_num: int, task_num: int) -> Any:
        """A Python task has finished only if it has written its report."""
        invoke = super()._invoke_task_func(task_type, step_num, task_num)
        if self._get_step(step_num)[task_type]["type"] != "script":
            return invoke
        report_path = Path(self._task_dir(task_type, step_num, task_num), "report.json")

        def invoke_and_read_report(
            stdin: Any, stdout: Any, stderr: Any, cwd: str, env: Any
        ) -> None:
            invoke(stdin, stdout, stderr, cwd, env | {REPORT_PATH: str(report_path)})
            if not report_path.exists():
                reason = "its process exited with status 0 before the task was finished"
                raise _TaskFailedException(reason, step_num, task_type=task_type, task_num=task_num)
            report = json.loads(report_path.read_text())
            observer.add_accesses({(AccessKind(k), name): v for (k, name), v in report})

        return invoke_and_read_report

    @override
    def _run_mappers_and_combiners(self, step_num: int, map_splits: list[Any]) -> None:
        self._mapper_paths = [split["file"] for split in map_splits]
        super()._run_mappers_and_combiners(step_num, map_splits)

    @override
    def _run_multiple(self, funcs: Iterable[Callable[[], None]]) -> None:
        """Threads suffice to wait for processes, and do not import the main script again."""
        with ThreadPoolExecutor(self._num_cores()) as pool:
            list(pool.map(lambda task: task(), funcs))
