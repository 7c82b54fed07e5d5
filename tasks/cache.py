"""The distributed cache: files and archives that a job opens by name, on every engine."""

import os
import posixpath
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import luigi

from tasks.core.inputs import SourcePattern, TaskInput, get_target_inputs
from tasks.engines.interface import CacheEntry
from tasks.errors import NightmillError
from tasks.filesystems import open_bytes
from tasks.filesystems.urls import is_http_url, is_url
from tasks.runtime.parameters import Source
from tasks.targets.sources import SourceFile
lazy from tasks.formats.scan import scan_parts


def sanitize_file_name(path: str) -> str:
    """Return the name of `path` in characters that Hadoop accepts, keeping its suffix.

    >>> sanitize_file_name("/data/my topics.tsv.gz")
    'my_topics.tsv.gz'
    """
    return re.sub(r"[^\w.-]", "_", _get_file_name(path), flags=re.ASCII)


@dataclass(frozen=True)
class CacheFile:
    """A path, a URL or another task's output, whose parts the job sees as one file.

    The job opens it as `name`. That defaults to what follows a `#` in the path, as in
    `"v2/stop.txt#words"`, and then to the file's own name.
    """

    origin: str | os.PathLike[str] | luigi.Task
    name: str = ""
    option: str = "The cache file"  # The name of the entry in messages.

    archive = False

    @property
    def task(self) -> luigi.Task | None:
        return self.origin if isinstance(self.origin, luigi.Task) else None

    @property
    def path(self) -> str:
        return self._split_origin()[0]

    def get_name(self) -> str:
        """Return the name by which the job opens the entry."""
        return self._split_origin()[1]

    def get_input(self) -> TaskInput:
        """Return what the entry is made from."""
        return (
            get_target_inputs([self.task])[0]
            if self.task
            else SourcePattern(self.path, self.option)
        )

    def fetch(self, files: Sequence[SourceFile], directory: Path) -> CacheEntry:
        """Return `files` as one local file, which is created in `directory` if necessary."""
        name = self.get_name()
        if name in ("", ".", "..") or "/" in name:
            raise NightmillError(f"{self.option} {self.path} needs a file name, not {name!r}.")
        if len(files) == 1 and not is_url(files[0].path):
            return CacheEntry(Path(files[0].path), name, self.archive)
        directory.mkdir(parents=True)
        local = directory / _get_file_name(files[0].path if files else name)
        if local.suffix == ".parquet" and files[1:]:  # These cannot be concatenated.
            scan_parts([file.path for file in files], files[0].schema).sink_parquet(local)
            return CacheEntry(local, name, self.archive)
        with local.open("wb") as combined:
            for file in files:
                with open_bytes(file.path) as part:
                    shutil.copyfileobj(part, combined)
        return CacheEntry(local, name, self.archive)

    def _split_origin(self) -> tuple[str, str]:
        path = str(self.task.output().path if self.task else self.origin)
        name = self.name
        if not name and "#" in path and not os.path.exists(path):
            path, _, name = path.rpartition("#")
        return Source().convert(path), name or _get_file_name(path)


class CacheArchive(CacheFile):
    """A zip, tar or tgz file, which the job finds unpacked in the directory `name`."""

    archive = True


def _get_file_name(path: str) -> str:
    return posixpath.basename(path.partition("?")[0] if is_http_url(path) else path)
