"""Locating and importing a job class, and computing the digest of its code.

`list_modules` and `compute_digest` import nothing, so checking a finished output does not import
Polars.
"""

import hashlib
import importlib
import importlib.util
import inspect
import os
import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce
from pathlib import Path
from typing import Any, Self

lazy from mrjob.job import MRJob

from tasks.errors import NightmillError
from tasks.jobcode import observer
from tasks.jobcode.failures import wrap_job_errors
from tasks.jobcode.imports import (
    FRAMEWORK_PACKAGES,
    ImportGraph,
    build_import_graph,
    find_module_file,
    parse_module,
    walk_imports,
)
from tasks.jobcode.observer import NIGHTMILL_ROOT, Accesses
from tasks.jobcode.syntax import compute_source_digest
from tasks.jobcode.versions import get_version
lazy from tasks.jobcode.in_memory import JobDefinition, pickle_job
lazy from tasks.jobcode.job_files import list_job_files

# Of Nightmill's own modules, only these determine a job's rows.
JOB_PACKAGES = ("tasks.jobs.", "tasks.formats.")
# A job's file cannot shadow one of these modules.
RESERVED_NAMES = FRAMEWORK_PACKAGES | {"mrjob", "polars"}
NATIVE_PACKAGE = "tasks.formats.native"


@dataclass(frozen=True)
class JobCode:
    """The class `name` of `module`, which is imported from the directory `root`."""

    root: Path
    module: str
    name: str

    @staticmethod
    def of(job: type | str | JobCode) -> JobCode:
        """Locate `job`: a class, or `FILE.py` or a module name with an optional `:Class`.

        The module is imported only if `job` is a string without a class name.
        """
        if isinstance(job, type):
            return _locate_class(job)
        if not isinstance(job, str):
            return job
        has_class = ":" in job and not job.endswith(".py")
        location, name = job.rsplit(":", 1) if has_class else (job, "")
        if location != "__main__":
            is_file = location.endswith(".py") or "/" in location
            code = JobCode(*(_locate_file(location) if is_file else _locate_module(location)), name)
            if not _is_main_script(find_module_file(code.root, code.module)):
                return code if name else replace(code, name=_find_only_job(code._import_module()))
        main = sys.modules["__main__"]
        return _locate_class(_get_job_class(main, name or _find_only_job(main)))

    @property
    def is_built_in(self) -> bool:
        return self.module.startswith(JOB_PACKAGES)

    def load(self) -> Any:
        """Return the job class. It is imported again if its files have changed."""
        return _get_job_class(self._import_module(), self.name)

    def create(self, args: Sequence[str]) -> Any:
        """Return an instance of the job that has parsed the command-line arguments `args`."""
        job = self.load()
        with observer.observe(self), wrap_job_errors(f"Setting up {self.name}"):
            try:
                return job(list(args))
            except ValueError as error:
                if not _is_argument_error(error):
                    raise
                raise NightmillError(f"Bad arguments for {self.name}: {error}") from None

    def list_job_files(self, args: Sequence[str]) -> list[Path]:
        """Return the local files that the job uploads when given `args`. Imports the job."""
        job = self.create(args)
        with observer.observe(self), wrap_job_errors(f"Setting up {self.name}"):
            return list_job_files(job)

    def list_modules(self) -> dict[str, Path]:
        """Return the job's module, and the modules under `root` that it imports transitively."""
        if self.is_built_in:
            return _list_built_in_modules(self.module)
        return walk_imports(self._list_root_imports(), self._find_own_file)

    def compute_digest(self) -> str:
        """Return a digest of `list_modules` that ignores comments, docstrings and layout."""
        modules = self.list_modules()
        trees = {module: parse_module(path).tree for module, path in modules.items()}
        if NATIVE_PACKAGE in modules:
            trees[NATIVE_PACKAGE] = _hash_native_sources(modules[NATIVE_PACKAGE].parent)
        return _hash_trees(self.name, tuple(sorted(trees.items())))

    def build_import_graph(self, accesses: Accesses | None = None) -> ImportGraph:
        """Return all user modules of the job, wherever they are, given its observed `accesses`."""
        return build_import_graph(
            self, self.list_modules(), self._list_root_imports(), accesses or {}
        )

    def _list_root_imports(self) -> set[str]:
        return {self.module}

    def _find_own_file(self, module: str) -> Path | None:
        package = module.partition(".")[0]
        if package == "tasks":
            return _find_built_in_file(module)
        if observer.is_installed_path(f"{self.root}/"):
            # Other installed packages are libraries, as is mrjob itself to its example jobs.
            own_package = self.module.partition(".")[0]
            if not f"{module}.".startswith(
                "mrjob.examples." if own_package == "mrjob" else f"{own_package}."
            ):
                return None
        return find_module_file(self.root, module)

    def _import_module(self) -> Any:
        with wrap_job_errors(f"Importing {self.module}"):
            if not self.is_built_in:
                if not observer.is_installed_path(f"{self.root}/"):
                    root = str(self.root)
                    sys.path[:] = [root, *(entry for entry in sys.path if entry != root)]
                _refresh_modules(self.build_import_graph())
            return importlib.import_module(self.module)


@dataclass(frozen=True)
class InMemoryJobCode(JobCode):
    """A job class that cannot be imported. See `tasks.jobcode.in_memory`."""

    job_class: type = field(repr=False)

    @cached_property
    def pickled_class(self) -> bytes:
        """The class by value. Raises a `NightmillError` if it cannot be pickled."""
        return pickle_job(self.job_class)

    def load(self) -> Any:
        return self._runnable_class

    def compute_digest(self) -> str:
        return _hash_trees(self._definition.digest, (("modules", super().compute_digest()),))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._unpickle, (self.root, self.module, self.name, self.pickled_class)

    @classmethod
    def _unpickle(cls, root: Path, module: str, name: str, pickled_class: bytes) -> Self:
        return cls(root, module, name, pickle.loads(pickled_class))

    @cached_property
    def _definition(self) -> JobDefinition:
        return JobDefinition(self.job_class)

    @cached_property
    def _runnable_class(self) -> Any:
        """mrjob resolves `FILES` beside the job's script, which IPython does not have."""
        job: Any = self.job_class
        if job.mr_job_script.__func__ is not MRJob.mr_job_script.__func__:
            return self.job_class
        script = str(self.root / f"{self.module}.py")
        return subclass_job(job, attributes={"mr_job_script": staticmethod(lambda: script)})

    def _list_root_imports(self) -> set[str]:
        return self._definition.modules - {"__main__", "builtins"}


def subclass_job(job: Any, *mixins: type, attributes: dict[str, Any] | None = None) -> Any:
    """Return a subclass of `job` with the same name, and with `mixins` and `attributes` added."""
    names = {"__module__": job.__module__, "__qualname__": job.__qualname__}
    return type(job)(job.__name__, (*mixins, job), names | (attributes or {}))


def overrides_any(job: Any, *methods: str) -> bool:
    """Whether the class of the instance `job` overrides any of `MRJob`'s `methods`."""
    return any(getattr(type(job), name) is not getattr(MRJob, name) for name in methods)


def is_frame_job(job: type) -> bool:
    # Compared by name, so that plain jobs do not import Polars.
    return any(base.__module__ == "tasks.jobs.frame.job" for base in job.__mro__)


def compute_code_digest(path: Path) -> str:
    """Return a digest of the Python file `path` that ignores comments, docstrings and layout."""
    return compute_source_digest(path.read_bytes())


@cache
def _hash_trees(name: str, trees: tuple[tuple[str, str], ...]) -> str:
    return hashlib.sha256(repr((name, list(trees))).encode()).hexdigest()


@cache
def _hash_native_sources(directory: Path) -> str:
    """Hash every source of the compiled modules, most of which no Python import reaches."""
    sources = sorted(path for path in directory.iterdir() if path.suffix in (".py", ".pxd", ".h"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources)).hexdigest()


@cache
def _find_built_in_file(module: str) -> Path | None:
    return find_module_file(NIGHTMILL_ROOT, module) if module.startswith(JOB_PACKAGES) else None


@cache
def _list_built_in_modules(module: str) -> dict[str, Path]:
    return walk_imports([module], _find_built_in_file)


def _locate_class(job: type) -> JobCode:
    file = getattr(sys.modules.get(job.__module__), "__file__", None)
    path = Path(file).resolve() if file else None
    if not path or job.__module__ in ("__main__", "__mp_main__") or "<" in job.__qualname__:
        return InMemoryJobCode(path.parent if path else Path.cwd(), "__main__", job.__name__, job)
    depth = job.__module__.count(".") + (path.name == "__init__.py")
    return JobCode(path.parents[depth], job.__module__, job.__qualname__)


def _locate_module(module: str) -> tuple[Path, str]:
    for root in (str(NIGHTMILL_ROOT), *sys.path, ""):
        if find_module_file(root, module):
            return Path(root).resolve(), module
    raise NightmillError(f"There is no module {module}. Put its directory on PYTHONPATH.")


def _locate_file(name: str) -> tuple[Path, str]:
    """Treat the file as a top-level script, unless it imports the package that contains it."""
    path = Path(name).expanduser().resolve()
    if not (path.is_file() and path.suffix == ".py"):
        raise NightmillError(f"There is no Python file {path}. Check the job's path.")
    root = path.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    parts = path.with_suffix("").relative_to(root).parts
    if not any(name.split(".")[0] in ("", parts[0]) for name in parse_module(path).imports):
        root, parts = path.parent, (path.stem,)
    if "." in path.stem or (len(parts) == 1 and path.stem in RESERVED_NAMES):
        raise NightmillError(
            f"Python cannot import {path} as {path.stem}, which has a dot or is another module's "
            "name. Rename the file."
        )
    return root, ".".join(parts)


def _refresh_modules(graph: ImportGraph) -> None:
    """Make `sys.modules` agree with the files of `graph`, and observe each module's top level.

    All are unloaded if one is another job's module of the same name, has changed, or has read
    data that has changed. A second import would register a module's Luigi tasks twice, so changed
    data alone does not cause one for such a module.
    """
    for path in graph.modules.values():
        observer.mark_user_file(str(path))
    loaded: dict[str, Any] = {
        name: module
        for name in graph.modules
        if getattr(module := sys.modules.get(name), "__file__", None)
    }
    is_code_outdated = any(
        not _is_same_code(Path(module.__file__), graph.modules[name])
        for name, module in loaded.items()
    )
    paths = {module.__file__ for module in loaded.values()}
    is_data_outdated = any(
        get_version(kind, name) != version
        for (kind, name), version in observer.get_earlier_accesses(paths, None).items()
    )
    if is_code_outdated or (is_data_outdated and not any(map(_has_tasks, loaded.values()))):
        for name, module in loaded.items():
            observer.forget_module(module.__file__)
            del sys.modules[name]
        importlib.invalidate_caches()
        return
    for module in loaded.values():
        is_observed = observer.was_import_observed(module.__file__)
        if module.__spec__ and not (is_observed or _has_tasks(module)):
            # It was imported before Nightmill. Executing a copy shows what its top level reads.
            module.__spec__.loader.exec_module(importlib.util.module_from_spec(module.__spec__))


def _is_same_code(loaded_path: Path, path: Path) -> bool:
    if loaded_path != path and loaded_path.resolve() != path.resolve():
        return False
    loaded_source = observer.get_loaded_source(loaded_path)
    return compute_source_digest(loaded_source) == compute_code_digest(path)


def _has_tasks(module: Any) -> bool:
    return any(type(value).__module__ == "luigi.task_register" for value in vars(module).values())


def _is_main_script(path: Path | None) -> bool:
    """Whether importing `path` would run the current script a second time."""
    main_file = getattr(sys.modules["__main__"], "__file__", None)
    return bool(path and main_file) and os.path.realpath(str(path)) == os.path.realpath(
        str(main_file)
    )


def _find_only_job(module: Any) -> str:
    """Return the name of the job whose `run()` the module calls, or else of its only job."""
    file = getattr(module, "__file__", None)
    names = dict.fromkeys(parse_module(Path(file)).run_classes if file else ())
    jobs = [name for name in names if _is_job_class(getattr(module, name, None))]
    location = file or module.__name__
    match jobs or _list_job_names(module):
        case [name]:
            return name
        case []:
            raise NightmillError(f"{location} defines no subclass of mrjob's MRJob.")
        case several:
            raise NightmillError(
                f"{location} defines several jobs: {', '.join(several)}. "
                f"Name one, as in {location}:{several[-1]}."
            )


def _get_job_class(module: Any, name: str) -> Any:
    job = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
    if not _is_job_class(job):
        location = getattr(module, "__file__", module.__name__)
        jobs = ", ".join(_list_job_names(module)) or "none"
        raise NightmillError(f"{location} has no job class {name}. It has: {jobs}.")
    return job


def _is_job_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, MRJob)


def _list_job_names(module: Any) -> list[str]:
    members = vars(module).items()
    return [n for n, job in members if _is_job_class(job) and job.__module__ == module.__name__]


def _is_argument_error(error: Exception) -> bool:
    """mrjob makes argparse raise a plain `ValueError`, from a function named `error`."""
    return inspect.getinnerframes(error.__traceback__, 0)[-1].function == "error"  # type: ignore[arg-type]
