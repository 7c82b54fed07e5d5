"""mrjob's `spark` runner, with `spark_step` in place of its harness for streaming steps.

mrjob's harness skips steps whose jobconf differs, calls combiners on two values at a time, cannot
hash tuple keys, alters bytes that are not UTF-8, and has no cache files on a local master.
"""

import json
import os
import sys
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any, override

from mrjob.bin import MRJobBinRunner
from mrjob.compat import translate_jobconf_for_all_versions
from mrjob.spark.runner import SparkMRJobRunner

from tasks.engines.clusters.base import ClusterRunner
from tasks.engines.clusters.spark_step import SparkStepSpec
from tasks.engines.clusters.staging import StagedInputs
from tasks.engines.clusters.temp import to_path, to_url
from tasks.engines.interface import CORES
from tasks.engines.runners.base import list_task_kinds
from tasks.engines.splits import split_inputs
from tasks.errors import NightmillError
from tasks.filesystems import get_file_system, open_bytes
from tasks.formats.files import FileRange

DRIVER = "from tasks.engines.clusters.spark_step import run_driver\n\nrun_driver({!r})\n"
BYTES_PER_REDUCER = 128 << 20


class SparkRunner(ClusterRunner, SparkMRJobRunner):
    staged: StagedInputs | None = None

    @override
    def stage_input(self) -> None:
        if self._get_step(0)["type"] == "streaming":
            self.staged = StagedInputs(self.temp, self.request.inputs)
        else:
            super().stage_input()

    @override
    def run_step(self, step: int) -> None:
        # A Spark that pip installed finds its own directory through the driver's Python.
        env = {"PYSPARK_DRIVER_PYTHON": sys.executable} if self._has_local_driver() else {}
        env = self._spark_cmdenv(step) | env
        if self._get_step(step)["type"] != "streaming":
            self.submit(self._args_for_spark_step(step), env, step)
            return
        spec = self._create_step_spec(step)
        driver = f"{self.temp.path}/{self.request.job.name}-step-{step + 1}.py"
        with open_bytes(driver, "wb") as file:
            file.write(DRIVER.format(json.dumps(asdict(spec))).encode())
        command = [*self.get_spark_submit_bin(), *self._spark_submit_args(step), to_url(driver)]
        with self.staged.restore_paths_in_errors() if self.staged else nullcontext():
            self.submit(command, env, step)
        self._commit_parts(step, to_path(spec.reports))

    def _create_step_spec(self, step: int) -> SparkStepSpec:
        if self.staged and step == 0:
            inputs = self.staged.inputs
        else:
            directory = self.get_step_directory(step - 1)
            sizes = sorted(get_file_system(directory).list_file_sizes(directory).items())
            inputs = [FileRange(f"{directory}/{n}", size) for n, size in sizes if n[0] not in "_."]
        decoding, kinds = self.get_decoding(step), list_task_kinds(self._get_step(step))
        size = sum(file_range.size for file_range in inputs)
        return SparkStepSpec(
            name=f"{self.request.job.name} (step {step + 1})",
            splits=[
                (asdict(file_range), to_url(file_range.name))
                for file_range in split_inputs(
                    inputs, self.request.mappers, CORES, decoding.encoding
                )
            ],
            decoding=asdict(decoding),
            commands={kind: self._substep_args(step, kind) for kind in kinds},
            reducers=self.get_reducer_count(step) or 1 + size // BYTES_PER_REDUCER,
            cache=[*self._working_dir_mgr.name_to_path("file"), *self.get_archives()],
            env=self._get_task_env(step),
            parts=self.temp.make_subdirectory(f"attempts-{step + 1}"),
            reports=to_url(f"{self.temp.path}/reports-{step + 1}"),
        )

    def _commit_parts(self, step: int, directory: str) -> None:
        """Spark keeps the reports of one attempt at each task. Keep the parts that those name."""
        reports: list[dict[str, Any]] = []
        for name in sorted(get_file_system(directory).list_file_sizes(directory)):
            if name.startswith("part-"):
                with open_bytes(f"{directory}/{name}") as file:
                    reports += map(json.loads, file.read().splitlines())
        for report in reports:
            self.standard_counters.update(report["standard_counters"])
            self.job_counters.append(report["job_counters"])
        output = self.temp.make_subdirectory(f"step-{step + 1}")
        parts = [report["part"] for report in reports if report["part"]]
        self.temp.move_files((part, f"{output}/part-{n:05}") for n, part in enumerate(parts))

    def _get_task_env(self, step: int) -> dict[str, str]:
        """Streaming tasks find their jobconf in the environment."""
        jobconf = {
            variant.replace(".", "_"): str(value)
            for name, value in self._jobconf_for_step(step).items()
            for variant in translate_jobconf_for_all_versions(name)
        }
        return jobconf | self._cmdenv()

    def _has_local_driver(self) -> bool:
        return self._spark_deploy_mode() == "client" and not self._opts["python_bin"]

    @override
    def _default_python_bin(self, local: bool = False) -> list[str]:
        default = sys.executable if self.settings.runs_locally else "python3"
        return [os.environ.get("PYSPARK_PYTHON") or default]

    @override
    def _py_files(self) -> list[str]:
        """Without the harness's copy of the job, whose local path spark-submit may misread."""
        return list(MRJobBinRunner._py_files(self))

    @override
    def _pick_spark_tmp_dir(self) -> str:
        return to_url(self.temp.path)

    @override
    def _check_spark_tmp_dir_opt(self) -> None:
        """`temp` has chosen a directory that suits the master."""

    @override
    def _has_hadoop_streaming_steps(self) -> bool:
        """Tasks are the same commands as on Hadoop, so they take the same set-up script."""
        return bool(self._has_streaming_steps())

    @override
    def _check_step(self, step: dict[str, Any], step_num: int) -> None:
        java = (self._hadoop_input_format, self._hadoop_output_format, self._partitioner)
        if step["type"] == "jar" or step.get("input_manifest") or any(java):
            raise NightmillError(
                f"{self.request.job.name} has a jar step, mapper_raw, or a Hadoop format or "
                "partitioner, which the spark engine cannot run. Use --engine hadoop."
            )
        MRJobBinRunner._check_step(self, step, step_num)

    @property
    @override
    def fs(self) -> Any:
        """Local files only. mrjob's own would also set up clients for S3 and Google's storage."""
        return MRJobBinRunner.fs.fget(self)
