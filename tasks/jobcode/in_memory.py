"""A job class that has no importable module: one defined in a script, IPython or a function.

Importing a script would run it again, so other processes get such a class by value. Its digest
covers the same objects: the bytecode of its methods and the values of the globals that they use.
"""

import copyreg
import dis
import hashlib
import io
import pickle
import sys
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, override

import cloudpickle  # type: ignore[import-untyped]

from tasks.errors import NightmillError
from tasks.jobcode.versions import compute_secret_digest

_CachedFunction = type(cache(len))
_IGNORED_ATTRIBUTES = {
    *("__doc__", "__module__", "__firstlineno__", "__static_attributes__", "__dict__"),
    *("__weakref__", "__annotate_func__", "__annotations_cache__", "__slotnames__", "_abc_impl"),
}


class JobDefinition:
    """The digest of a class, and the names of the modules that it refers to."""

    def __init__(self, job: type) -> None:
        self.modules: set[str] = set()
        self._hash = hashlib.sha256()
        self._visited: dict[int, tuple[int, object]] = {}  # Holds each object, so ids stay unique.
        self._visit(job)

    @property
    def digest(self) -> str:
        # A global may hold a password that the script has read.
        return compute_secret_digest(self._hash.hexdigest(), "job definition")

    def _visit(self, value: Any) -> None:
        if value is None or type(value) in (str, bytes, int, float, complex, bool):
            self._hash.update(f"{value!a},".encode())
            return
        if type(value) not in (tuple, frozenset):  # Whether equal ones are shared is arbitrary.
            if id(value) in self._visited:
                self._hash.update(b"@%d," % self._visited[id(value)][0])
                return
            self._visited[id(value)] = len(self._visited), value
        self._hash.update(f"{type(value).__qualname__}(".encode())
        for component in self._list_components(value):
            self._visit(component)
        self._hash.update(b")")

    def _list_components(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if isinstance(value, type | FunctionType | _CachedFunction) and is_importable(value):
            self.modules.add(value.__module__)
            return [value.__module__, value.__qualname__]
        match value:
            case type():
                members = sorted(vars(value).items())
                attributes = [item for item in members if item[0] not in _IGNORED_ATTRIBUTES]
                return [value.__qualname__, value.__bases__, attributes]
            case FunctionType():
                return list(self._list_function_components(value))
            case CodeType():
                return list(_list_instructions(value))
            case _CachedFunction() | staticmethod() | classmethod():
                return [value.__wrapped__]
            case cached_property():
                return [value.func]
            case property():
                return [value.fget, value.fset, value.fdel]
            case set() | frozenset():
                return sorted(value, key=repr)
            case _ if type(value) in (list, tuple):
                return value
            case _ if type(value) in (dict, MappingProxyType):
                return value.items()
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:  # A lock, a connection or an open file has no state to compare.
            return []
        if isinstance(reduced, str):
            return [reduced]
        return [list(item) if isinstance(item, Iterator) else item for item in reduced]

    def _list_function_components(self, function: FunctionType) -> Iterator[object]:
        yield function.__code__, function.__defaults__, function.__kwdefaults__
        for cell in function.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:  # The variable is not assigned yet.
                yield None
        codes = [function.__code__]
        for code in codes:
            codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
            package = ""
            for instruction in dis.get_instructions(code):
                name = instruction.argval
                if instruction.opname == "IMPORT_NAME":
                    self.modules.add(package := name)
                elif instruction.opname == "IMPORT_FROM":
                    self.modules.add(f"{package}.{name}")
                elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    yield function.__globals__.get(name)


def is_importable(definition: Any) -> bool:
    """Whether another process gets the class or function `definition` by importing its module."""
    module = definition.__module__
    is_script = module in ("__main__", "__mp_main__") or module not in sys.modules
    return not (is_script or "<" in definition.__qualname__)


def pickle_job(job: type) -> bytes:
    """Serialize `job` by value, or raise a `NightmillError` if it uses an unpicklable object."""
    buffer = io.BytesIO()
    try:
        _JobPickler(buffer).dump(job)
    except (pickle.PicklingError, TypeError) as error:
        raise NightmillError(
            f"Cannot send {job.__name__} to another process: {error}. Create that object inside "
            "the job, move the job to a module, or use --engine embedded."
        ) from None
    return buffer.getvalue()


class _JobPickler(cloudpickle.Pickler):
    @override
    def reducer_override(self, value: Any) -> Any:
        """cloudpickle would refer to a `functools.cache` function by its name in `__main__`."""
        if isinstance(value, _CachedFunction) and not is_importable(value):
            return lru_cache(**value.cache_parameters()), (value.__wrapped__,)
        return super().reducer_override(value)


def _list_instructions(code: CodeType) -> Iterator[object]:
    """Yield the bytecode in a form that comments, docstrings and layout do not change."""
    instructions = [
        i for i in dis.get_instructions(code) if i.opname not in ("NOP", "EXTENDED_ARG")
    ]
    offsets = [instruction.offset for instruction in instructions]
    yield code.co_varnames, code.co_argcount, code.co_kwonlyargcount
    for instruction in instructions:
        target = instruction.jump_target
        argument = instruction.argval if target is None else bisect_left(offsets, target)
        yield instruction.opname, argument
