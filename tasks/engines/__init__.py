"""The engines that run a job: in this process, or through one of mrjob's runners."""

from tasks.engines.interface import JobRequest, JobResult
from tasks.jobcode.loader import is_frame_job
lazy from tasks.engines.dependencies import record_dependencies
lazy from tasks.engines.registry import ENGINES


def run(engine: str, request: JobRequest) -> JobResult:
    """Run `request` on the engine named `engine`, leaving part files in `request.output`."""
    selected = ENGINES[engine]
    is_frame = is_frame_job(request.job.load())
    return record_dependencies(selected.run_frame_job if is_frame else selected.run_job, request)
