"""Running a frame job on one of mrjob's runners. Its tasks run `tasks.jobs.frame.streaming`."""

from collections.abc import Callable
from dataclasses import replace

from tasks.engines.frame.splits import list_input_schemas, split_input
from tasks.engines.interface import CORES, COUNTERS, JobRequest, JobResult
from tasks.formats.files import FileRange
from tasks.jobs.frame import FrameJob
from tasks.jobs.frame.parts import TaskReport
from tasks.jobs.frame.streaming import FramePlan, format_assignment

BYTES_PER_MAPPER = 128 << 20
BYTES_PER_REDUCER = 1 << 30
MIN_PARALLEL_BYTES = 16 << 20  # A smaller input gets one mapper.


def run_on_runner(
    run_streaming: Callable[[JobRequest], JobResult], job: FrameJob, request: JobRequest
) -> list[TaskReport]:
    """Run all of the tasks of `job` with `run_streaming`, and return their reports."""
    size = sum(file_range.size for file_range in request.inputs)
    mapper_count = request.mappers or max(
        size // BYTES_PER_MAPPER, CORES if size > MIN_PARALLEL_BYTES else 1
    )
    reducer_count = request.reducers or 1 + size // BYTES_PER_REDUCER

    assignments, reports, scratch = (request.scratch / name for name in ("in", "out", "runner"))
    for directory in (assignments, reports, scratch):
        directory.mkdir()
    splits = split_input(request.inputs, mapper_count, job.reads, request.encoding)
    input_schemas = list_input_schemas(request.inputs)
    inputs = []
    for index, ranges in enumerate(splits):
        path = assignments / f"{index:05}"
        length = path.write_text(format_assignment(index, ranges, input_schemas))
        inputs.append(FileRange(str(path), length, end=length))

    plan = FramePlan(request.output, reducer_count, request.encoding)
    result = run_streaming(
        replace(
            request,
            args=[*request.args, plan.format_argument()],
            inputs=inputs,
            output=str(reports),
            scratch=scratch,
            mappers=1,  # Each file gets its own mapper, and must not be split.
            reducers=reducer_count,
            encoding="utf-8",
        ),
    )
    lines = [line for part in reports.iterdir() for line in part.read_bytes().splitlines()]
    # The runner's standard counters count batches, not records. Its other counters are valid.
    counters = {name: amount for name, amount in result.counters.items() if name not in COUNTERS}
    return [*map(TaskReport.loads, lines), TaskReport(counters=counters)]
