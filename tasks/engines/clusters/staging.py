"""Copying a job's input to where the nodes can read it. Files on HDFS are not copied."""

import posixpath
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tasks.engines.cache import COPY_BUFFER_BYTES, copy_file
from tasks.engines.clusters.temp import TempDirectory, run_in_parallel
from tasks.engines.splits import Decoding
from tasks.errors import NightmillError
from tasks.filesystems import open_bytes
from tasks.filesystems.urls import HDFS, is_http_url, qualify_url, redact_secrets
from tasks.formats.files import FileRange, get_decompressor, open_input

HADOOP_COMPRESSIONS = (".gz", ".bz2")


class StagedInputs:
    """Exact copies of `inputs` in `temp`, for tasks that use Nightmill's reader and its offsets."""

    def __init__(self, temp: TempDirectory, inputs: Sequence[FileRange]) -> None:
        self._directory = temp.make_subdirectory("input")
        paths = list(dict.fromkeys(file_range.path for file_range in inputs))
        staged_paths = {
            path: qualify_url(path) if temp.is_reachable(path) else self._get_copy_path(index, path)
            for index, path in enumerate(paths)
        }
        run_in_parallel(
            _upload_input, [pair for pair in staged_paths.items() if not temp.is_reachable(pair[0])]
        )
        self.inputs = [replace(r, path=staged_paths[r.path], origin=r.name) for r in inputs]
        self.original_paths = {staged_path: path for path, staged_path in staged_paths.items()}

    @contextmanager
    def restore_paths_in_errors(self) -> Iterator[None]:
        """Make a `NightmillError` name the user's file, not its copy."""
        try:
            yield
        except NightmillError as error:
            copies = re.escape(self._directory) + r"/\d+(\.\w+)?"
            text = re.sub(
                copies, lambda name: self.original_paths.get(name[0], name[0]), str(error)
            )
            raise type(error)(redact_secrets(text)) from None

    def _get_copy_path(self, index: int, path: str) -> str:
        """Keep the suffix, which selects the decompressor or the Parquet reader."""
        suffix = re.search(
            r"(\.[a-zA-Z0-9]+)?$", path.partition("?")[0] if is_http_url(path) else path
        )
        return f"{self._directory}/{index:05}{suffix[0] if suffix else ''}"


def stage_plain_copies(
    directory: str, inputs: Sequence[FileRange], decoding: Decoding | None
) -> dict[str, str]:
    """Copy what is not on HDFS for Hadoop's own reader, and return the original path of each copy.

    Copies are decompressed. Given a `decoding`, they are also UTF-8 lines.
    """

    def write_copy(staged_path: str, file_range: FileRange) -> None:
        with open_bytes(staged_path, "wb") as target:
            if decoding:
                target.writelines(decoding.read_blocks(file_range))
            else:
                with open_input(file_range.path) as source:
                    shutil.copyfileobj(source, target, COPY_BUFFER_BYTES)

    file_ranges = [file_range for file_range in inputs if not file_range.path.startswith(HDFS)]
    staged_paths = {
        f"{directory}/{index:05}": file_range for index, file_range in enumerate(file_ranges)
    }
    run_in_parallel(write_copy, staged_paths.items())
    return {staged_path: file_range.path for staged_path, file_range in staged_paths.items()}


def list_hdfs_inputs(inputs: Sequence[FileRange], encoding: str) -> list[str]:
    """Return the inputs on HDFS. Raises for an encoding or compression that Hadoop misreads."""
    paths = [file_range.path for file_range in inputs if file_range.path.startswith(HDFS)]
    for path in paths:
        is_unsupported = (
            get_decompressor(path) and posixpath.splitext(path)[1] not in HADOOP_COMPRESSIONS
        )
        if is_unsupported or encoding != "utf-8":
            raise NightmillError(
                f"Hadoop cannot read {path} for this job: it takes UTF-8, plain or in a file named "
                f"{' or '.join(HADOOP_COMPRESSIONS)}. Convert the file, or choose another --engine."
            )
    return [qualify_url(path) for path in paths]


def escape_input_path(path: str) -> str:
    r"""Hadoop takes each input path as a glob, and splits it at commas.

    >>> print(escape_input_path("hdfs://name/a,b [1].log"))
    hdfs://name/a{\,}b \[1\].log
    """
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path).replace(",", r"{\,}")


def _upload_input(path: str, staged_path: str) -> None:
    try:
        copy_file(path, staged_path)
    except NightmillError:
        raise
    except Exception as error:  # Each file system has error types of its own.
        message = redact_secrets(f"Cannot copy {path} to the cluster: {error}")
        raise NightmillError(message) from None
