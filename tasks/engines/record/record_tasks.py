"""One map or reduce task, in the environment that mrjob would give it.

A task has its own working directory and environment variables. Its mapper, combiner and reducer
are separate instances of the job. What they write to standard output is added to their records,
and standard error carries counters and messages.
"""

import copy
import io
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, override

from mrjob.parse import parse_mr_job_stderr

from tasks.engines.record.record_codecs import (
    Pairs,
    RecordCodec,
    map_pairs,
    read_block,
    select_codec,
    write_lines,
)
from tasks.engines.record.sort_buffers import Record, SortBuffer, sort_records
from tasks.engines.record.sorted_runs import SortedRun, merge_runs
from tasks.engines.splits import Decoding, localize_whole_file
from tasks.engines.task_environment import use_working_directory
from tasks.filesystems.urls import redact_secrets
from tasks.formats.files import FileRange
from tasks.jobcode import failures, observer
from tasks.jobcode.loader import JobCode, overrides_any


@dataclass
class RecordTaskResult:
    runs: list[SortedRun] = field(default_factory=list)
    standard_counters: Counter[str] = field(default_factory=Counter)
    job_counters: Counter[tuple[str, str]] = field(default_factory=Counter)  # By group and name.
    accesses: observer.Accesses = field(default_factory=dict)


class MapInput(NamedTuple):
    """A split, and the environment variables that describe it to the mapper."""

    file_range: FileRange
    env: dict[str, str]


@dataclass(kw_only=True)
class RecordTask:
    """A picklable task, which runs when it is called. Subclasses implement `execute`."""

    code: JobCode
    step: int
    args: dict[str, list[str]]  # For each of the mapper, combiner and reducer that the step has.
    sort_values: bool
    env: dict[str, str]
    directory: Path  # For the task's temporary files.
    working_directory: Path
    part: Path  # The output file, if this is the last phase of the step.
    result: RecordTaskResult = field(default_factory=RecordTaskResult, init=False)
    current_path: str | None = field(default=None, init=False)  # The file being mapped.

    def __call__(self) -> RecordTaskResult:
        with use_working_directory(self.working_directory), observer.observe(self.code) as accesses:
            os.environ.update(self.env)
            log_path = self.directory / "stderr"
            try:
                with _open_text_stream(log_path) as stderr, redirect_stderr(stderr):
                    self.execute()
            finally:
                self._read_log(log_path)
        self.result.accesses = accesses
        return self.result

    def execute(self) -> None:
        """Do the task's work, and add its runs and counters to `result`."""
        raise NotImplementedError

    @contextmanager
    def _open_job(self, kind: str, stdout_path: Path) -> Iterator[Any]:
        """Yield a new instance of the job. An exception in the block is reported as its failure."""

        def format_context() -> str:
            path = self.current_path and redact_secrets(self.current_path)
            return failures.format_task_name(self.code.name, kind, self.step, path)

        with (
            _open_text_stream(stdout_path) as stream,
            redirect_stdout(stream),
            failures.wrap_job_errors(format_context),
        ):
            yield self._create_job(kind)

    def _create_job(self, kind: str) -> Any:
        job = self.code.create(self.args[kind])
        if not overrides_any(job, "increment_counter"):
            job.increment_counter = self._increment_counter
        return job

    def _write_pairs(self, job: Any, kind: str, pairs: Pairs) -> int:
        """Write `pairs` to the job's standard output, and return their number."""
        write, count = job.stdout.write, 0
        for line in write_lines(job.pick_protocols(self.step, kind)[1], pairs):
            write(line)
            count += 1
        return count

    def _reduce_to_part(self, kind: str, runs: Sequence[SortedRun]) -> int:
        with self._open_job(kind, self.part) as job:
            blocks = merge_runs(runs, self.directory, self.sort_values)
            pairs = select_codec(job, self.step).reduce(job, kind, blocks)
            return self._write_pairs(job, kind, pairs)

    def _increment_counter(self, group: object, counter: object, amount: int = 1) -> None:
        """Like mrjob's method, but without a write to standard error for each call."""
        if not isinstance(amount, int):
            raise TypeError(f"amount must be an integer, not {amount!r}")
        key = str(group).replace(",", ";"), str(counter).replace(",", ";")
        self.result.job_counters[key] += amount

    def _read_log(self, log_path: Path) -> None:
        with log_path.open("rb") as lines:
            for line in lines:
                parsed = parse_mr_job_stderr(line)
                sys.stderr.writelines(parsed["other"])
                for group, amounts in parsed["counters"].items():
                    self.result.job_counters.update({(group, n): a for n, a in amounts.items()})


@dataclass
class RecordReduceTask(RecordTask):
    runs: Sequence[SortedRun]

    @override
    def execute(self) -> None:
        record_count = self._reduce_to_part("reducer", self.runs)
        self.result.standard_counters["reduce_output_records"] = record_count


@dataclass
class RecordMapTask(RecordTask):
    """Maps each of `inputs` with a separate instance of the job, as separate tasks would."""

    inputs: Sequence[MapInput]
    decoding: Decoding
    reads_whole_files: bool  # Whether the mapper is a `mapper_raw`.

    @override
    def execute(self) -> None:
        counters = self.result.standard_counters
        os.environ.update(self.inputs[0].env)
        self.current_path = self.inputs[0].file_range.path
        if "mapper" not in self.args:  # The previous step's lines go to the reducer undecoded.
            with self._open_job("reducer", self.directory / "stdout") as job:
                codec = select_codec(job, self.step)
                blocks = (b for item in self.inputs for b in self._read_blocks(item.file_range))
                self._shuffle(codec, codec.parse(blocks))
        elif self.args.keys() == {"mapper"}:
            with self._open_job("mapper", self.part) as job:
                for mapper, pairs in self._map_inputs(job):
                    counters["map_output_records"] += self._write_pairs(mapper, "mapper", pairs)
            counters["map_output_bytes"] = self.part.stat().st_size
        else:
            with self._open_job("mapper", self.directory / "stdout") as job:
                codec = select_codec(job, self.step)
                pairs = chain.from_iterable(pairs for _, pairs in self._map_inputs(job))
                self._shuffle(codec, self._encode(codec, job, "mapper", pairs))
        if "combiner" in self.args:
            counters["combine_input_records"] = counters["map_output_records"]
            if "reducer" not in self.args:
                runs, self.result.runs = self.result.runs, []
                counters["combine_output_records"] = self._reduce_to_part("combiner", runs)

    def _read_blocks(self, file_range: FileRange) -> Iterator[bytes]:
        self.result.standard_counters["map_input_records"] += 0
        for block in self.decoding.read_blocks(file_range):
            self.result.standard_counters["map_input_records"] += block.count(b"\n")
            yield block

    def _map_inputs(self, job: Any) -> Iterator[tuple[Any, Pairs]]:
        """Yield the job instance and the mapper's output for each input."""
        # A new instance builds an argument parser, which takes longer than mapping a small file.
        template = None if overrides_any(job, "__init__", "load_args") else copy.copy(job)
        for index, (file_range, env) in enumerate(self.inputs):
            if index:
                os.environ.update(env)
                self.current_path = file_range.path
                job = copy.copy(template) if template else self._create_job("mapper")
            if self.reads_whole_files:
                local_path = localize_whole_file(file_range.path, self.directory)
                job.options.args = [local_path, redact_secrets(file_range.path)]
            read = job.pick_protocols(self.step, "mapper")[0]
            pairs = chain.from_iterable(read_block(read, b) for b in self._read_blocks(file_range))
            yield job, map_pairs(job, self.step, pairs)

    def _encode(self, codec: RecordCodec, job: Any, kind: str, pairs: Pairs) -> Iterable[Record]:
        return chain(codec.encode(job, kind, pairs), codec.parse(_read_written_blocks(job.stdout)))

    def _shuffle(self, codec: RecordCodec, records: Iterable[Record]) -> None:
        """Sort `records` into runs. The combiner processes each buffer before it is stored."""
        for buffer in sort_records(records, self.sort_values):
            self._count_records("map_output", codec, buffer)
            if {"combiner", "reducer"} <= self.args.keys():
                self._combine_buffer(codec, buffer)
            else:
                self._store_buffer(codec, buffer)

    def _combine_buffer(self, codec: RecordCodec, buffer: SortBuffer) -> None:
        with self._open_job("combiner", self.directory / "combiner-stdout") as job:
            records = self._encode(codec, job, "combiner", codec.reduce(job, "combiner", buffer))
            for combined in sort_records(records, self.sort_values):
                self.result.standard_counters["combine_output_records"] += combined.record_count
                self._store_buffer(codec, combined)

    def _store_buffer(self, codec: RecordCodec, buffer: SortBuffer) -> None:
        if "reducer" in self.args:
            self._count_records("shuffle", codec, buffer)
        self.result.runs.append(SortedRun.write(buffer, self.directory))

    def _count_records(self, stage: str, codec: RecordCodec, buffer: SortBuffer) -> None:
        counters = self.result.standard_counters
        counters[f"{stage}_records"] += buffer.record_count
        counters[f"{stage}_bytes"] += buffer.size + buffer.record_count * codec.padding


def _open_text_stream(path: Path) -> io.TextIOWrapper:
    """Open `path` such that text, and bytes written to `.buffer`, stay in order."""
    return io.TextIOWrapper(path.open("wb"), "utf-8", write_through=True)


def _read_written_blocks(stream: Any) -> Iterator[bytes]:
    stream.flush()
    if stream.tell():
        yield from Decoding().read_blocks(FileRange(stream.name, stream.tell()))
