"""A frame job's map task and reduce task, which every engine runs.

A map task reads on its own thread and parses on a thread pool. It combines whenever its buffer is
full, as Hadoop does when it spills, so memory is bounded for any number of keys.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from queue import SimpleQueue

import polars as pl

from tasks.errors import NightmillError
from tasks.filesystems.urls import redact_secrets
from tasks.formats.files import FileRange, StoredSchema
from tasks.formats.interface import Batch, OutputChunk, Reader
from tasks.formats.line_stats import LineStats
from tasks.formats.rows import measure_tsv_bytes
from tasks.formats.schema import dump_schema
from tasks.jobcode.failures import wrap_job_errors
from tasks.jobs.frame.base import FramePhases, disable_counters
from tasks.jobs.frame.overflow import collect_without_overflow
from tasks.jobs.frame.parts import PartWriter
from tasks.jobs.frame.segments import keep_frames, read_frame
from tasks.jobs.frame.shuffle import Partition, align_columns, batch_by_size, estimate_memory_bytes
from tasks.jobs.map_output import MapOutput
lazy from tasks.jobs.sums import SumTable

COMBINE_BYTES = 128 << 20
ROWS_PER_WRITE = 1 << 19


@dataclass
class MapTask:
    """Maps `ranges`. Call `run` once."""

    job: FramePhases
    ranges: Sequence[FileRange]
    encoding: str
    input_schemas: Sequence[StoredSchema | None]  # Of the whole job's input, distinct.
    pool: Executor
    prefetch_count: int  # The maximum number of batches in `pool`.
    buffer_bytes: int = COMBINE_BYTES
    on_read: Callable[[list[LineStats]], None] = lambda line_stats: None
    _reader: Reader = field(init=False)
    _line_stats: list[LineStats] = field(init=False, default_factory=list)
    _input_schema: pl.Schema | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self._reader = self.job.reads.bind_schemas(self.input_schemas)

    def run(self, parts: PartWriter) -> Iterator[pl.DataFrame]:
        """Yield the frames for the reducers. A map-only job writes `parts` and yields nothing."""
        job, row_count = self.job, 0
        if job.reduces:
            for frame, size in self._iter_output(parts):
                job.count("shuffle_records", frame.height)
                job.count("shuffle_bytes", size)
                row_count += frame.height
                yield frame
        elif job.combines:
            for frame, _ in self._iter_output(parts):
                _write_rows(job, frame, parts)
        else:
            self._write_parts(parts)
        parts.report.line_stats = self._line_stats
        if not (row_count or parts.report.schemas or parts.report.empty_schema):
            self._infer_output_schema(parts)

    def _infer_output_schema(self, parts: PartWriter) -> None:
        """Run the phases on no records, so that an output without rows has a schema."""
        job, schema = self.job, self._input_schema
        records = schema.to_frame() if schema else self._reader.make_empty_records()
        if records is None:
            return
        phases = ["map"]
        if job.in_mapper_combining and job.combines:
            phases = ["map_and_combine", "map_final"]
        # A phase need not accept an empty frame. The schema is then unknown.
        with disable_counters(), suppress(NightmillError):
            for phase in (*phases, "reduce"):
                records = run_phase(job, phase, records)
            job.writes.encode(records.clear())
            parts.write(records.clear(), ())

    def _iter_segments(self, parts: PartWriter) -> Iterator[tuple[MapTask, MapOutput]]:
        """Yield a task for each run of ranges with one segment name, and the record of its output.

        The caller runs the task and sets `files`. Each task has its own counters.
        """
        groups = groupby(self.ranges, lambda item: (item.segment, item.is_map_output))
        # Without input there is still one task, since a reader may add a batch of its own.
        for name, ranges in [(key[0], list(items)) for key, items in groups] or [("", [])]:
            task = replace(self, job=self.job.copy_with_new_counters(), ranges=ranges)
            output = MapOutput(name, None, task.job.counters, task._line_stats)
            yield task, output
            output.counters = dict(output.counters)
            for counter, amount in output.counters.items():
                self.job.count(counter, amount)
            self._line_stats += task._line_stats
            self._input_schema = task._input_schema or self._input_schema
            if name:
                parts.report.map_outputs.append(output)

    def _write_parts(self, parts: PartWriter) -> None:
        """Run a job that neither combines nor reduces. Its parts are its map output."""
        for task, output in self._iter_segments(parts):
            if task._has_map_output():
                for part in task.ranges:
                    parts.reuse(part.path, json.loads(part.label))
                continue
            part_count, schemas = len(parts.report.paths), {}
            for frame, chunks in task._process_batches(task._map_and_encode):
                parts.write(frame, chunks)
                if frame.height:
                    schemas[repr(frame.schema)] = dump_schema(frame.schema)
            parts.close()
            metadata = json.dumps(list(schemas.values()))
            output.files = dict.fromkeys(parts.report.paths[part_count:], metadata)

    def _iter_map_output(self, parts: PartWriter) -> Iterator[pl.DataFrame]:
        """Yield the mapped and combined records of each segment, stored or new."""
        for index, (task, output) in enumerate(self._iter_segments(parts)):
            if task._has_map_output():
                yield from (read_frame(file.path) for file in task.ranges)
            elif output.segment:
                prefix = f"{parts.prefix}-segment-{index}"
                yield from keep_frames(task._map(), output, prefix, task._get_read_bytes)
            else:
                yield from task._map()

    def _map(self) -> Iterator[pl.DataFrame]:
        if not self.job.combines:
            return (frame for frame, _ in self._process_batches(self._map_and_measure))
        if self.job.in_mapper_combining:
            is_sum = self.job.overrides("map_into")
            return self._merge_combined(
                self._sum_in_mapper() if is_sum else self._combine_in_mapper()
            )
        return self._merge_combined(self._combine_after_mapper())

    def _has_map_output(self) -> bool:
        return any(item.is_map_output for item in self.ranges)

    def _get_read_bytes(self) -> int:
        return sum(stats.size for stats in self._line_stats)

    def _iter_output(self, parts: PartWriter) -> Iterator[tuple[pl.DataFrame, int]]:
        """Yield each frame that leaves the task, with its size as TSV."""
        job = self.job
        if not (job.combines or self._has_map_output() or any(r.segment for r in self.ranges)):
            for task, _ in self._iter_segments(parts):  # The mapper has measured each frame.
                yield from task._process_batches(task._map_and_measure)
            return
        frames = self._iter_map_output(parts)
        if job.combines and (
            len({item.segment for item in self.ranges}) > 1 or self._has_map_output()
        ):
            frames = self._merge_combined(frames)
        for frame in frames:
            if job.combines and job.in_mapper_combining:
                frame = run_phase(job, "map_final", frame)
                yield frame, self._count_output(frame, measure_tsv_bytes(frame))
            else:
                job.count("combine_output_records", frame.height * job.combines)
                yield frame, measure_tsv_bytes(frame)

    def _sum_in_mapper(self) -> Iterator[pl.DataFrame]:
        """Map each batch into an idle table, and drain a table once it exceeds `max_bytes`."""
        idle_tables: SimpleQueue[SumTable] = SimpleQueue()
        table_count = max(1, self.prefetch_count - 1)
        max_bytes = self.buffer_bytes // max(2, table_count)
        for _ in range(table_count):
            idle_tables.put(SumTable())

        def process(batch: Batch) -> pl.DataFrame | None:
            table = idle_tables.get()
            try:
                with _wrap_phase_errors(self.job, "map_into", batch.line_stats):
                    self.job.map_into(batch.records.lazy(), table)
                return table.drain() if table.memory_bytes > max_bytes else None
            finally:
                idle_tables.put(table)

        full_frames = (frame for frame in self._process_batches(process) if frame is not None)
        last_frames = (idle_tables.get().drain() for _ in range(table_count))
        return (frame for frame in chain(full_frames, last_frames) if frame.height)

    def _combine_in_mapper(self) -> Iterator[pl.DataFrame]:
        """Map and combine several batches at a time."""

        def process(batches: list[Batch]) -> tuple[float, pl.DataFrame]:
            records = pl.concat([batch.records for batch in batches])
            line_stats = [stats for batch in batches for stats in batch.line_stats]
            if self.job.overrides("map_and_combine"):
                mapped = combined = run_phase(self.job, "map_and_combine", records, line_stats)
            else:  # Separately, so that the combiner's input is checked for overflow.
                mapped = run_phase(self.job, "map", records, line_stats)
                combined = run_phase(self.job, "combine", mapped, line_stats)
            peak_bytes = max(estimate_memory_bytes(mapped), 2 * estimate_memory_bytes(combined))
            return peak_bytes / max(1, estimate_memory_bytes(records)), combined

        budget = self.buffer_bytes // (self.prefetch_count + 1)
        limit = budget // 4
        batches = self._process_batches(lambda batch: batch)
        groups = batch_by_size(batches, lambda: limit, lambda batch: batch.records)
        results = self.pool.map(process, groups, buffersize=max(1, self.prefetch_count - 2))
        for expansion, combined in results:
            limit = int(budget / max(1, expansion))
            yield combined

    def _combine_after_mapper(self) -> Iterator[pl.DataFrame]:
        mapped = (frame for frame, _ in self._process_batches(self._map_and_measure))
        for frames in batch_by_size(mapped, lambda: self.buffer_bytes, lambda frame: frame):
            self.job.count("combine_input_records", sum(frame.height for frame in frames))
            yield self._combine(frames)

    def _merge_combined(self, frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Combine the combined `frames` with each other, for as long as that shrinks them."""
        buffer: list[pl.DataFrame] = []
        for frame in frames:
            buffer.append(frame)
            bytes_before = sum(map(estimate_memory_bytes, buffer))
            if buffer[1:] and bytes_before > self.buffer_bytes:
                buffer = [self._combine(buffer)]
            bytes_after = estimate_memory_bytes(buffer[0])
            if bytes_after > self.buffer_bytes // 2:  # Too many keys to buffer.
                yield buffer.pop()
                if bytes_after > bytes_before * 0.9:
                    yield from frames
        if buffer:
            yield self._combine(buffer) if buffer[1:] else buffer[0]

    def _combine(self, frames: list[pl.DataFrame]) -> pl.DataFrame:
        aligned = [align_columns(frame, frames[0].schema) for frame in frames]
        return run_phase(self.job, "combine", pl.concat(aligned))

    def _map_and_measure(self, batch: Batch) -> tuple[pl.DataFrame, int]:
        mapped = run_phase(self.job, "map", batch.records, batch.line_stats)
        return mapped, self._count_output(mapped, measure_tsv_bytes(mapped))

    def _map_and_encode(self, batch: Batch) -> tuple[pl.DataFrame, list[OutputChunk]]:
        mapped = run_phase(self.job, "map", batch.records, batch.line_stats)
        chunks = list(self.job.writes.encode(mapped, batch.separator))
        self._count_output(mapped, sum(len(chunk.data) for chunk in chunks))
        return mapped, chunks

    def _count_output(self, mapped: pl.DataFrame, size: int) -> int:
        self.job.count("map_output_records", mapped.height)
        self.job.count("map_output_bytes", size)
        return size

    def _process_batches[T](self, process: Callable[[Batch], T]) -> Iterator[T]:
        """Yield `process(batch)` for each input batch in order, computing it on the pool."""

        def parse_and_process(parse: Callable[[], Batch]) -> tuple[list[LineStats], T]:
            batch = parse()
            self._input_schema = batch.records.schema
            self.job.count("map_input_records", batch.records.height)
            return batch.line_stats, process(batch)

        parsers = self._reader.read(self.ranges, self.encoding)
        results = self.pool.map(parse_and_process, parsers, buffersize=self.prefetch_count)
        for line_stats, result in results:
            self._line_stats += line_stats
            self.on_read(line_stats)
            yield result


def run_reduce_task(job: FramePhases, partition: Partition, parts: PartWriter) -> None:
    """Reduce `partition`, and write the rows to `parts`."""
    for mapped in partition.iter_buckets():
        rows = run_phase(job, "reduce", mapped)
        job.count("reduce_output_records", rows.height)
        _write_rows(job, rows, parts)


def run_phase(
    job: FramePhases,
    phase: str,
    frame: pl.DataFrame | pl.LazyFrame,
    line_stats: Sequence[LineStats] = (),
) -> pl.DataFrame:
    """Call the method `phase` of `job` on `frame`. An error names the files of `line_stats`."""
    if isinstance(frame, pl.DataFrame) and phase != "map_and_combine" and not job.overrides(phase):
        return frame
    with _wrap_phase_errors(job, phase, line_stats):
        return collect_without_overflow(
            getattr(job, phase), frame.lazy(), job.key, is_aggregation=phase != "map"
        )


@contextmanager
def _wrap_phase_errors(
    job: FramePhases, phase: str, line_stats: Sequence[LineStats]
) -> Iterator[None]:
    context = ""
    if line_stats:
        first, last = (redact_secrets(line_stats[index].path) for index in (0, -1))
        context = f" (reading {first if first == last else f'the files from {first} to {last}'})"
    with wrap_job_errors(f"{type(job).__name__}.{phase}{context}"):
        try:
            yield
        except NightmillError as error:
            raise NightmillError(f"{error}{context}") from None


def _write_rows(job: FramePhases, rows: pl.DataFrame, parts: PartWriter) -> None:
    for batch in rows.iter_slices(ROWS_PER_WRITE) if rows.height else [rows]:
        parts.write(batch, job.writes.encode(batch))
