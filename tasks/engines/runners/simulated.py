"""mrjob's simulated cluster, on which `inline`, `local` and the embedded engine all build.

mrjob copies each split of the input to a file of its own. Here Nightmill's reader makes that copy,
so every compression, encoding and file name works, and the job still sees the real path.
"""

import glob
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, override

from mrjob.inline import InlineMRJobRunner
from mrjob.sim import SimMRJobRunner, _chmod_u_rx, _split_records

from tasks.engines.cache import copy_file, localize_cache_entries
from tasks.engines.interface import CORES
from tasks.engines.runners.base import Runner, list_task_kinds
from tasks.engines.runners.launcher import LAUNCHER
from tasks.engines.runners.task_wrapper import WHOLE_FILE
from tasks.engines.splits import choose_task_count, localize_whole_file, split_inputs
from tasks.engines.task_environment import unload_scratch_modules
from tasks.errors import NightmillError
from tasks.filesystems.urls import is_url, redact_secrets
from tasks.formats.files import FileRange


class SimulatedRunner(Runner, SimMRJobRunner):
    """Base class of the runners whose tasks run on this machine."""

    @override
    def get_runner_kwargs(self, job_kwargs: dict[str, Any]) -> dict[str, Any]:
        # `mapper_raw` gets its file directly: mrjob's shell script mishandles spaces.
        self.reads_whole_files = job_kwargs["steps"][0].pop("input_manifest", False)
        self.starts_on_spark = job_kwargs["steps"][0]["type"].startswith("spark")
        kwargs = super().get_runner_kwargs(job_kwargs)
        if is_url(self.request.output):
            kwargs["output_dir"] = str(self.request.scratch / "output")
        return kwargs

    @override
    def list_input_paths(self) -> list[str]:
        if not self.starts_on_spark:
            return [str(self.request.scratch)]  # Not read: see `list_splits`.
        paths = []
        for index, file_range in enumerate(self.request.inputs):
            paths.append(self.request.scratch / f"input-{index:05}")
            with paths[-1].open("wb") as copy:
                copy.writelines(self.input_decoding.read_blocks(file_range))
        return [str(path) for path in paths]

    def list_splits(self, step: int) -> Sequence[FileRange]:
        """Return the range that each mapper of `step` reads."""
        inputs, encoding = self.request.inputs, self.get_decoding(step).encoding
        if step > 0:
            parts = sorted(Path(self._output_dir_for_step(step - 1)).glob("part-*"))
            inputs = [FileRange(str(part), part.stat().st_size) for part in parts]
        elif self.reads_whole_files:
            return [file_range for file_range in inputs if file_range.start == 0]
        return split_inputs(inputs, self.request.mappers, self._num_cores(), encoding)

    def describe_split(self, file_range: FileRange) -> dict[str, Any]:
        """Return mrjob's description of `file_range`, which reaches the job's environment."""
        path = redact_secrets(file_range.path)
        return {"file": path, "start": file_range.start, "length": file_range.size}

    def report_progress(self, step: int, fraction: float) -> None:
        """Tell the listener that `fraction` of `step` is done."""
        self.request.listener.progress((step + fraction) / self._num_steps())

    @override
    def _check_step(self, step: dict[str, Any], step_num: int) -> None:
        if step["type"] == "jar":
            raise NightmillError(
                f"Step {step_num + 1} of {self.request.job.name} is a jar. Use --engine hadoop."
            )
        super()._check_step(step, step_num)

    @override
    def _run(self) -> None:
        try:
            super()._run()
        finally:
            unload_scratch_modules(self.request.scratch)
        if is_url(self.request.output):
            for part in Path(self._output_dir).glob("part-*"):
                copy_file(str(part), f"{self.request.output}/{part.name}")

    @override
    def _run_step(self, step: dict[str, Any], step_num: int) -> None:
        output = Path(self._output_dir_for_step(step_num))
        if step["type"].startswith("spark") and output.exists():
            output.rmdir()  # Spark creates it, with checksum files and a marker.
        super()._run_step(step, step_num)
        for extra in output.glob("[._]*"):
            extra.unlink()
        self.report_progress(step_num, 1)

    @override
    def _num_cores(self) -> int:
        return self._opts["num_cores"] or CORES

    @override
    def _create_dir_archives(self) -> None:
        """Directories are copied as they are."""

    @override
    def _dist_cache_dir(self, step_num: int) -> str:
        return str(Path(self._get_local_tmp_dir(), "cache"))

    @override
    def _create_dist_cache_dir(self, step_num: int) -> None:
        directory = Path(self._dist_cache_dir(step_num))
        if not directory.exists():
            localize_cache_entries(self.list_cache_entries(), directory)
            for path in directory.rglob("*"):
                if path.is_file():
                    _chmod_u_rx(path)  # Command steps run cached scripts.

    @override
    def _input_paths_for_step(self, step_num: int) -> list[str]:
        return []  # See `list_splits`.

    @override
    def _split_mapper_input(self, input_paths: list[str], step_num: int) -> list[dict[str, Any]]:
        map_splits: list[dict[str, Any]] = []
        for file_range in self.list_splits(step_num):
            path = Path(self._task_input_path("mapper", step_num, len(map_splits)))
            path.parent.mkdir(parents=True, exist_ok=True)
            split = self.describe_split(file_range)
            with path.open("wb") as copy:
                if step_num == 0 and self.reads_whole_files:
                    split["whole"] = localize_whole_file(file_range.path, path.parent)
                else:
                    copy.writelines(self.get_decoding(step_num).read_blocks(file_range))
            if file_range.start == 0 or path.stat().st_size:
                map_splits.append(split)
            else:  # No line begins in this range.
                shutil.rmtree(path.parent)
        return map_splits

    @override
    def _simulate_jobconf_for_step(
        self, task_type: str, step_num: int, task_num: int, map_split: Any = None
    ) -> dict[str, str]:
        """mrjob would put `file://` before a URL too."""
        jobconf: dict[str, str] = super()._simulate_jobconf_for_step(
            task_type, step_num, task_num, map_split
        )
        if map_split and is_url(url := map_split["file"]):
            return {name: url if v == f"file://{url}" else v for name, v in jobconf.items()}
        return jobconf

    @override
    def _env_for_task(
        self, task_type: str, step_num: int, task_num: int, map_split: Any = None
    ) -> dict[str, str]:
        env: dict[str, str] = super()._env_for_task(task_type, step_num, task_num, map_split)
        if task_type == "mapper" and "whole" in map_split:
            env |= {WHOLE_FILE: map_split["whole"], f"{WHOLE_FILE}_uri": map_split["file"]}
        return env

    @override
    def _run_mappers_and_combiners(self, step_num: int, map_splits: list[Any]) -> None:
        super()._run_mappers_and_combiners(step_num, map_splits)
        step = self._get_step(step_num)
        for task in range(len(map_splits)):
            if step_num > 0 or not self.reads_whole_files:
                self._count_lines(
                    self._task_input_path("mapper", step_num, task), "map_input_records"
                )
            mapped = self._task_output_path("mapper", step_num, task)
            self._count_lines(mapped, "map_output_records", "map_output_bytes")
            if "combiner" in step:
                self._count_lines(mapped, "combine_input_records")
                combined = self._task_output_path("combiner", step_num, task)
                self._count_lines(combined, "combine_output_records")
        self.report_progress(step_num, 0.5)

    @override
    def _split_reducer_input(self, step_num: int) -> int:
        path = self._sorted_reducer_input_path(step_num)
        self._count_lines(path, "shuffle_records", "shuffle_bytes")
        size = Path(path).stat().st_size
        reducer_count = self.get_reducer_count(step_num) or choose_task_count(
            size, self._num_cores()
        )
        files = self._yield_split_fileobjs("reducer", step_num)
        count = 0
        with open(path, "rb") as source:
            for lines in _split_records(
                source, size // reducer_count + 1, lambda x: x.split(b"\t")[0]
            ):
                with next(files) as file:
                    file.writelines(lines)
                count += 1
        return count

    @override
    def _run_reducers(self, step_num: int, num_reducer_tasks: int) -> None:
        super()._run_reducers(step_num, num_reducer_tasks)
        for task in range(num_reducer_tasks):
            self._count_lines(
                self._task_output_path("reducer", step_num, task), "reduce_output_records"
            )

    @override
    def _task_stderr_paths_glob(self, task_type: str, step_num: int) -> str:
        return f"{glob.escape(self._step_dir(step_num))}/{task_type}/*/stderr"

    @override
    def _log_cause_of_error(self, error: Exception) -> None:
        """`find_task_error` reports it instead."""

    def _count_lines(self, path: str, record_counter: str, byte_counter: str | None = None) -> None:
        with open(path, "rb") as file:
            chunks = iter(partial(file.read, 1 << 20), b"")
            self.standard_counters[record_counter] += sum(chunk.count(b"\n") for chunk in chunks)
            if byte_counter:
                self.standard_counters[byte_counter] += file.tell()


class InlineRunner(SimulatedRunner, InlineMRJobRunner):
    """Runs every task in this process, one after another."""

    @override
    def write_launcher(self) -> None:
        """No task runs the launcher, so the job need not be picklable."""
        (self.request.scratch / LAUNCHER).touch()

    @override
    def _check_step(self, step: dict[str, Any], step_num: int) -> None:
        if runs_commands(step):
            raise NightmillError(
                f"Step {step_num + 1} of {self.request.job.name} runs a command, which the inline "
                "engine cannot do. Use --engine embedded or --engine local."
            )
        super()._check_step(step, step_num)


def runs_commands(step: dict[str, Any]) -> bool:
    """Whether the description `step` has a command or a pre-filter."""
    return any(step[kind].keys() & {"command", "pre_filter"} for kind in list_task_kinds(step))
