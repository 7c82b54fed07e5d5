"""Running a frame job on any engine, and turning its tasks' reports into a `JobResult`."""

import gc
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from tasks.engines.interface import COUNTERS, JobRequest, JobResult
from tasks.errors import NightmillError
from tasks.filesystems import get_file_system, open_bytes
from tasks.formats.files import StoredSchema
from tasks.formats.interface import Writer
from tasks.formats.line_stats import get_line_counters
from tasks.formats.schema import format_schema, load_schema
from tasks.jobs.frame import FrameJob
from tasks.jobs.frame.parts import TaskReport, is_same_schema

gc.freeze()  # Garbage collection of the imported libraries would take a quarter of a small run.


def run_frame_job(
    request: JobRequest, run_tasks: Callable[[FrameJob, JobRequest], list[TaskReport]]
) -> JobResult:
    """Run the job of `request` with `run_tasks`, leaving its parts in `request.output`."""
    job = request.job.create(request.args)
    inputs = [replace(file_range, origin=file_range.name) for file_range in request.inputs]
    reports = run_tasks(job, replace(request, inputs=inputs))
    reports.sort(key=lambda report: report.index)

    line_stats = [stats for report in reports for stats in report.line_stats]
    counters = Counter(dict.fromkeys(COUNTERS, 0))
    for report in reports:
        counters.update(report.counters)
    counters.update(get_line_counters(line_stats))
    _validate_record_counts(job, counters)
    schema = _get_output_schema(job.writes, reports)
    _rename_parts(job.writes, reports, schema, request.output)
    map_outputs = [output for report in reports for output in report.map_outputs]
    return JobResult(dict(counters), line_stats, schema, map_outputs=map_outputs)


def _validate_record_counts(job: FrameJob, counters: Counter[str]) -> None:
    accepted = ("map_output", "filtered") if job.passes_records else ("map_input",)
    counts = {name: counters[f"{name}_records"] for name in (*accepted, "skipped", "rejected")}
    if counters["read_records"] != sum(counts.values()):
        raise NightmillError(
            f"{type(job).__name__} read {counters['read_records']} records, but accounts for "
            f"{counts}. Nothing was published."
        )


def _get_output_schema(writer: Writer, reports: Sequence[TaskReport]) -> StoredSchema | None:
    """Return the schema of all parts, or None if they have no common one."""
    if not writer.stores_schema:
        return None
    schemas = [schema for report in reports for schema in report.schemas]
    if not schemas:
        return next((report.empty_schema for report in reports if report.empty_schema), None)
    first = schemas[0]
    other = next((schema for schema in schemas if not is_same_schema(schema, first)), None)
    # Text rows of different widths can share an output. Reordered columns would swap values.
    if other and (writer.suffix or (set(other) == set(first) and list(other) != list(first))):
        raise NightmillError(
            f"The output's rows have different schemas: ({format_schema(first)}) and "
            f"({format_schema(other)}). Declare the reader's columns, or select them in `map`."
        )
    return None if other else first


def _rename_parts(
    writer: Writer, reports: Sequence[TaskReport], schema: StoredSchema | None, output: str
) -> None:
    """Give the reported files their final names. Without any, write the writer's empty part."""
    paths = [path for report in reports for path in report.paths]
    new_paths = {
        path: f"{output}/part-{index:05}{writer.suffix}" for index, path in enumerate(paths)
    }
    for path, new_path in new_paths.items():
        get_file_system(path).rename(path, new_path)
    for report in reports:
        report.update_paths(lambda path: new_paths.get(path, path))
    if not paths and (data := writer.encode_empty(load_schema(schema or {}))):
        with open_bytes(f"{output}/part-00000{writer.suffix}", "wb") as file:
            file.write(data)
