"""A job's dependencies beyond its own code and input: recording them, and detecting a change.

They are stored as JSON in `_manifest.json`. docs/freshness.md describes the keys.
"""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tasks.engines.interface import JobRequest, JobResult
from tasks.jobcode import observer
from tasks.jobcode.imports import (
    ImportGraph,
    find_import_root,
    find_libraries,
    find_module_file,
    get_library_version,
)
from tasks.jobcode.loader import compute_code_digest
from tasks.jobcode.observer import Accesses
from tasks.jobcode.syntax import compute_source_digest
from tasks.jobcode.versions import MISSING, AccessKind, compute_secret_digest, get_version
lazy from tasks.engines.configuration import get_tracked_settings, list_setting_files

PATH_KINDS = (AccessKind.FILE, AccessKind.DATABASE, AccessKind.DIRECTORY, AccessKind.GLOB)
VIRTUAL_FILE_SYSTEMS = ("/dev/", "/proc/", "/sys/")


def record_dependencies(run: Callable[[JobRequest], JobResult], request: JobRequest) -> JobResult:
    """Return `run(request)` with the dependencies that were observed meanwhile."""
    if request.job.is_built_in:  # These read only their input and their cache entries.
        return run(request)
    environment = dict(os.environ)
    with observer.observe(request.job) as accesses:
        result = run(request)
    graph = request.job.build_import_graph(accesses)
    # One salt per project lets a check of many outputs compute each slow digest only once.
    salt = hashlib.sha256(bytes(request.job.root)).hexdigest()[:16]
    dependencies = {
        "modules": _describe_modules(request, graph),
        "paths": _describe_paths(request, graph.accesses),
        "variables": {
            name: _digest_secret(environment.get(name), name, salt)
            for kind, name in sorted(graph.accesses)
            if kind is AccessKind.VARIABLE
        },
        "libraries": {
            name: version
            for package in sorted(graph.packages)
            if (root := find_import_root(package))
            for name, version in find_libraries(package, root).items()
        },
    }
    for (kind, name), conf_paths in accesses.items():
        if kind is AccessKind.RUNNER:
            dependencies["runner"] = _describe_runner(name, json.loads(conf_paths), salt)
    return replace(result, dependencies=dependencies | {"salt": salt})


def find_dependency_change(dependencies: Mapping[str, Any]) -> str | None:
    """Return why an output with the stored `dependencies` is stale, or None if none has changed."""
    return next(_list_changes(dependencies), None)


def _list_changes(stored: Mapping[str, Any]) -> Iterator[str]:
    for name, module in stored.get("modules", {}).items():
        path = _find_current_module_file(name) or Path(module["path"])
        if not path.is_file():
            yield f"the module {path} is gone"
        elif compute_code_digest(path) != module["digest"]:
            yield f"the module {path} changed"
    for kind, versions in stored.get("paths", {}).items():
        for name, version in versions.items():
            if (current := get_version(AccessKind(kind), name)) != version:
                change = {current: "changed", MISSING: "is gone"}[current]
                yield f"{name}, which the job reads, {'is new' if version == MISSING else change}"
    for name, digest in stored.get("variables", {}).items():
        if _digest_secret(os.environ.get(name), name, stored["salt"]) != digest:
            yield f"the environment variable {name} changed"
    for name, version in stored.get("libraries", {}).items():
        if (installed := get_library_version(name)) != version:
            yield f"the library {name} changed from {version} to {installed or 'not installed'}"
    if runner := stored.get("runner"):
        settings = _describe_runner(runner["name"], runner["conf_paths"], stored["salt"])[
            "settings"
        ]
        for name in sorted(settings.keys() | runner["settings"].keys()):
            if settings.get(name) != runner["settings"].get(name):
                yield f"{name} changed"


def _describe_modules(request: JobRequest, graph: ImportGraph) -> dict[str, Any]:
    own_modules = request.job.list_modules()
    return {
        name: {"path": str(path), "digest": _compute_loaded_digest(name, path)}
        for name, path in sorted(graph.modules.items())
        if name not in own_modules and not _is_in_workspace(str(path), request)
    }


def _compute_loaded_digest(name: str, path: Path) -> str:
    """Digest the code that ran, which differs from the file if that was edited meanwhile."""
    is_loaded = name in sys.modules
    source = observer.get_loaded_source(path) if is_loaded else path.read_bytes()
    return compute_source_digest(source)


def _find_current_module_file(name: str) -> Path | None:
    """`PYTHONPATH` may now lead to another file of this name."""
    root = None if os.path.isabs(name) else find_import_root(name.partition(".")[0])
    return find_module_file(root, name) if root else None


def _describe_paths(request: JobRequest, accesses: Accesses) -> dict[str, dict[str, str]]:
    input_paths = {file_range.path for file_range in request.inputs}
    paths: dict[str, dict[str, str]] = {}
    for (kind, path), version in sorted(accesses.items()):
        if (
            kind not in PATH_KINDS
            or (AccessKind.WRITTEN, path) in accesses
            or path in input_paths
            or path.startswith(VIRTUAL_FILE_SYSTEMS)
            or _is_in_workspace(path, request)
        ):
            continue
        current = get_version(kind, path)
        if current != MISSING or version == MISSING:  # Otherwise it was a temporary file.
            paths.setdefault(kind.value, {})[path] = (
                current if kind is AccessKind.DATABASE else version
            )
    return paths


def _is_in_workspace(path: str, request: JobRequest) -> bool:
    directories = (request.scratch, os.path.realpath(request.scratch), request.output)
    return f"{path}/".startswith(tuple(f"{directory}/" for directory in directories))


def _describe_runner(name: str, conf_paths: list[str] | None, salt: str) -> dict[str, Any]:
    settings: dict[str, str | None] = {}
    for label, option, value in get_tracked_settings(name, conf_paths):
        text = json.dumps(value, sort_keys=True, default=repr)
        settings[f"{option} in {label}"] = _digest_secret(text, option, salt)
        for path in list_setting_files(option, value):
            settings[f"{path}, of {option} in {label},"] = get_version(AccessKind.GLOB, path)
    return {"name": name, "conf_paths": conf_paths, "settings": settings}


def _digest_secret(value: str | None, name: str, salt: str) -> str | None:
    return None if value is None else compute_secret_digest(value, f"{salt}:{name}")
