"""Every value of `--engine`. Imports are lazy, so that only the selected engine is loaded."""

from collections.abc import Callable
from functools import partial
from typing import override

from tasks.engines.interface import Engine, JobRequest, JobResult
from tasks.filesystems import open_bytes
lazy from tasks.engines.clusters.frames import run_with_staging
lazy from tasks.engines.clusters.hadoop import HadoopRunner
lazy from tasks.engines.clusters.spark import SparkRunner
lazy from tasks.engines.frame import run_frame_job
lazy from tasks.engines.frame.embedded import run_embedded
lazy from tasks.engines.frame.on_runner import run_on_runner
lazy from tasks.engines.record.runner import EmbeddedRunner, needs_subprocesses
lazy from tasks.engines.runners.base import Runner
lazy from tasks.engines.runners.local import LocalRunner
lazy from tasks.engines.runners.simulated import InlineRunner
lazy from tasks.jobs.frame import FrameJob
lazy from tasks.jobs.frame.parts import TaskReport


class RunnerEngine:
    """Runs every job through the mrjob runner that `create_runner` returns."""

    def __init__(self, create_runner: Callable[[JobRequest], Runner]) -> None:
        self.create_runner = create_runner

    def run_job(self, request: JobRequest) -> JobResult:
        if not request.inputs:  # mrjob would read standard input.
            open_bytes(f"{request.output}/part-00000", "wb").close()
            return JobResult({"map_input_records": 0})
        return self.create_runner(request).execute()

    def run_frame_job(self, request: JobRequest) -> JobResult:
        return run_frame_job(request, self._run_frame_tasks)

    def _run_frame_tasks(self, job: FrameJob, request: JobRequest) -> list[TaskReport]:
        return run_on_runner(self.run_job, job, request)


class EmbeddedEngine(RunnerEngine):
    """Runs a frame job on threads, without a runner."""

    @override
    def _run_frame_tasks(self, job: FrameJob, request: JobRequest) -> list[TaskReport]:
        return run_embedded(job, request)


class ClusterEngine(RunnerEngine):
    """Stages a frame job's input and output where the nodes of the cluster `name` reach them."""

    def __init__(self, create_runner: Callable[[JobRequest], Runner], name: str) -> None:
        super().__init__(create_runner)
        self.name = name

    @override
    def _run_frame_tasks(self, job: FrameJob, request: JobRequest) -> list[TaskReport]:
        return run_with_staging(self.name, request, partial(super()._run_frame_tasks, job))


def _create_embedded_runner(request: JobRequest) -> Runner:
    return LocalRunner(request) if needs_subprocesses(request) else EmbeddedRunner(request)


ENGINES: dict[str, Engine] = {
    "embedded": EmbeddedEngine(_create_embedded_runner),
    "inline": RunnerEngine(lambda request: InlineRunner(request)),
    "local": RunnerEngine(lambda request: LocalRunner(request)),
    "hadoop": ClusterEngine(lambda request: HadoopRunner(request), "hadoop"),
    "spark": ClusterEngine(lambda request: SparkRunner(request), "spark"),
}
