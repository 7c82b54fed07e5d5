"""The `Engine` protocol, and the request and result that every engine shares."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from tasks.formats.files import FileRange, StoredSchema
from tasks.formats.line_stats import LineStats
from tasks.jobcode.loader import JobCode
from tasks.jobs.map_output import MapOutput

COUNTERS = (
    "map_input_records",
    "map_output_records",
    "map_output_bytes",
    "combine_input_records",
    "combine_output_records",
    "shuffle_records",
    "shuffle_bytes",
    "reduce_output_records",
)
CORES = os.process_cpu_count() or 1


@dataclass(frozen=True)
class CacheEntry:
    """A local file that the job opens as `name`, or an archive unpacked to the directory `name`."""

    path: Path
    name: str
    archive: bool = False


class ProgressListener:
    """Receives the progress of a running job. This base class ignores it."""

    def progress(self, fraction: float) -> None:
        """Receive the `fraction` of the job that is done, from 0 to 1."""

    def tracking_url(self, url: str) -> None:
        """Receive the `url` of the job's page on the cluster."""


@dataclass(frozen=True)
class JobRequest:
    """One job to run. Paths are absolute, or URLs."""

    job: JobCode
    args: Sequence[str]
    inputs: Sequence[FileRange]
    output: str  # An empty directory, in which the engine leaves only part files.
    scratch: Path  # An empty local directory, which the caller removes.
    cache: Sequence[CacheEntry] = ()
    mappers: int | None = None
    reducers: int | None = None
    encoding: str = "utf-8"
    listener: ProgressListener = field(default_factory=ProgressListener)


@dataclass(frozen=True)
class JobResult:
    """What a finished job measured. A counter that the engine cannot measure is absent."""

    counters: dict[str, int]
    line_stats: Sequence[LineStats] = ()  # The lines that a frame job read and rejected.
    schema: StoredSchema | None = None  # Of a frame job's rows.
    dependencies: dict[str, Any] = field(default_factory=dict)  # See `engines.dependencies`.
    map_outputs: Sequence[MapOutput] = ()  # Its files are in `JobRequest.output`.


class Engine(Protocol):
    """Runs jobs. `tasks.engines.registry` has an implementation for each value of `--engine`.

    Both methods leave part files in `request.output`. They raise a `JobError` if the job's code
    fails, and a `NightmillError` if the engine cannot run the job or read its input.
    """

    def run_job(self, request: JobRequest) -> JobResult:
        """Run the steps of any `MRJob`."""

    def run_frame_job(self, request: JobRequest) -> JobResult:
        """Run a `FrameJob`, whose tasks read the input and write the parts themselves."""
