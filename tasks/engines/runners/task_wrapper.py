"""The task's side of a runner: importing the job, and reporting its failures and accesses.

A failure leaves the task as an `EncodedTaskError`, so the text of `failures.encode_error` ends the
traceback in any runner's log.
"""

import importlib
import io
import json
import os
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from tasks.errors import NightmillError
from tasks.jobcode import failures, observer
from tasks.jobcode.loader import subclass_job
lazy from tasks.formats.files import make_decode_error

# Environment variables that a runner may set for a task.
WHOLE_FILE = "nightmill_whole_file"  # The local file for `mapper_raw`.
REPORT_PATH = "nightmill_report_path"  # Where a task that has finished writes its accesses.
VALIDATE_UTF8 = "nightmill_validate_utf8"  # Set if the job's input has bypassed the decoder.
# A file in the working directory that maps each staged input to its original path.
ORIGINAL_PATHS = "nightmill_inputs.json"

type Pairs = Iterable[tuple[Any, Any]]


class EncodedTaskError(NightmillError):
    """A failure whose message is the text of `failures.encode_error`."""


def import_job(root: str, module: str, name: str, pickled_class: bytes | None) -> Any:
    """Return the wrapped job class, from `pickled_class` or else imported from `root`."""
    sys.path[:0] = [root, os.getcwd()]
    for variable in {"mapreduce_map_input_file", "map_input_file"} & os.environ.keys():
        os.environ[variable] = _get_original_url(os.environ[variable])
    with _encode_errors(f"Importing {name if pickled_class else module}"):
        if pickled_class:
            return wrap_job_class(pickle.loads(pickled_class))
        return wrap_job_class(reduce(getattr, name.split("."), importlib.import_module(module)))


def run_task(job_class: Any) -> None:
    """Run `job_class` as this process's command line says."""
    report_path = os.environ.pop(REPORT_PATH, None)
    with observer.observe(job_class) as accesses:
        job_class.run()
    if report_path:
        Path(report_path).write_text(json.dumps(list(accesses.items())))


def wrap_job_class(job_class: Any) -> Any:
    """Return a subclass of `job_class` that raises each failure as an `EncodedTaskError`."""
    return subclass_job(job_class, _TaskMixin)


def _get_original_url(url: str) -> str:
    if not os.path.exists(ORIGINAL_PATHS):
        return url
    return str(json.loads(Path(ORIGINAL_PATHS).read_bytes()).get(url, url))


def _get_input_url() -> str | None:
    return os.environ.get("mapreduce_map_input_file")  # noqa: SIM112


@contextmanager
def _encode_errors(context: str) -> Iterator[None]:
    try:
        with failures.wrap_job_errors(context):
            yield
    except EncodedTaskError:
        raise
    except NightmillError as error:
        raise EncodedTaskError(failures.encode_error(error)) from None


def _validate_utf8(lines: Iterable[bytes]) -> Iterator[bytes]:
    for line in lines:
        try:
            line.decode()
        except UnicodeDecodeError:
            raise make_decode_error(f"{_get_input_url()}, at {line[:80]!r},", "utf-8") from None
        yield line


class _TaskMixin:
    """Streaming tasks enter through `execute`. Spark calls the `*_pairs` methods directly."""

    options: Any

    def execute(self) -> None:
        # The inline runner sets these to binary files, on which `print` and `logging` would fail.
        for name in ("stdout", "stderr"):
            if isinstance(stream := getattr(sys, name), io.BufferedWriter):
                setattr(sys, name, io.TextIOWrapper(stream, "utf-8", write_through=True))
        if path := os.environ.get(WHOLE_FILE):
            self.options.args = [path, os.environ[f"{WHOLE_FILE}_uri"]]
        elif len(self.options.args) == 2:  # Hadoop has fetched the file for `mapper_raw`.
            self.options.args[1] = _get_original_url(self.options.args[1]).removeprefix("file://")
        kinds = (k for k in ("mapper", "combiner", "reducer") if getattr(self.options, f"run_{k}"))
        with self.__encode_errors(next(kinds, "Spark driver"), self.options.step_num):
            super().execute()  # type: ignore[misc]

    def map_pairs(self, pairs: Pairs, step_num: int = 0) -> Pairs:
        with self.__encode_errors("mapper", step_num):
            yield from super().map_pairs(pairs, step_num)  # type: ignore[misc]

    def combine_pairs(self, pairs: Pairs, step_num: int = 0) -> Pairs:
        with self.__encode_errors("combiner", step_num):
            yield from super().combine_pairs(pairs, step_num)  # type: ignore[misc]

    def reduce_pairs(self, pairs: Pairs, step_num: int = 0) -> Pairs:
        with self.__encode_errors("reducer", step_num):
            yield from super().reduce_pairs(pairs, step_num)  # type: ignore[misc]

    def _read_input(self) -> Iterable[bytes]:
        lines: Iterable[bytes] = super()._read_input()  # type: ignore[misc]
        is_first_mapper = self.options.run_mapper and not self.options.step_num
        return _validate_utf8(lines) if is_first_mapper and VALIDATE_UTF8 in os.environ else lines

    def __encode_errors(self, kind: str, step: int) -> AbstractContextManager[None]:
        # The input of a frame job's runner is a list of ranges, not the user's file.
        path = None if hasattr(self.options, "frame_plan") else _get_input_url()
        return _encode_errors(failures.format_task_name(type(self).__name__, kind, step, path))
