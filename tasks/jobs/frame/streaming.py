"""A frame job's tasks under mrjob's runners, which transport only lines of keys and values.

A mapper's input line assigns it file ranges, which it opens itself. The shuffle carries compressed
Arrow batches, keyed by reducer index. Rows go directly to part files whose names are unique to the
attempt, and the job's output is one `TaskReport` per task, which names them. A runner keeps only
one attempt's output, so a retried task never counts twice.
"""

import base64
import io
import itertools
import json
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import polars as pl

from tasks.errors import NightmillError
from tasks.formats.files import FileRange, StoredSchema
from tasks.jobs.frame.base import FramePhases
from tasks.jobs.frame.parts import PartWriter
from tasks.jobs.frame.phases import MapTask, run_reduce_task
from tasks.jobs.frame.shuffle import Partition, partition_by_key

type Pairs = Iterable[tuple[Any, Any]]

ROWS_PER_BATCH = 50_000
REPORT_KEY = "report"  # The shuffle key under which map tasks' reports pass through a reducer.


@dataclass(frozen=True)
class FramePlan:
    """The settings that every task of a job receives as `--frame-plan`."""

    output_directory: str
    reducer_count: int
    encoding: str
    polars_version: str = pl.__version__

    def format_argument(self) -> str:
        return "--frame-plan=" + json.dumps(asdict(self)).encode().hex()

    @classmethod
    def from_job(cls, job: FramePhases) -> Self:
        if not job.options.frame_plan:
            raise NightmillError("Run a frame job through RunJob or a MapReduceTask.")
        plan = cls(**json.loads(bytes.fromhex(job.options.frame_plan)))
        if plan.polars_version != pl.__version__:  # Releases hash keys differently.
            raise NightmillError(
                f"A node has Polars {pl.__version__}. Install {plan.polars_version} there, "
                "as used here."
            )
        return plan

    def create_part_writer(self, index: int) -> PartWriter:
        return PartWriter(f"{self.output_directory}/{uuid.uuid4().hex}", index)


class BatchProtocol:
    """An mrjob protocol for a text key and a binary value, as one line of ASCII."""

    def read(self, line: bytes) -> tuple[str, bytes]:
        key, _, value = line.partition(b"\t")
        return key.decode(), base64.b64decode(value)

    def write(self, key: str, value: bytes) -> bytes:
        return key.encode() + b"\t" + base64.b64encode(value)


def format_assignment(
    index: int, ranges: Sequence[FileRange], input_schemas: Sequence[StoredSchema | None]
) -> str:
    """Return the input line of the mapper `index`, with the arguments of its `MapTask`."""
    return json.dumps([index, list(map(asdict, ranges)), input_schemas]) + "\n"


def run_mapper(job: FramePhases, pairs: Pairs) -> Iterator[tuple[Any, Any]]:
    """Run a map task for each assignment in `pairs`, yielding its batches and then its report."""
    plan = FramePlan.from_job(job)
    job.setup()
    for _, line in pairs:
        index, ranges, input_schemas = json.loads(line)
        with ThreadPoolExecutor(1) as pool, plan.create_part_writer(index) as parts:
            task = MapTask(
                job,
                [FileRange(**fields) for fields in ranges],
                plan.encoding,
                input_schemas,
                pool,
                prefetch_count=2,
                # Hadoop kills a task that neither writes nor reports for ten minutes.
                on_read=lambda _: job.set_status("reading"),
            )
            for frame in task.run(parts):
                yield from _serialize_batches(frame, job.key, plan.reducer_count)
        report = _flush_report(job, parts)
        yield (REPORT_KEY, report.encode()) if job.reduces else (None, report)


def run_reducer(job: FramePhases, pairs: Pairs) -> Iterator[tuple[None, str]]:
    """Run a reduce task for each reducer index in `pairs`, yielding all reports."""
    plan = FramePlan.from_job(job)
    for key, group in itertools.groupby(pairs, lambda pair: pair[0]):
        if key == REPORT_KEY:
            yield from ((None, report.decode()) for _, report in group)
            continue
        with (
            tempfile.TemporaryDirectory(dir=os.getcwd()) as spill_directory,
            plan.create_part_writer(int(key)) as parts,
        ):
            partition = Partition(job.key, Path(spill_directory))
            for _, batch in group:
                partition.add(pl.read_ipc_stream(batch))
            run_reduce_task(job, partition, parts)
        yield None, _flush_report(job, parts)


def _serialize_batches(
    frame: pl.DataFrame, key: Sequence[str], reducer_count: int
) -> Iterator[tuple[str, bytes]]:
    for index, partition in partition_by_key(frame, key, reducer_count):
        for rows in partition.iter_slices(ROWS_PER_BATCH) if partition.height else [partition]:
            batch = io.BytesIO()
            rows.write_ipc_stream(batch, compression="lz4", compat_level=pl.CompatLevel.oldest())
            yield str(index), batch.getvalue()


def _flush_report(job: FramePhases, parts: PartWriter) -> str:
    report = replace(parts.report, counters=dict(job.counters))
    job.counters.clear()
    return report.dumps()
