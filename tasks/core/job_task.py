"""`JobTask`, the base class of tasks that run one mrjob job on an engine."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tasks import engines
from tasks.core.task import NightmillTask
from tasks.engines.interface import CacheEntry, JobRequest, JobResult
from tasks.engines.registry import ENGINES
from tasks.errors import NightmillError
from tasks.filesystems.locks import scratch_directory
from tasks.formats.files import FileRange
from tasks.jobcode.loader import JobCode
from tasks.runtime import parameters
from tasks.runtime.context import get_run_context
from tasks.runtime.progress import Progress
lazy from tasks.formats.log_formats import validate_log_options

MAX_TASKS = 10_000


class EngineOptions(NightmillTask):
    """The options that say how jobs run and read their input. A task passes them to its steps."""

    engine: str = parameters.OrderedChoice(
        list(ENGINES), default="embedded", significant=False, description="Where jobs run"
    )
    mappers: int | None = parameters.Count(
        MAX_TASKS, default=None, significant=False, description="How many map tasks to run."
    )
    reducers: int | None = parameters.Count(
        MAX_TASKS, default=None, significant=False, description="How many reduce tasks to run."
    )
    scratch: str | None = parameters.Location(
        default=None, significant=False, description="The directory in which jobs spill."
    )
    encoding: str = parameters.Encoding(default="utf-8", description="The source's encoding.")
    max_rejected: float = parameters.BoundedNumber(
        float, 0, 1, default=0.01, description="The fraction of a file's lines that may be invalid."
    )
    log_format: str | None = parameters.OptionalText(
        description="A preset, or an nginx or Apache format string. Default: detected."
    )
    client_field: str | None = parameters.OptionalText(
        description="The log variable that holds the client. Default: the connection's address."
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if isinstance(self.log_format or self.client_field, str):
            validate_log_options(self.log_format, self.client_field)


class JobTask(EngineOptions):
    """Base task that runs a job. A subclass sets `job`, and calls `run_job` from `execute`."""

    # An MRJob class. Given as "module:Class", it is imported only when it has to run.
    job: type | str | JobCode

    def job_args(self) -> Sequence[str]:
        """Return the job's command-line arguments."""
        return ()

    def get_job_code(self) -> JobCode:
        if not hasattr(type(self), "job"):
            raise NightmillError(f"{self.task_family} needs the class attribute `job`.")
        key = "job", str(self.job), isinstance(self.job, str) or id(self.job)
        return get_run_context().get_or_compute(key, lambda: JobCode.of(self.job))

    @contextmanager
    def scratch_directory(self, default: str | None = None) -> Iterator[Path]:
        """Yield a temporary directory in `--scratch`, or else in `default` or the system's."""
        parent = Path(self.scratch or default or tempfile.gettempdir())
        parent.mkdir(parents=True, exist_ok=True)
        with scratch_directory(parent) as directory:
            yield directory

    def run_job(
        self,
        inputs: Sequence[FileRange],
        output: str,
        scratch: Path,
        cache: Sequence[CacheEntry] = (),
        encoding: str | None = None,
    ) -> JobResult:
        """Run the job on `inputs`. It writes its part files into the empty directory `output`."""
        (scratch / "engine").mkdir()
        with Progress(self, self.title) as listener:
            request = JobRequest(
                job=self.get_job_code(),
                args=[str(argument) for argument in self.job_args()],
                inputs=[self._add_log_options(file_range) for file_range in inputs],
                output=output,
                scratch=scratch / "engine",
                cache=cache,
                mappers=self.mappers,
                reducers=self.reducers,
                encoding=encoding or self.encoding,
                listener=listener,
            )
            return engines.run(self.engine, request)

    def _add_log_options(self, file_range: FileRange) -> FileRange:
        return replace(
            file_range,
            log_format=file_range.log_format or self.log_format,
            client_field=file_range.client_field or self.client_field,
        )
