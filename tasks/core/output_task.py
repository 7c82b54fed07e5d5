"""`OutputTask`, the base class of tasks that publish a directory."""

import os
import posixpath
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, override

import luigi

from tasks.core import steps
from tasks.core.freshness import compare_output, walk_dag
from tasks.core.inputs import (
    SourcePattern,
    TaskInput,
    describe_sources,
    get_target_inputs,
    list_input_files,
)
from tasks.core.task import NightmillTask
from tasks.core.templates import PathTemplate
from tasks.engines.interface import JobResult
from tasks.errors import NightmillError
from tasks.filesystems.permissions import Permissions
from tasks.runtime import parameters
from tasks.runtime.context import get_run_context
from tasks.runtime.run_record import RunRecord
from tasks.targets.directory import OutputDirectory
from tasks.targets.manifest import BuildSpec, Manifest
from tasks.targets.sources import SourceFile, check_not_replaced, get_source_permissions


class OutputTask(NightmillTask):
    """Base task that publishes the directory `dest` atomically.

    It is complete when the build spec in `_manifest.json` equals the current one. A subclass
    implements `build`, and overrides `get_inputs` if it reads more than its requirements' outputs.
    It may set `dest` or `source` to a template, such as `"out/{date}"`.
    """

    dest: str = parameters.Location(description="The output directory.")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("source", "dest"):
            if isinstance(template := getattr(cls, name, None), str | os.PathLike):
                setattr(cls, name, PathTemplate(os.fspath(template)))
            elif isinstance(template, list | tuple):
                raise NightmillError(
                    f"{cls.__name__}.{name} must be one path. A source may be a glob."
                )

    def build(self, staging: str) -> JobResult:
        """Write the output's files into the empty directory `staging`."""
        raise NotImplementedError

    def get_inputs(self) -> list[TaskInput]:
        """Return everything that `build` reads. A change in any of it makes the output stale."""
        return get_target_inputs(self.list_required_tasks())

    def step[T: luigi.Task](self, task: type[T], name: str, **overrides: Any) -> T:
        """Return a `task` with this task's parameters and `overrides`, as the step `name`.

        It publishes in `<dest>.steps/<name>`. If this task is itself a step, the directory is
        beside its own, and has a digest of the step's parameters after `name`.
        """
        step: T = self.clone(task, dest=f"{self.dest}{steps.STEPS_SUFFIX}/{name}", **overrides)
        if steps.is_step_directory(self.dest):
            dest = steps.get_nested_step_directory(step, name, self.dest)
            step = self.clone(task, dest=dest, **overrides)
        return step

    @override
    def output(self) -> OutputDirectory:
        return OutputDirectory(self.dest)

    @property
    @override
    def output_location(self) -> str:
        return self.dest

    @property
    @override
    def title(self) -> str:
        return " ".join(filter(None, (self.task_family, self.get_date())))

    def get_tracked_files(self) -> list[SourceFile]:
        """Return the files of all inputs other than Nightmill's outputs."""
        patterns = (item for item in self.get_inputs() if isinstance(item, SourcePattern))
        return [file for pattern in patterns for file in list_input_files(pattern)]

    def get_permissions(self) -> Permissions:
        """Return the output's permissions: only those who can read all inputs can read it."""
        return get_source_permissions(
            [file for item in self.get_inputs() for file in list_input_files(item)]
        )

    def get_build_spec(self) -> BuildSpec:
        """Return everything that determines the output's rows now."""
        types = dict(self.get_params())
        values = self.to_str_params(only_significant=True)
        manifests = {
            posixpath.relpath(item.path, self.dest): item.read_manifest()
            for item in self.get_inputs()
            if isinstance(item, OutputDirectory)
        }
        return BuildSpec(
            self.task_family,
            {
                name: value
                for name, value in values.items()
                if getattr(self, name) is not None
                and not isinstance(types[name], parameters.Location)
            },
            sources=describe_sources(self.get_tracked_files()),
            upstream={path: m.build_id if m else "" for path, m in manifests.items()},
        )

    @override
    def get_stale_reason(self) -> str | None:
        return compare_output(self.output(), self.get_build_spec)

    @override
    def get_run_record(self) -> RunRecord | None:
        manifest = self._try_read_manifest()
        if manifest is None:
            return None
        return RunRecord(manifest.run_id, manifest.timings["seconds"], manifest.counters)

    @override
    def get_build_id(self) -> str | None:
        manifest = self._try_read_manifest()
        return manifest.build_id if manifest else None

    @override
    def clean_up_workspace(self) -> None:
        """Also record sources that have new metadata, such as a mode, but the same content."""
        output, refreshed = self.output(), get_run_context().refreshed_sources
        output.clean_up_workspace()
        with suppress(NightmillError, OSError):  # The output may be read-only, or locked.
            if refreshed:  # Of this task, or of one that it depends on.
                for path in filter(
                    output.file_system.exists, (self.dest, output.segment_directory)
                ):
                    output.file_system.restrict(path, self.get_permissions())
            if output.path in refreshed:
                self._store_sources(*refreshed[output.path])

    @override
    def validate_destination(self) -> None:
        try:
            self.output().validate_ownership(self.task_family)
        except OSError as error:
            raise NightmillError(f"Cannot use --dest {self.dest}: {error}") from error

    @override
    def execute(self) -> None:
        if self.is_retained():  # It raises an error if rebuilding would lose rows.
            return
        output = self.output()
        with output.writing(self.get_permissions()):
            self.validate_destination()
            if self.get_stale_reason() is not None:  # Another run may have built it meanwhile.
                manifest = self.build_manifest(output.staging)
                output.publish(manifest)
                self.report_counters(manifest.counters)
        get_run_context().fresh.add(self.get_freshness_key())
        self._remove_orphaned_steps()

    def build_manifest(self, staging: str) -> Manifest:
        """Call `build`, check that the inputs stayed the same, and describe the result."""
        build_spec, started, start_time = self.get_build_spec(), datetime.now(UTC), time.monotonic()
        result = self.build(staging)
        check_not_replaced(self.get_tracked_files())
        if self.get_build_spec() != build_spec:
            raise NightmillError(f"Another run rebuilt an input of {self.dest}. Run again.")
        values = self.to_str_params() | {"dest": self.dest}
        previous = self.output().read_manifest()
        return Manifest(
            build_spec,
            build_id=uuid.uuid4().hex,
            run_id=get_run_context().id,
            files={},
            counters=result.counters,
            timings={
                "started": started.isoformat(timespec="seconds"),
                "seconds": round(time.monotonic() - start_time, 3),
                "changed": started.isoformat(),
            },
            settings={n: v for n, v in values.items() if v and n not in build_spec.parameters},
            schema=result.schema,
            dependencies=result.dependencies,
            first_build_id=previous.first_build_id if previous else "",
        )

    def _store_sources(self, build_id: str, sources: dict[str, Any]) -> None:
        """Replace the `sources` of the build `build_id`, so that they are not hashed again."""
        output = self.output()
        with output.writing():
            manifest = output.read_manifest()
            if manifest and manifest.build_id == build_id:
                build_spec = replace(manifest.build_spec, sources=sources)
                settings = manifest.settings | {"dest": self.dest}
                output.replace_manifest(replace(manifest, build_spec=build_spec, settings=settings))

    def _remove_orphaned_steps(self) -> None:
        """Remove the nested steps that earlier runs built with other parameters."""
        if existing := set(steps.list_nested_step_directories(self.dest)):
            used = {task.dest for task in walk_dag([self]) if isinstance(task, OutputTask)}
            steps.remove_step_directories(existing - used)

    def _try_read_manifest(self) -> Manifest | None:
        try:
            return self.output().read_manifest()
        except NightmillError, OSError:
            return None
