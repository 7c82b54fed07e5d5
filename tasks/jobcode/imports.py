"""The import graph of a job: module names resolved to files, without importing them."""

import importlib.util
import os
import re
import sys
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
lazy from importlib import metadata

from tasks.jobcode import observer
from tasks.jobcode.observer import Accesses
from tasks.jobcode.syntax import Syntax, parse_file, parse_file_with_cache
from tasks.jobcode.versions import AccessKind

# Packages that run a job, and are not tracked as its libraries.
FRAMEWORK_PACKAGES = sys.stdlib_module_names | {"__main__", "luigi", "pipelines", "tasks"}


@dataclass
class ImportGraph:
    """All user modules that a job reaches, statically or by an observed import."""

    modules: dict[str, Path] = field(default_factory=dict)  # By name, or by path if it has none.
    packages: set[str] = field(default_factory=set)  # Top-level names, of libraries too.
    accesses: Accesses = field(default_factory=dict)  # Of the code in `modules`.


def find_module_file(root: Path | str, module: str) -> Path | None:
    """Return the source file of `module` under the directory `root`, if there is one."""
    base = os.path.join(root, *module.split("."))
    paths = (f"{base}/__init__.py", f"{base}.py")
    return next((Path(path) for path in paths if os.path.isfile(path)), None)


def find_import_root(package: str) -> str | None:
    """Return the directory from which the top-level `package` is, or would be, imported."""
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(package):
            location = next(iter(spec.submodule_search_locations or ()), spec.origin)
            return location and os.path.dirname(location)
    return None


def find_libraries(package: str, root: str) -> dict[str, str]:
    """Return the name and version of each distribution that has installed `package` in `root`."""
    return _find_libraries(package, root, _get_mtime(root))


def get_library_version(name: str) -> str | None:
    """Return the version of the distribution `name`, or None if it is not installed."""
    return _get_library_version(name, tuple((entry, _get_mtime(entry)) for entry in sys.path))


def parse_module(path: Path) -> Syntax:
    """Parse a module's file. Installed files are read once, since they are imported only once."""
    if path.is_relative_to(NIGHTMILL_PACKAGE):
        return parse_file_with_cache(path)
    return _parse_installed(path) if observer.is_installed_path(str(path)) else parse_file(path)


NIGHTMILL_PACKAGE = Path(__file__).parents[1]
_parse_installed = cache(parse_file)


def walk_imports(names: Iterable[str], find_file: Callable[[str], Path | None]) -> dict[str, Path]:
    """Return the modules that `find_file` finds among `names` and all that those import."""
    modules: dict[str, Path] = {}
    pending = list(names)
    seen = set(pending)
    while pending:
        if path := find_file(module := pending.pop()):
            modules[module] = path
            package = module if path.name == "__init__.py" else module.rpartition(".")[0]
            imported = _resolve_names((package, *parse_module(path).imports), package)
            pending += imported - seen
            seen |= imported
    return modules


def build_import_graph(
    job: Hashable, own_modules: dict[str, Path], names: Iterable[str], accesses: Accesses
) -> ImportGraph:
    """Follow imports from the modules `names`, and from those that `accesses` has recorded.

    `own_modules` are the job's own files, which count as user code even if they are installed.
    """
    graph = ImportGraph(accesses=dict(accesses))
    scripts: dict[str, Path] = {}

    @cache
    def find_user_root(package: str) -> str | None:
        graph.packages.add(package)
        root = find_import_root(package)
        if not root or observer.is_installed_path(f"{root}/") or find_libraries(package, root):
            return None
        return root

    def find_file(module: str) -> Path | None:
        package = module.partition(".")[0]
        if package in FRAMEWORK_PACKAGES:
            return None
        if path := own_modules.get(module) or scripts.get(module):
            return path
        root = find_user_root(package)
        return find_module_file(root, module) if root else None

    seeds = set(names)
    while True:
        paths = {str(path) for path in graph.modules.values()}
        graph.accesses = observer.get_earlier_accesses(paths, job) | graph.accesses
        seeds |= _resolve_names(tuple(n for k, n in graph.accesses if k is AccessKind.MODULE), "")
        modules = walk_imports(seeds | scripts.keys(), find_file)
        if modules == graph.modules:
            executed = {name for kind, name in graph.accesses if kind is AccessKind.SCRIPT}
            if not (unnamed := set(filter(os.path.isfile, executed - paths))):
                return graph
            scripts |= {path: Path(path) for path in unnamed}
        graph.modules = modules


@lru_cache(1024)
def _find_libraries(package: str, root: str, _mtime: int) -> dict[str, str]:
    found = list(metadata.distributions(name=package, path=[root])) or [
        distribution
        for distribution in metadata.distributions(path=[root])
        if re.search(rf"(?m)^{re.escape(package)}[./]", distribution.read_text("RECORD") or "")
    ]
    # A project's own `.egg-info` directory does not make it a library.
    is_installed = observer.is_installed_path(f"{root}/")
    return {d.name: d.version for d in found if is_installed or d.read_text("METADATA")}


@lru_cache(1024)
def _get_library_version(name: str, _path_mtimes: Hashable) -> str | None:
    return next((distribution.version for distribution in metadata.distributions(name=name)), None)


def _get_mtime(directory: str) -> int:
    try:
        return os.stat(directory or ".").st_mtime_ns
    except OSError:
        return 0


@cache
def _resolve_names(names: tuple[str, ...], package: str) -> frozenset[str]:
    """Return the absolute form of each name, and its parent packages."""
    resolved: set[str] = set()
    for name in filter(None, names):
        with suppress(ImportError):  # Importing the job reports an invalid relative import.
            parts = importlib.util.resolve_name(name, package).split(".")
            resolved.update(".".join(parts[: end + 1]) for end in range(len(parts)))
    return frozenset(resolved)
