"""One streaming step as a Spark job. This runs in the driver and the executors.

Spark schedules and shuffles. Each mapper, combiner and reducer is the process that Hadoop
Streaming would start, fed with bytes. A task writes its part under a name of its own attempt, and
its output is a report that names the part and holds the counters, so a retry never counts twice.
"""

import json
import os
import subprocess
import tempfile
import threading
import time
import uuid
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

from mrjob.parse import parse_mr_job_stderr
lazy from pyspark import SparkContext, SparkFiles, TaskContext
lazy from pyspark.shuffle import ExternalSorter

from tasks.engines.splits import Decoding
from tasks.errors import JobError, NightmillError
from tasks.filesystems import open_bytes
from tasks.formats.files import FileRange
from tasks.jobcode import failures

SORT_MEGABYTES = 256
MAX_LOG_CHARACTERS = 2000

# A line as its key and the rest, which is how it sorts. Reports have the empty key, and sort first.
type ShuffleRecord = tuple[tuple[bytes, ...], str | None]


@dataclass(frozen=True)
class SparkStepSpec:
    """One step, as JSON for the driver. Spark calls `map` and `reduce` in the executors."""

    name: str
    splits: list[tuple[dict[str, Any], str]]  # A range, and the URL that the job knows it by.
    decoding: dict[str, str]
    commands: dict[str, list[str]]
    reducers: int
    cache: list[str]
    env: dict[str, str]
    parts: str
    reports: str

    def map(self, split: tuple[dict[str, Any], str]) -> Iterator[Any]:
        file_range, url = split
        names = dict.fromkeys(("mapreduce_map_input_file", "map_input_file"), url)
        with self._open_task(names) as task:
            blocks = Decoding(**self.decoding).read_blocks(FileRange(**file_range))
            lines = task.run_command("mapper", blocks, "map_input_records", "map_output_records")
            lines = task.count_data(lines, size="map_output_bytes")
            if "combiner" in self.commands:
                sorter: Any = ExternalSorter(SORT_MEGABYTES)
                counts = ("combine_input_records", "combine_output_records")
                lines = task.run_command("combiner", sorter.sorted(lines, key=_split_key), *counts)
            if "reducer" in self.commands:
                yield from ((_split_key(line), None) for line in lines)
                yield (), task.format_report()
            else:
                yield task.format_report(task.write_part(lines))

    def reduce(self, records: Iterable[ShuffleRecord]) -> Iterator[str]:
        reports = []

        def read_lines() -> Iterator[bytes]:
            for fields, report in records:
                if report:
                    reports.append(report)
                else:
                    yield b"\t".join(fields) + b"\n"

        with self._open_task({}) as task:
            lines = task.count_data(read_lines(), size="shuffle_bytes")
            lines = task.run_command("reducer", lines, "shuffle_records", "reduce_output_records")
            yield task.format_report(task.write_part(lines))
        yield from reports

    @contextmanager
    def _open_task(self, env: dict[str, str]) -> Iterator[SparkTask]:
        context: Any = TaskContext.get()
        index, attempt = str(context.partitionId()), context.attemptNumber()
        env = env | {"mapreduce_task_partition": index}
        env |= {"mapreduce_task_attempt_id": f"attempt_{context.stageId()}_{index}_{attempt}"}
        with tempfile.TemporaryDirectory(dir=SparkFiles.getRootDirectory()) as directory:
            for name in self.cache:  # On YARN, they are in the executor's own directory.
                path = SparkFiles.get(name) if os.path.exists(SparkFiles.get(name)) else name
                os.symlink(os.path.abspath(path), os.path.join(directory, name))
            try:
                yield SparkTask(self, os.path.abspath(directory), os.environ | self.env | env)
            except NightmillError as error:
                raise RuntimeError(failures.encode_error(error)) from None


@dataclass
class SparkTask:
    step: SparkStepSpec
    directory: str
    env: dict[str, str]
    standard_counters: Counter[str] = field(default_factory=Counter)
    job_counters: dict[str, dict[str, int]] = field(default_factory=dict)

    def run_command(
        self, kind: str, data: Iterable[bytes], input_counter: str, output_counter: str
    ) -> Iterator[bytes]:
        """Pipe `data` through the command `kind`, counting the lines of its input and output."""
        command, pipe = self.step.commands.get(kind, ["cat"]), subprocess.PIPE
        with (
            tempfile.TemporaryFile(dir=self.directory) as log,
            ThreadPoolExecutor(1) as writer,
            subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=log, cwd=self.directory, env=self.env
            ) as process,
        ):
            assert process.stdin
            assert process.stdout
            writing = writer.submit(
                _write_input, process.stdin, self.count_data(data, records=input_counter)
            )
            try:
                for line in process.stdout:
                    self.standard_counters[output_counter] += 1
                    yield line if line.endswith(b"\n") else line + b"\n"
                writing.result()
                status = process.wait()
            finally:
                process.kill()
            log.seek(0)
            text = "".join(parse_mr_job_stderr(log, self.job_counters)["other"])
        if status:
            raise failures.decode_error(text) or JobError(
                f"The {kind} of {self.step.name} exited with {status}:\n"
                f"{text[-MAX_LOG_CHARACTERS:]}"
            )

    def count_data(
        self, data: Iterable[bytes], records: str = "", size: str = ""
    ) -> Iterator[bytes]:
        total = 0
        for chunk in data:
            total += chunk.count(b"\n") if records else len(chunk)
            yield chunk
        self.standard_counters[records or size] = total

    def write_part(self, lines: Iterable[bytes]) -> str:
        path = f"{self.step.parts}/{uuid.uuid4().hex}"
        with open_bytes(path, "wb") as part:
            part.writelines(lines)
        return path

    def format_report(self, part: str | None = None) -> str:
        return json.dumps(
            {
                "part": part,
                "standard_counters": self.standard_counters,
                "job_counters": self.job_counters,
            }
        )


def run_driver(description: str) -> None:
    """Run the step whose `SparkStepSpec` is the JSON `description`."""
    step = SparkStepSpec(**json.loads(description))
    with SparkContext(appName=step.name) as spark:
        threading.Thread(target=_print_progress, args=[spark], daemon=True).start()
        output: Any = spark.parallelize(step.splits, len(step.splits) or 1).flatMap(step.map)
        if "reducer" in step.commands:
            output = output.repartitionAndSortWithinPartitions(step.reducers, _get_partition)
            output = output.mapPartitions(step.reduce)
        output.saveAsTextFile(step.reports)


def _split_key(line: bytes) -> tuple[bytes, ...]:
    return tuple(line[:-1].split(b"\t", 1))


def _get_partition(fields: tuple[bytes, ...]) -> int:
    """A frame job's keys are reducer indexes, which hashing would distribute unevenly."""
    key = fields[0] if fields else b"0"
    return int(key) if len(key) < 5 and key.isdigit() else zlib.crc32(key)


def _write_input(stream: IO[bytes], data: Iterable[bytes]) -> None:
    chunks = iter(data)
    with suppress(BrokenPipeError), stream:
        stream.writelines(chunks)
    for _ in chunks:  # A command may stop reading early, but the counts must be complete.
        pass


def _print_progress(spark: Any) -> None:
    """Print the progress in Hadoop's format, which `ClusterClient` parses."""
    with suppress(Exception):  # The context may stop at any moment.
        if spark.uiWebUrl:
            print(f"The url to track the job: {spark.uiWebUrl}", flush=True)
        tracker = spark.statusTracker()
        while True:
            time.sleep(1)
            if job := tracker.getJobInfo(0):
                stages = [tracker.getStageInfo(stage_id) for stage_id in sorted(job.stageIds)]
                done = [100 * s.numCompletedTasks // s.numTasks if s else 0 for s in stages]
                print(f" map {done[0]}% reduce {done[-1]}%", flush=True)
