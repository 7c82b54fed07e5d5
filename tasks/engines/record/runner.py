"""Plans each step as map tasks and reduce tasks, and runs them in this process or in a pool.

mrjob's simulated runner still reads the configuration, creates working directories and sets the
environment. Only its execution of a step is replaced.
"""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, override

from tasks.engines.interface import JobRequest, JobResult
from tasks.engines.record.record_tasks import (
    MapInput,
    RecordMapTask,
    RecordReduceTask,
    RecordTask,
    RecordTaskResult,
)
from tasks.engines.record.segments import RecordReuseTask, keep_map_outputs
from tasks.engines.record.sorted_runs import get_stored_size, partition_runs
from tasks.engines.runners.base import STREAM_METHODS, list_task_kinds
from tasks.engines.runners.simulated import InlineRunner, runs_commands
from tasks.engines.splits import MIN_SPLIT_BYTES, choose_task_count, pack_splits
from tasks.errors import NightmillError
from tasks.formats.files import FileRange
from tasks.jobcode import failures, observer
from tasks.jobcode.imports import parse_module
from tasks.jobcode.loader import InMemoryJobCode, overrides_any
from tasks.jobs.map_output import MapOutput
lazy from tasks.engines.record.pool import WorkerPool

# Tasks with little input run in this process, until they have taken longer than starting a pool.
IN_PROCESS_BYTES = MIN_SPLIT_BYTES
IN_PROCESS_SECONDS = 0.5
PACKED_TASKS_PER_CORE = 4
MAP_PROGRESS_FRACTION = 0.8  # Of a step that also has a reducer.
# The jobconf variables that differ between the splits of one step.
_SPLIT_VARIABLE = re.compile(r"map_input_|_(task|tip|attempt)_id$|_partition$")


def needs_subprocesses(request: JobRequest) -> bool:
    """Whether the job depends on being a process in a pipe, as under mrjob's `local` runner."""
    job = request.job.create(request.args)
    options = job.options
    with failures.wrap_job_errors(f"Setting up {request.job.name}"):
        return (
            any(s["type"].startswith("spark_") or runs_commands(s) for s in job._steps_desc())
            or overrides_any(job, *STREAM_METHODS)
            or any((options.setup, options.py_files, options.python_bin, options.task_python_bin))
        )


class EmbeddedRunner(InlineRunner):
    """Runs streaming steps as `RecordTask`s."""

    _pool: WorkerPool | None = None
    _map_outputs: Sequence[MapOutput] = ()

    @override
    def execute(self) -> JobResult:
        return replace(super().execute(), map_outputs=self._map_outputs)

    @override
    def _run(self) -> None:
        try:
            super()._run()
        finally:
            if self._pool:
                self._pool.close()

    @override
    def _run_streaming_step(self, step: dict[str, Any], step_num: int) -> None:
        self._create_dist_cache_dir(step_num)
        self.fs.mkdir(self._output_dir_for_step(step_num))
        splits = self.list_splits(step_num)
        input_size = sum(split.size for split in splits)
        map_fraction = MAP_PROGRESS_FRACTION if "reducer" in step else 1
        map_tasks = self._plan_map_tasks(step_num, splits)
        results = self._run_phase(map_tasks, input_size, 0, map_fraction)
        if step_num == 0 and not self.reads_whole_files:
            self._map_outputs = keep_map_outputs(map_tasks, results, self.request.output)
        runs = [run for result in results for run in result.runs]
        if "reducer" in step:
            size = get_stored_size(runs)
            count = self.get_reducer_count(step_num) or choose_task_count(size, self._num_cores())
            reduce_tasks = [
                RecordReduceTask(partition, **self._get_task_fields("reducer", step_num, index))
                for index, partition in enumerate(partition_runs(runs, count))
            ]
            self._run_phase(reduce_tasks, size, map_fraction, 1)
        for run in runs:
            run.path.unlink()

    def _plan_map_tasks(self, step: int, splits: Sequence[FileRange]) -> list[RecordTask]:
        reads_whole_files = step == 0 and self.reads_whole_files
        cores = self._num_cores()
        task_count = self.request.mappers or max(
            cores * PACKED_TASKS_PER_CORE, choose_task_count(sum(s.size for s in splits), cores)
        )
        if len(splits) > task_count and (reads_whole_files or self._combines_per_file(step)):
            task_count = len(splits)
        return [
            RecordReuseTask(
                splits[indexes[0]],
                **self._get_task_fields("mapper", step, indexes[0], splits[indexes[0]]),
            )
            if splits[indexes[0]].is_map_output
            else RecordMapTask(
                [MapInput(splits[i], self._get_split_env(step, i, splits[i])) for i in indexes],
                self.get_decoding(step),
                reads_whole_files,
                **self._get_task_fields("mapper", step, indexes[0], splits[indexes[0]]),
            )
            for indexes in pack_splits(splits, task_count)
        ]

    def _combines_per_file(self, step: int) -> bool:
        """Whether the rows could change if the combiner got the records of several files."""
        kinds = self._get_step(step)
        if "combiner" not in kinds:
            return False
        if "reducer" not in kinds or isinstance(self.request.job, InMemoryJobCode):
            return True
        modules = self.request.job.build_import_graph().modules.values()
        return any(re.search("map.input.file", parse_module(path).tree) for path in modules)

    def _get_split_env(self, step: int, index: int, split: FileRange) -> dict[str, str]:
        jobconf = self._simulate_jobconf_for_step("mapper", step, index, self.describe_split(split))
        env = ((name.replace(".", "_"), value) for name, value in jobconf.items())
        return {name: value for name, value in env if _SPLIT_VARIABLE.search(name)}

    def _get_task_fields(
        self, kind: str, step: int, index: int, split: FileRange | None = None
    ) -> dict[str, Any]:
        return {
            "code": self.request.job,
            "step": step,
            "args": {
                k: self._args_for_task(step, k) for k in list_task_kinds(self._get_step(step))
            },
            "sort_values": bool(self._sort_values),
            "env": self._env_for_task(kind, step, index, split and self.describe_split(split)),
            "directory": Path(self._task_dir(kind, step, index)),
            "working_directory": Path(self._setup_working_dir(kind, step, index)),
            "part": Path(self._output_dir_for_step(step), f"part-{index:05}"),
        }

    def _run_phase(
        self, tasks: Sequence[RecordTask], input_size: int, start: float, end: float
    ) -> list[RecordTaskResult]:
        """Run `tasks`, and advance the progress of their step from `start` to `end`."""
        results: dict[int, RecordTaskResult] = {}
        for index, result in self._run_tasks(tasks, input_size):
            step = tasks[index].step
            results[index] = result
            observer.add_accesses(result.accesses)
            self.standard_counters.update(result.standard_counters)
            for (group, name), amount in result.job_counters.items():
                amounts = self._counters[step].setdefault(group, {})
                amounts[name] = amounts.get(name, 0) + amount
            self.report_progress(step, start + (end - start) * len(results) / len(tasks))
        return [results[index] for index in sorted(results)]

    def _run_tasks(
        self, tasks: Sequence[RecordTask], input_size: int
    ) -> Iterator[tuple[int, RecordTaskResult]]:
        deadline = time.monotonic() + (IN_PROCESS_SECONDS if input_size < IN_PROCESS_BYTES else 0)
        for first, task in enumerate(tasks):
            if len(tasks) > 1 and time.monotonic() >= deadline and self._can_use_pool():
                self._pool = self._pool or WorkerPool(self._num_cores())
                for index, result in self._pool.run_tasks(tasks[first:]):
                    yield first + index, result
                return
            yield first, task()

    def _can_use_pool(self) -> bool:
        job = self.request.job
        try:
            return not isinstance(job, InMemoryJobCode) or bool(job.pickled_class)
        except NightmillError:  # It refers to an object that exists only in this process.
            return False
