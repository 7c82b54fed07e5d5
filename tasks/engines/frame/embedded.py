"""Running a frame job in this process, on all cores.

One map task keeps every core busy, because it parses and maps on a thread pool, and it combines
best. There are more only with `--mappers`, or to decompress several files at once.
"""

import contextlib
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

from tasks.engines.cache import localize_cache_entries
from tasks.engines.frame.splits import list_input_schemas, split_input
from tasks.engines.interface import CORES, JobRequest
from tasks.formats.files import FileRange, get_decompressor
from tasks.formats.line_stats import LineStats
from tasks.jobcode.failures import wrap_job_errors
from tasks.jobs.frame import FrameJob
from tasks.jobs.frame.parts import PartWriter, TaskReport
from tasks.jobs.frame.phases import COMBINE_BYTES, MapTask, run_reduce_task
from tasks.jobs.frame.shuffle import PARTITION_BYTES, Partition, partition_by_key

TYPICAL_COMPRESSION_RATIO = 6  # Only the progress bar depends on it.
# Each thread holds blocks in memory. Polars spreads their queries over any further cores.
THREAD_COUNT = min(CORES, 6)
# With fewer threads, a core idles whenever a thread hands a query to Polars.
POOL_SIZE = max(THREAD_COUNT, 3)


def run_embedded(job: FrameJob, request: JobRequest) -> list[TaskReport]:
    """Run all of the tasks of `job`, and return their reports."""
    working_directory = request.scratch / "work"
    working_directory.mkdir()
    localize_cache_entries(request.cache, working_directory)
    reducer_count = request.reducers or 1
    partitions = [
        Partition(job.key, request.scratch / f"spill-{index}", PARTITION_BYTES // reducer_count)
        for index in range(reducer_count if job.reduces else 0)
    ]
    with contextlib.chdir(working_directory):
        with wrap_job_errors(f"{request.job.name}.setup"):
            job.setup()
        reports = _run_map_tasks(job, request, partitions)
        for index, partition in enumerate(partitions):
            with PartWriter(f"{request.output}/reduce-{index}", index) as parts:
                run_reduce_task(job, partition, parts)
            reports.append(parts.report)
    return [*reports, TaskReport(counters=dict(job.counters))]


def _run_map_tasks(
    job: FrameJob, request: JobRequest, partitions: Sequence[Partition]
) -> list[TaskReport]:
    compressed_count = sum(bool(get_decompressor(file.path)) for file in request.inputs)
    mapper_count = request.mappers or max(1, min(THREAD_COUNT // 2, compressed_count))
    splits = split_input(request.inputs, mapper_count, job.reads, request.encoding)
    input_schemas = list_input_schemas(request.inputs)
    concurrency = min(len(splits), THREAD_COUNT)
    progress = _ReadProgress(request.inputs)

    def run_map_task(index: int) -> TaskReport:
        task = MapTask(
            job,
            splits[index],
            request.encoding,
            input_schemas,
            pool,
            prefetch_count=THREAD_COUNT // concurrency + 1,
            buffer_bytes=COMBINE_BYTES // concurrency,
            on_read=progress.add,
        )
        with PartWriter(f"{request.output}/map-{index}", index) as parts:
            for frame in task.run(parts):
                for reducer, records in partition_by_key(frame, job.key, len(partitions)):
                    partitions[reducer].add(records)
        return parts.report

    with ThreadPoolExecutor(POOL_SIZE) as pool, ThreadPoolExecutor(concurrency) as readers:
        futures = [readers.submit(run_map_task, index) for index in range(len(splits))]
        try:
            while (state := wait(futures, 0.2, FIRST_EXCEPTION)).not_done:
                for future in state.done:
                    future.result()
                request.listener.progress(progress.get_fraction())
            return [future.result() for future in futures]
        finally:
            progress.cancelled.set()
            readers.shutdown(cancel_futures=True)


class _ReadProgress:
    """Counts the bytes that map tasks have read, and stops them once `cancelled` is set."""

    def __init__(self, inputs: Sequence[FileRange]) -> None:
        self.cancelled = threading.Event()
        self._batch_sizes: list[int] = []
        self._total_bytes = sum(
            file.size * (TYPICAL_COMPRESSION_RATIO if get_decompressor(file.path) else 1)
            for file in inputs
        )

    def add(self, line_stats: list[LineStats]) -> None:
        if self.cancelled.is_set():
            raise CancelledError
        self._batch_sizes.append(sum(stats.size for stats in line_stats))

    def get_fraction(self) -> float:
        return 0.95 * min(1, sum(self._batch_sizes) / max(1, self._total_bytes))
