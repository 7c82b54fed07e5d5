"""Recording the files, environment variables and modules that a user's code accesses.

An audit hook reports opened files. `sys.monitoring` reports the calls that have no audit event:
reads of `os.environ`, `importlib.import_module`, and Polars' readers. Both are installed when this
module is imported, because a job's module may read its data at import time.

Each access is attributed to a call site: the top level of a user's module, or else the innermost
function of the user's on the stack. A call site that does not run again keeps its accesses, so a
file that a job has cached in memory is still a dependency of the next job that uses the cache.

`os._exit` is replaced too: called by a job, it would end Luigi's process without a message.
"""

import importlib
import os
import re
import sys
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple, NoReturn

from tasks.jobcode.versions import AccessKind, get_version

NIGHTMILL_ROOT = Path(__file__).parents[2]
TOP_LEVEL = "<module>"
# Python assigns the other ids to debuggers, coverage tools, profilers and optimizers.
MONITORING_TOOL_ID = 3 if sys.monitoring.get_tool(4) else 4

_PACKAGE_DIRECTORY = re.compile("/(site|dist)-packages/")
_STDLIB = os.path.dirname(os.__file__) + "/"
_NIGHTMILL = tuple(f"{NIGHTMILL_ROOT}/{package}/" for package in ("tasks", "pipelines"))
# A job may call these packages to read side data, as it would call a library.
_NIGHTMILL_READERS = tuple(f"{_NIGHTMILL[0]}{p}/" for p in ("formats", "filesystems", "targets"))
# These read files for their own purposes: configuration, tracebacks and package metadata.
_BOUNDARIES = ("-packages/luigi/", "linecache", "/importlib/metadata/")
_ENVIRON_ACCESSORS = {
    "get",
    "getenv",
    "getenvb",
    "__contains__",
    "setdefault",
    "expandvars",
    "repl",
}
_JOBCONF_PREFIXES = ("mapreduce_", "mapred_", "map_input_")  # Variables that runners set.
_POLARS_MODULE, _POLARS_FUNCTION = "polars._utils.various", "normalize_filepath"

# The version of each (kind, name), at the time of its first access.
type Accesses = dict[tuple[AccessKind, str], str]


class CallSite(NamedTuple):
    real_path: str
    function: str


@dataclass
class Observation:
    """The accesses of one run of `job`, or of one import if `job` is None."""

    job: Hashable = None
    accesses: Accesses = field(default_factory=dict)
    call_sites: set[CallSite] = field(default_factory=set)
    pid: int = field(default_factory=os.getpid)


class _FrameRole(Enum):
    USER = auto()
    LIBRARY = auto()  # Its accesses are attributed to its caller.
    IMPORT_SYSTEM = auto()
    BOUNDARY = auto()  # Its accesses are not the job's.


_resolve_path = cache(os.path.realpath)
_exit_process = os._exit
_active: Observation | None = None
_by_call_site: dict[CallSite, Observation] = {}
_loaded_sources: dict[str, bytes] = {}
_roles: dict[str, _FrameRole] = {}
_environ_copies: set[tuple[CodeType, int]] = set()  # Instructions that iterate over `os.environ`.


@contextmanager
def observe(job: Hashable) -> Iterator[Accesses]:
    """Collect the accesses of user code in all threads. A nested call joins the outer one."""
    global _active
    outer = _active
    _active = outer or Observation(job)
    try:
        yield _active.accesses
    finally:
        _active = outer


def add_accesses(accesses: Accesses) -> None:
    """Add `accesses`, such as those of a task's process, to the active observation."""
    if _active:
        for key, version in accesses.items():
            _active.accesses.setdefault(key, version)


def get_earlier_accesses(paths: Collection[str], job: Hashable) -> Accesses:
    """Return the latest accesses of the call sites in `paths`, except other jobs' methods."""
    accesses: Accesses = {}
    paths = set(map(_resolve_path, paths))
    for call_site, observation in list(_by_call_site.items()):
        is_shared = "." not in call_site.function or "<locals>" in call_site.function
        if call_site.real_path in paths and (is_shared or observation.job == job):
            accesses |= observation.accesses
    return accesses


def was_import_observed(path: str) -> bool:
    return CallSite(_resolve_path(path), TOP_LEVEL) in _by_call_site


def get_loaded_source(path: Path) -> bytes:
    """Return the source of `path` as it was when this process imported it."""
    if (real_path := _resolve_path(str(path))) not in _loaded_sources:
        _loaded_sources[real_path] = path.read_bytes()
    return _loaded_sources[real_path]


def forget_module(path: str) -> None:
    """Drop what was recorded about the module at `path`, which has been unloaded."""
    _loaded_sources.pop(real_path := _resolve_path(path), None)
    for call_site in list(_by_call_site):
        if call_site.real_path == real_path:
            del _by_call_site[call_site]


def mark_user_file(path: str) -> None:
    """Observe the code in `path` even if it is part of an installed package."""
    _roles[path] = _FrameRole.USER


def is_installed_path(path: str) -> bool:
    """Whether `path` is in the standard library, an installed package or Nightmill itself."""
    return path.startswith((_STDLIB, *_NIGHTMILL)) or bool(_PACKAGE_DIRECTORY.search(path))


def _get_role(path: str) -> _FrameRole:
    if role := _roles.get(path):
        return role
    if path.startswith("<frozen importlib"):
        role = _FrameRole.IMPORT_SYSTEM
    elif not (is_installed_path(path) or path.startswith("<frozen ")):
        role = _FrameRole.USER
    elif path.startswith(_NIGHTMILL):
        role = _FrameRole.LIBRARY if path.startswith(_NIGHTMILL_READERS) else _FrameRole.BOUNDARY
    else:
        is_boundary = any(part in path for part in _BOUNDARIES)
        role = _FrameRole.BOUNDARY if is_boundary else _FrameRole.LIBRARY
    _roles[path] = role
    return role


def _find_call_site(frame: FrameType | None, kind: AccessKind) -> CallSite | None:
    call_site = None
    while frame:
        code = frame.f_code
        role = _get_role(code.co_filename)
        if code.co_name == TOP_LEVEL and frame.f_locals is frame.f_globals:
            # The main script's top level is not a job's code: see `in_memory`.
            is_module = role is _FrameRole.USER and frame.f_globals.get("__name__") != "__main__"
            return CallSite(_resolve_path(code.co_filename), TOP_LEVEL) if is_module else None
        if role is _FrameRole.USER:
            call_site = call_site or CallSite(_resolve_path(code.co_filename), code.co_qualname)
        elif role is _FrameRole.BOUNDARY or (
            role is _FrameRole.IMPORT_SYSTEM and kind is not AccessKind.SCRIPT
        ):
            break
        frame = frame.f_back
    return call_site if _active else None


def _record(frame: FrameType | None, kind: AccessKind, name: str) -> None:
    if not (call_site := _find_call_site(frame, kind)):
        return
    active = _active
    if active and call_site.function != TOP_LEVEL and call_site not in active.call_sites:
        active.call_sites.add(call_site)
        _by_call_site[call_site] = Observation(active.job)
    accesses = _by_call_site.setdefault(call_site, Observation()).accesses
    if (kind, name) not in accesses:
        accesses[kind, name] = get_version(kind, name)
        add_accesses({(kind, name): accesses[kind, name]})


def _record_path(frame: FrameType | None, kind: AccessKind, path: object) -> None:
    if isinstance(path, str | bytes | os.PathLike):
        name = os.fsdecode(path)
        if "://" not in name and not is_installed_path(name):
            with suppress(OSError):  # The working directory may have been removed.
                # Not normalized: `link/..` is the parent of the link's target.
                _record(frame, kind, str(Path(name).absolute()))


def _on_audit_event(event: str, args: tuple[Any, ...]) -> None:
    if event not in {"open", "exec", "os.listdir", "os.scandir", "sqlite3.connect", "import"}:
        return
    caller = sys._getframe().f_back
    match event, args:
        case "open", (path, _, flags):
            is_read = flags & os.O_ACCMODE == os.O_RDONLY
            _record_path(caller, AccessKind.FILE if is_read else AccessKind.WRITTEN, path)
        case "sqlite3.connect", (path,) if isinstance(path, str | os.PathLike):
            path = os.fsdecode(path).removeprefix("file:").removeprefix("//").partition("?")[0]
            if path not in ("", ":memory:"):
                _record_path(caller, AccessKind.DATABASE, path)
        case "os.listdir" | "os.scandir", (path,):
            _record_path(caller, AccessKind.DIRECTORY, path or ".")
        case "import", (name, *_) if _is_user_frame(caller):
            _record(caller, AccessKind.MODULE, name)
        case "exec", (CodeType(co_name="<module>") as code,):
            _on_module_execution(caller, code)


def _on_module_execution(caller: FrameType | None, code: CodeType) -> None:
    path = code.co_filename
    if _get_role(path) is _FrameRole.USER and path.endswith(".py"):
        forget_module(path)
        with suppress(OSError):
            get_loaded_source(Path(path))
            _by_call_site[CallSite(_resolve_path(path), TOP_LEVEL)] = Observation()
            _record_path(caller, AccessKind.SCRIPT, path)
    elif path.endswith(f"/{_POLARS_MODULE.replace('.', '/')}.py"):
        for constant in code.co_consts:
            if isinstance(constant, CodeType) and constant.co_name == _POLARS_FUNCTION:
                _monitor_calls(constant)


def _on_call(code: CodeType, _offset: int) -> None:
    frame = sys._getframe(1)
    caller = frame.f_back
    match code.co_name:
        case "__getitem__":
            if isinstance(key := frame.f_locals["key"], str | bytes):
                _on_variable_read(caller, os.fsdecode(key))
        case "__iter__":
            # `dict(os.environ)` reads every variable, and says nothing of which the job uses.
            caller = _skip_stdlib_frames(caller, {"__iter__"})
            if caller and _is_user_frame(caller):
                _environ_copies.add((caller.f_code, caller.f_lasti))
        case "import_module" if _is_user_frame(caller):
            with suppress(ImportError, AttributeError):  # `import_module` reports bad arguments.
                name = resolve_name(frame.f_locals["name"], frame.f_locals["package"])
                _record(caller, AccessKind.MODULE, name)
        case "normalize_filepath" if caller and "/polars/io/" in caller.f_code.co_filename:
            _record_path(caller, AccessKind.GLOB, os.path.expanduser(frame.f_locals["path"]))


def _on_variable_read(caller: FrameType | None, name: str) -> None:
    # A mapper may read a variable for each record, so these two cases do not inspect the stack.
    if name.startswith(_JOBCONF_PREFIXES) or (
        _active and (AccessKind.VARIABLE, name) in _active.accesses
    ):
        return
    caller = _skip_stdlib_frames(caller, _ENVIRON_ACCESSORS)
    if caller and _is_user_frame(caller) and (caller.f_code, caller.f_lasti) not in _environ_copies:
        _record(caller, AccessKind.VARIABLE, name)


def _is_user_frame(frame: FrameType | None) -> bool:
    return frame is not None and _get_role(frame.f_code.co_filename) is _FrameRole.USER


def _skip_stdlib_frames(frame: FrameType | None, functions: set[str]) -> FrameType | None:
    while frame and frame.f_code.co_name in functions and not _is_user_frame(frame):
        frame = frame.f_back
    return frame


def _monitor_calls(code: CodeType) -> None:
    sys.monitoring.set_local_events(MONITORING_TOOL_ID, code, sys.monitoring.events.PY_START)


def _exit_unless_in_job(status: int) -> NoReturn:
    # A child that the job has forked must still be able to exit.
    if _active and _active.pid == os.getpid() and _is_user_frame(sys._getframe().f_back):
        raise SystemExit(f"the job called os._exit({status}) before its task was finished")
    _exit_process(status)


def _install_hooks() -> None:
    os._exit = _exit_unless_in_job
    sys.monitoring.use_tool_id(MONITORING_TOOL_ID, "nightmill")
    sys.monitoring.register_callback(MONITORING_TOOL_ID, sys.monitoring.events.PY_START, _on_call)
    environ = type(os.environ)
    polars_function = getattr(sys.modules.get(_POLARS_MODULE), _POLARS_FUNCTION, None)
    for function in (
        environ.__getitem__,
        environ.__iter__,
        importlib.import_module,
        polars_function,
    ):
        if function:
            _monitor_calls(function.__code__)
    sys.addaudithook(_on_audit_event)


_install_hooks()
