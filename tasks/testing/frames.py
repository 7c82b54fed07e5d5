"""The `check_job` harness for frame jobs, which calls their phases on slices of the sample."""

from collections.abc import Sequence

import polars as pl

from tasks.engines.frame.splits import list_input_schemas
from tasks.engines.runners.simulated import InlineRunner
from tasks.formats.parquet import Parquet
from tasks.jobcode import failures
from tasks.jobs.frame import FrameJob
from tasks.jobs.frame.phases import run_phase
from tasks.jobs.frame.shuffle import partition_by_key
from tasks.targets.rejects import Rejects
from tasks.testing.scenarios import Scenario


class FrameJobHarness:
    """A `JobHarness`. The rows of a job that writes Parquet are JSON objects."""

    def __init__(self, runner: InlineRunner) -> None:
        request = runner.request
        self.job: FrameJob = request.job.create(runner._mr_job_extra_args())
        with failures.wrap_job_errors(f"{request.job.name}.setup"):
            self.job.setup()
        reader = self.job.reads.bind_schemas(list_input_schemas(request.inputs))
        batches = [parse() for parse in reader.read(request.inputs, request.encoding)]
        line_stats = [stats for batch in batches for stats in batch.line_stats]
        Rejects(line_stats, request.encoding).check(max_rejected=1)
        self.frame = pl.concat(batch.records for batch in batches) if batches else None
        self.separator = batches[0].separator if batches else ","
        rows = [] if self.frame is None else self.frame.rows(named=True)
        self.records: Sequence[str] = [str(row) for row in rows]

    def compute_rows(self, indexes: Sequence[int], scenario: Scenario) -> list[str]:
        if self.frame is None:
            return []
        job = self.job

        def arrange(frame: pl.DataFrame) -> pl.DataFrame:
            return frame[scenario.arrange(range(frame.height))]

        def combine(frame: pl.DataFrame) -> pl.DataFrame:
            return run_phase(job, "combine", arrange(frame)) if job.combines else frame

        can_fuse = job.overrides("map_and_combine") or job.overrides("map_into")
        is_fused = scenario.combines and job.in_mapper_combining and can_fuse
        outputs = [
            run_phase(job, "map_and_combine" if is_fused else "map", self.frame[list(split)])
            for split in scenario.split(indexes)
        ]
        if scenario.combines and not is_fused:
            outputs = list(map(combine, outputs))
        if job.in_mapper_combining and job.combines:
            outputs = [run_phase(job, "map_final", output) for output in outputs]
        mapped = pl.concat(outputs)
        if scenario.combines == 2:
            mapped = combine(mapped)
        if job.reduces:
            partitions = partition_by_key(mapped, job.key, scenario.reducers)
            results = [run_phase(job, "reduce", arrange(p)) for _, p in partitions if p.height]
        else:  # Partly combined rows are valid output, so they are compared fully combined.
            results = [combine(mapped)]
        return "".join(map(self._format_rows, results)).split("\n")[:-1]

    def _format_rows(self, rows: pl.DataFrame) -> str:
        if isinstance(self.job.writes, Parquet):
            return rows.with_columns(pl.selectors.binary().bin.encode("hex")).write_ndjson()
        chunks = self.job.writes.encode(rows, self.separator)
        return b"".join(chunk.data for chunk in chunks).decode()
