"""`FreshnessMixin`: an ordinary Luigi task that runs again when its inputs change."""

import hashlib
import inspect
import json
import os
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, override

import luigi
from luigi.local_target import LocalFileSystem
from luigi.parameter import ParameterException, ParameterVisibility
from luigi.task import DynamicRequirements, flatten
from luigi.task_register import TaskClassException, load_task

from tasks.core.freshness import (
    TrackedTask,
    check_freshness,
    describe_changes,
    get_title,
    is_fresh,
    unwrap_tasks,
)
from tasks.core.inputs import describe_sources, get_target_inputs, list_input_files
from tasks.errors import NightmillError
from tasks.filesystems import get_file_system
from tasks.filesystems.permissions import OWNER_ONLY, PUBLIC
from tasks.filesystems.urls import is_url, redact_secrets
from tasks.runtime.context import get_run_context, use_run_context
from tasks.runtime.run_record import RunRecord
from tasks.targets.manifest import BuildSpec
from tasks.targets.sources import EmptySourceError

FORMAT = 1
RECORD_DIRECTORY = ".nightmill-tasks"


class FreshnessMixin(TrackedTask):
    """Makes an ordinary Luigi task stale when what it was built from changes.

    List it before the task's other base classes. `run` must overwrite an existing output. After
    each run, a record of the inputs is stored in `.nightmill-tasks/` beside the output.
    """

    run: Any
    output: Callable[[], Any]
    to_str_params: Callable[..., dict[str, str]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if issubclass(cls, luigi.Task):
            if cls.__mro__.index(luigi.Task) < cls.__mro__.index(FreshnessMixin):
                raise NightmillError(f"{cls.__name__} must list FreshnessMixin as its first base.")
            if cls.run:
                cls.run = _track_run(cls.run)

    @override
    def get_stale_reason(self) -> str | None:
        stored = self._read_record()
        if stored is None or not self._has_output():
            return "not built yet"
        try:
            dynamic = [load_task(*arguments) for arguments in stored["dynamic_requirements"]]
        except ImportError, ParameterException, TaskClassException:
            return "the tasks that it yields have changed"
        if stale := next((task for task in dynamic if not is_fresh(task)), None):
            return f"{get_title(stale)} must run first"
        current = self._get_build_spec([*self.get_requirements(), *dynamic])
        stored_spec = BuildSpec(
            self.task_family,
            stored["parameters"],
            sources=stored["sources"],
            upstream=stored["upstream"],
        )
        return describe_changes(current, stored_spec)

    @override
    def is_retained(self) -> bool:
        """Return whether the task is dated, and has outlived the external data that it read."""
        externals = (task for task in self.get_requirements() if task.run is None)
        expired = self.get_date() and next((task for task in externals if not is_fresh(task)), None)
        stored = self._read_record() if expired else None
        if not (expired and stored and stored["parameters"] == self._get_build_spec([]).parameters):
            return False
        paths = [item.path for item in get_target_inputs([expired])]
        was_read = any(source.startswith(path) for source in stored["sources"] for path in paths)
        if was_read and self._has_output():
            get_run_context().expired_inputs[f"{self.title} {self.get_date()}"] = paths[0]
            return True
        return False

    @override
    def get_run_record(self) -> RunRecord | None:
        stored = self._read_record()
        return RunRecord.from_json(stored) if stored else None

    @override
    def get_build_id(self) -> str | None:
        return (self._read_record() or {}).get("build")

    def _has_output(self) -> bool:
        """Return the result of the base class's `complete()`, or True if that checks nothing."""
        base_complete = super(TrackedTask, self).complete  # type: ignore[misc]
        has_check = flatten(self.output()) or base_complete.__func__ is not luigi.Task.complete
        return not has_check or bool(base_complete())

    def _get_build_spec(self, requirements: Iterable[luigi.Task]) -> BuildSpec:
        upstream, files = {}, []
        for task in unwrap_tasks(requirements):
            if isinstance(task, TrackedTask):
                name = f"{task.task_id}/{task.title}"  # Messages show the last component.
                upstream[name] = task.get_build_id() or ""
                continue
            for task_input in get_target_inputs([task]):
                try:
                    files += list_input_files(task_input)
                except EmptySourceError:
                    continue  # A directory may be complete and empty.
        values = self.to_str_params(only_significant=True)
        return BuildSpec(
            self.task_family,
            {name: redact_secrets(value) for name, value in values.items()},
            sources=describe_sources(files),
            upstream=upstream,
        )

    def _get_record_path(self) -> Path:
        """Return a path beside the first local output of the task, or else of its requirements."""
        if outputs := _list_local_outputs([self]):
            return outputs[0].parent / RECORD_DIRECTORY / f"{outputs[0].name}.json"
        anchors = _list_local_outputs(unwrap_tasks(self.get_requirements()))
        directory = anchors[0].parent if anchors else Path.home()
        digest = hashlib.sha256(self.task_id.encode()).hexdigest()[:16]
        return directory / RECORD_DIRECTORY / f"{self.task_family}-{digest}.json"

    def _read_record(self) -> dict[str, Any] | None:
        try:
            stored: dict[str, Any] = json.loads(self._get_record_path().read_bytes())
        except FileNotFoundError, NotADirectoryError, ValueError:
            return None
        if stored["format"] > FORMAT:
            raise NightmillError(f"A newer Nightmill wrote {self._get_record_path()}. Upgrade.")
        return stored

    @contextmanager
    def _record_build(self, dynamic: list[luigi.Task]) -> Iterator[None]:
        """Store the record if the block succeeds. The block appends the tasks that it yields."""
        path, start_time = self._get_record_path(), time.monotonic()
        path.unlink(missing_ok=True)
        static_spec = self._get_build_spec(self.get_requirements())
        yield
        dynamic_spec = self._get_build_spec(dynamic)
        record = RunRecord(get_run_context().id, round(time.monotonic() - start_time, 3))
        stored = record.to_json() | {
            "format": FORMAT,
            "build": uuid.uuid4().hex,
            "parameters": static_spec.parameters,
            "sources": dynamic_spec.sources | static_spec.sources,
            "upstream": dynamic_spec.upstream | static_spec.upstream,
            "dynamic_requirements": [
                (task.task_module, task.task_family, task.to_str_params()) for task in dynamic
            ],
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        has_secrets = any(
            parameter.visibility != ParameterVisibility.PUBLIC
            for task in (self, *dynamic)
            for _, parameter in task.get_params()
        )
        permissions = OWNER_ONLY if has_secrets else PUBLIC
        with get_file_system(str(path)).write_atomically(str(path), permissions) as file:
            file.write(json.dumps(stored, indent=1).encode())
        get_run_context().discard_stale_results()


class _ReplacingFileSystem(LocalFileSystem):
    """Lets `LocalTarget.temporary_path()` replace the stale outputs in `paths`."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = set(paths)

    @override
    def rename_dont_move(self, path: str, dest: str) -> None:
        file_system = get_file_system(path)
        if Path(os.path.abspath(dest)) not in self._paths or not os.path.exists(dest):
            super().rename_dont_move(path, dest)
        elif os.path.isdir(dest) and file_system.exchange(path, dest):
            file_system.remove(path)
        else:
            os.replace(path, dest)


def _track_run(run: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wrap a task's `run` method, which may be a generator, so that it stores the record."""

    def iterate(task: Any) -> Generator[Any, Any]:
        dynamic: list[luigi.Task] = []
        with task._record_build(dynamic):
            with _replace_outputs(task):
                generator = run(task)
            outputs = None
            while isinstance(generator, Generator):
                try:
                    with _replace_outputs(task):
                        tasks = generator.send(outputs)
                except StopIteration:
                    break
                is_wrapped = isinstance(tasks, DynamicRequirements)
                dynamic += tasks.flat_requirements if is_wrapped else flatten(tasks)
                outputs = yield tasks

    @wraps(run)
    def tracked_run(task: Any) -> Any:
        if type(task).run is not tracked_run:  # A subclass calls it through `super()`.
            return run(task)
        if check_freshness(task) is None:  # Its requirements were rebuilt with the same rows.
            return None
        if inspect.isgeneratorfunction(inspect.unwrap(run)):
            return iterate(task)
        with use_run_context():
            return next(iterate(task), None)

    return tracked_run


@contextmanager
def _replace_outputs(task: luigi.Task) -> Iterator[None]:
    original = luigi.LocalTarget.fs
    luigi.LocalTarget.fs = _ReplacingFileSystem(_list_local_outputs([task]))
    try:
        yield
    finally:
        luigi.LocalTarget.fs = original


def _list_local_outputs(tasks: Iterable[luigi.Task]) -> list[Path]:
    return [Path(item.path) for item in get_target_inputs(tasks) if not is_url(item.path)]
