"""`MapReduceTask`, which wraps one mrjob job, and `FreshnessMixin` for ordinary Luigi tasks."""

import hashlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import override

import luigi

from tasks.cache import CacheFile
from tasks.core.expiry import has_expired_input, is_dated_step
from tasks.core.incremental.hashing import PrefixHasher
from tasks.core.incremental.sources import add_digests
from tasks.core.inputs import (
    SourcePattern,
    TaskInput,
    describe_sources,
    get_target_inputs,
    is_marker,
    list_input_files,
)
from tasks.core.job_task import JobTask
from tasks.core.mixin import FreshnessMixin
from tasks.core.output_task import OutputTask
from tasks.engines.dependencies import find_dependency_change
from tasks.engines.interface import JobResult
from tasks.errors import NightmillError
from tasks.filesystems import open_bytes
from tasks.filesystems.urls import is_url, redact_secrets
from tasks.jobcode.failures import wrap_job_errors
from tasks.jobcode.loader import compute_code_digest
from tasks.runtime import parameters
from tasks.runtime.context import get_run_context
from tasks.targets.manifest import BuildSpec, Manifest
from tasks.targets.rejects import Rejects
from tasks.targets.sources import SourceFile
lazy from tasks.core.incremental.cutoff import has_same_rows, is_row_order_significant
lazy from tasks.core.incremental.job import IncrementalJob, JobTraits

__all__ = ["FreshnessMixin", "MapReduceTask"]

_active_hasher: ContextVar[PrefixHasher] = ContextVar("hasher")  # Set while a task builds.


class MapReduceTask(JobTask, OutputTask):
    """Runs `job` on the outputs of `requires()`, or on `source` if they hold no data.

    A subclass sets `job`, and may override `requires`, `wait_for`, `job_args` and `cache`.

    ```
    class Daily(MapReduceTask):
        job = "jobs:Daily"
        date = luigi.DateParameter()
        source = "events/{date}"
        dest = "out/daily/{date}"
    ```
    """

    source: str | None = parameters.Source(
        default=None, description="The input: a file, a directory, a glob or a URL."
    )
    is_incremental = True  # Whether a rerun reuses the map output of unchanged input.

    @property
    def source_option(self) -> str:
        """The option by which messages name the source."""
        return "--source"

    def cache(self) -> Sequence[CacheFile]:
        """Return the files and archives that the job opens by name."""
        return ()

    def get_data_inputs(self) -> list[TaskInput]:
        """Return the inputs whose records the job maps."""
        outputs = get_target_inputs(self.list_required_tasks())
        if data := [output for output in outputs if not is_marker(output)]:
            return data
        if not self.source:
            raise NightmillError(
                f"{self.task_family} needs --source."
                + " No task in its requires() has an output with data." * bool(self.requires())
            )
        return [SourcePattern(self.source, self.source_option)]

    def get_job_inputs(self) -> tuple[list[SourceFile], str]:
        """Return the files of the data inputs, and their encoding."""
        inputs = self.get_data_inputs()
        has_sources = any(isinstance(item, SourcePattern) for item in inputs)
        files = [file for item in inputs for file in list_input_files(item)]
        return files, self.encoding if has_sources else "utf-8"

    @override
    def get_inputs(self) -> list[TaskInput]:
        return [*self.get_data_inputs(), *(entry.get_input() for entry in self.cache())]

    @override
    def get_requirements(self) -> list[luigi.Task]:
        cached = [entry.task for entry in self.cache() if entry.task]
        return [*super().get_requirements(), *cached]

    @override
    def get_build_spec(self) -> BuildSpec:
        build_spec = super().get_build_spec()
        digest, job_files = self._inspect_job_once()
        sources = build_spec.sources | describe_sources(job_files)
        return replace(
            build_spec, arguments=self._get_job_arguments(), code=digest, sources=sources
        )

    @override
    def get_stale_reason(self) -> str | None:
        if reason := super().get_stale_reason():
            return reason
        manifest = self.output().read_manifest()
        if manifest is None:
            return None
        if manifest.dependencies.get("paths") and manifest.settings["dest"] != self.dest:
            return "the output has moved, so its job may now read other files"
        return find_dependency_change(manifest.dependencies)

    @override
    def is_retained(self) -> bool:
        """Return whether the task is dated, and its output has outlived its raw input."""
        is_dated = self.get_date() or is_dated_step(self.dest)
        return bool(is_dated) and has_expired_input(self, self.get_data_inputs)

    @override
    def get_plan_note(self) -> str | None:
        with PrefixHasher() as hasher:
            has_segments = self.output().file_system.exists(self.output().segment_directory)
            job = self._plan_incremental_job(hasher) if has_segments else None
        return f"reuses {job.reused_bytes:,} bytes of input" if job and job.reused_bytes else None

    @override
    def get_summary_notes(self) -> Iterator[str]:
        yield from super().get_summary_notes()
        record = self.get_run_record()
        is_current = record and record.run_id == get_run_context().id
        if record and is_current and (size := record.counters.get("reused_input_bytes")):
            yield f"{self.title} reused the map output of {size:,} bytes of input."

    @override
    def build_manifest(self, staging: str) -> Manifest:
        """Also store the digests of the sources, and keep the build ID if the rows are the same."""
        output = self.output()
        previous = output.read_manifest()
        with PrefixHasher() as hasher, _active_hasher.set(hasher):
            manifest = super().build_manifest(staging)
            files = [*self.get_tracked_files(), *self._inspect_job_once()[1]]
            sources = add_digests(manifest.build_spec.sources, files, previous, hasher)
        manifest = replace(manifest, build_spec=replace(manifest.build_spec, sources=sources))
        is_ordered = partial(
            is_row_order_significant, self.get_job_code(), self._get_job_arguments()
        )
        if previous and has_same_rows(output, manifest.schema, is_ordered):
            changed = previous.timings.get("changed", previous.timings["started"])
            timings = manifest.timings | {"changed": changed}
            return replace(manifest, build_id=previous.build_id, timings=timings)
        return manifest

    @override
    def build(self, staging: str) -> JobResult:
        output, hasher = self.output(), _active_hasher.get()
        files, encoding = self.get_job_inputs()
        job = self._plan_incremental_job(hasher)
        inputs = job.list_inputs() if job else [file.to_range(encoding) for file in files]
        with self.scratch_directory(None if is_url(staging) else output.workspace) as scratch:
            cache = [
                entry.fetch(list_input_files(entry.get_input()), Path(scratch, "cache", str(index)))
                for index, entry in enumerate(self.cache())
            ]
            result = self.run_job(inputs, staging, scratch, cache, encoding)
        result = job.merge_result(result) if job else result
        rejects = Rejects(result.line_stats, encoding)
        rejects.check(self.max_rejected)
        hasher.discard_modified_files()
        if job:
            job.commit(result, self.get_permissions())
        else:
            output.file_system.remove(output.segment_directory)
        if not output.file_system.list_file_sizes(staging):
            open_bytes(f"{staging}/part-00000", "wb").close()
        rejects.write(staging)
        return replace(result, counters={"reused_input_bytes": 0} | result.counters)

    def _inspect_job_once(self) -> tuple[str, list[SourceFile]]:
        arguments = self._get_job_arguments()
        key = self.get_job_code(), *arguments
        return get_run_context().get_or_compute(key, lambda: self._inspect_job(arguments))

    def _inspect_job(self, arguments: Sequence[str]) -> tuple[str, list[SourceFile]]:
        """Return a digest of the job's code, and the other files that the job ships."""
        code = self.get_job_code()
        if code.is_built_in:  # These ship none, and are slow to import.
            return code.compute_digest(), []
        paths = code.list_job_files(arguments)
        digests = [
            code.compute_digest(),
            *(compute_code_digest(p) for p in paths if p.suffix == ".py"),
        ]
        files = [
            file
            for path in paths
            if path.suffix != ".py"
            for file in self.list_source_files(str(path), "The job's file")
        ]
        return hashlib.sha256("".join(digests).encode()).hexdigest(), files

    def _get_job_arguments(self) -> list[str]:
        return [str(argument) for argument in self.job_args()]

    def _plan_incremental_job(self, hasher: PrefixHasher) -> IncrementalJob | None:
        files, encoding = self.get_job_inputs()
        if not (self.is_incremental and IncrementalJob.is_applicable(files)):
            return None
        job = self.get_job_code().create(self._get_job_arguments())
        with wrap_job_errors(f"Setting up {type(job).__name__}"):
            traits = JobTraits.from_job(job, self.engine, self.mappers)
        if traits is None:
            return None
        spec = self.get_build_spec()
        side_files = [
            file for entry in self.cache() for file in list_input_files(entry.get_input())
        ]
        data_paths = {redact_secrets(file.path) for file in files}
        sources = {path: state for path, state in spec.sources.items() if path not in data_paths}
        names = [entry.get_name() for entry in self.cache()]
        identity = (
            self.dest,
            spec.parameters,
            spec.code,
            spec.arguments,
            names,
            sources | describe_sources(side_files),
        )
        return IncrementalJob(self.output(), files, encoding, traits, identity, hasher)
