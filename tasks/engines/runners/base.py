"""What Nightmill adds to every mrjob runner: the launcher, the cache, counters and errors."""

import json
import os
import warnings
from collections import Counter
from pathlib import Path
from typing import Any, override

from mrjob.fs.local import _from_file_uri
from mrjob.protocol import BytesProtocol, BytesValueProtocol
from mrjob.runner import MRJobRunner
from mrjob.util import expand_path

from tasks.engines.interface import CacheEntry, JobRequest, JobResult
from tasks.engines.runners.launcher import LAUNCHER, write_launcher
from tasks.engines.runners.task_wrapper import EncodedTaskError, wrap_job_class
from tasks.engines.splits import Decoding
from tasks.errors import NightmillError
from tasks.jobcode import failures, observer
from tasks.jobcode.loader import overrides_any
from tasks.jobcode.versions import AccessKind

REDUCER_SETTINGS = ("mapreduce.job.reduces", "mapred.reduce.tasks")
# A job that overrides one of these reads or writes its standard streams itself.
STREAM_METHODS = (
    *("execute", "run_mapper", "run_combiner", "run_reducer"),
    *("_read_input", "_wrap_protocols", "stdin", "stdout"),
)


class Runner(MRJobRunner):
    """Runs one request, with options from mrjob.conf, the job and its arguments.

    A subclass also inherits from one of mrjob's runners. It implements `list_input_paths`, adds to
    `standard_counters`, and may override `get_runner_kwargs` and `find_task_error`.
    """

    is_remote = False  # Whether tasks run on other machines, and import the code from the bundle.

    def __init__(self, request: JobRequest) -> None:
        self.request = request
        self.standard_counters: Counter[str] = Counter()  # Summed over the job's steps.
        self.job = request.job.create(request.args)
        options = self.job.options
        if options.args:
            raise NightmillError(
                f"{request.job.name} takes no argument {options.args[0]}. "
                "Name input files with --source."
            )
        options.runner = self.alias
        with failures.wrap_job_errors(f"Setting up {request.job.name}"):
            kwargs = self.job._runner_kwargs()
            if not kwargs["steps"]:
                raise NightmillError(
                    f"{request.job.name} has no steps. Give it a mapper or a reducer."
                )
            errors = "strict" if _reads_text(self.job, kwargs["steps"][0]) else Decoding.errors
        self.input_decoding = Decoding(request.encoding, errors)
        if "mrjob_cls" in kwargs:
            kwargs["mrjob_cls"] = wrap_job_class(type(self.job))
        paths = options.conf_paths and [os.path.abspath(expand_path(p)) for p in options.conf_paths]
        observer.add_accesses({(AccessKind.RUNNER, self.alias): json.dumps(paths)})
        kwargs = self.get_runner_kwargs(kwargs)
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                super().__init__(**kwargs)
            for entry in request.cache:
                self.add_cache_entry(entry)
        except (NotImplementedError, OSError, ValueError) as error:
            raise NightmillError(f"Cannot run {request.job.name}: {error}") from error

    def get_runner_kwargs(self, job_kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of mrjob's runner, given the job's own in `job_kwargs`."""
        return job_kwargs | {
            "mr_job_script": str(self.request.scratch / LAUNCHER),
            "input_paths": self.list_input_paths(),
            "output_dir": self.request.output,
            "local_tmp_dir": str(self.request.scratch),
            "check_input_paths": False,
            "bootstrap_mrjob": False,  # It is in the bundle.
        }

    def list_input_paths(self) -> list[str]:
        """Return the `input_paths` of mrjob's runner."""
        raise NotImplementedError

    def write_launcher(self) -> None:
        """Write the script that mrjob starts for each task."""
        write_launcher(self.request.job, self.request.scratch, is_remote=self.is_remote)

    def find_task_error(self, error: Exception) -> NightmillError | None:
        """Return the task's failure that made the runner raise `error`, if one was reported."""
        return failures.decode_error(str(error))

    def execute(self) -> JobResult:
        """Run the job, and return its counters."""
        self.write_launcher()
        try:
            self.run()
        except Exception as error:
            if isinstance(error, NightmillError) and not isinstance(error, EncodedTaskError):
                raise
            if task_error := self.find_task_error(error):
                raise task_error from None
            raise
        counters = self.standard_counters.copy()
        for step in self.counters():
            for group, amounts in step.items():
                counters.update({f"{group}.{name}": amount for name, amount in amounts.items()})
        return JobResult(dict(counters))

    def add_cache_entry(self, entry: CacheEntry) -> None:
        """Add `entry` to each task's working directory."""
        if entry.path.is_dir():
            kind, path = "archive", self._dir_archive_path(str(entry.path))
        else:
            kind, path = "archive" if entry.archive else "file", str(entry.path)
        self._working_dir_mgr.add(kind, path, entry.name)

    def list_cache_entries(self) -> list[CacheEntry]:
        """Return all entries of a task's working directory, including the job's own files."""
        directories = {archive: path for path, archive in self._dir_to_archive_path.items()}
        return [
            CacheEntry(Path(_from_file_uri(directories.get(path, path))), name, kind == "archive")
            for kind in ("file", "archive")
            for name, path in self._working_dir_mgr.name_to_path(kind).items()
        ]

    def get_decoding(self, step: int) -> Decoding:
        """Return how the input of `step` is decoded."""
        return Decoding() if step else self.input_decoding

    def get_reducer_count(self, step: int) -> int | None:
        """Return the job's setting for `step`, since its rows may depend on it, or `--reducers`."""
        jobconf = self._jobconf_for_step(step)
        count = next((int(jobconf[name]) for name in REDUCER_SETTINGS if name in jobconf), 0)
        return count if count > 0 else self.request.reducers

    @override
    def _setup_cmd_content(self, setup: Any) -> list[str]:
        """Serialize setup commands by locking the launcher, and not a file left behind in /tmp."""
        lines: list[str] = super()._setup_cmd_content(setup)
        return [
            f"exec 9<{LAUNCHER}"
            if line.startswith("exec 9>/tmp/")
            else line.replace("$__mrjob_PWD", '"$__mrjob_PWD"')
            for line in lines
        ]


def list_task_kinds(step: dict[str, Any]) -> list[str]:
    """Return which of a mapper, a combiner and a reducer the description `step` has."""
    return [kind for kind in ("mapper", "combiner", "reducer") if kind in step]


def _reads_text(job: Any, first_step: dict[str, Any]) -> bool:
    """Whether one of mrjob's text protocols decodes the input. Anything else gets the bytes."""
    if first_step.get("mapper") != {"type": "script"} or overrides_any(job, *STREAM_METHODS):
        return False
    protocol = job.input_protocol()
    is_standard = any(base.__module__ == "mrjob.protocol" for base in type(protocol).__mro__)
    return is_standard and not isinstance(protocol, BytesProtocol | BytesValueProtocol)
