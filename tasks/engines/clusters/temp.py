"""A job's temporary directory, at a location that both this machine and the nodes can reach.

Inputs that the nodes cannot reach are copied in, and finished parts are moved out. It is on the
same HDFS as the output, so a move is a rename. It is private, and is removed when the job ends.
The next job removes the directories of killed runs.
"""

import getpass
import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tasks.engines.cache import copy_file
from tasks.engines.clusters.settings import ClusterSettings
from tasks.errors import NightmillError
from tasks.filesystems import get_file_system, leases
from tasks.filesystems.locks import scratch_directory
from tasks.filesystems.permissions import OWNER_ONLY
from tasks.filesystems.urls import (
    HDFS,
    get_default_hdfs,
    get_url_root,
    is_url,
    qualify_url,
)

MAX_PARALLEL_COPIES = 8


@dataclass(frozen=True)
class TempDirectory:
    path: str
    runs_locally: bool

    def is_reachable(self, path: str) -> bool:
        """Whether tasks can open `path` where it is. They are given no credentials."""
        return path.startswith(HDFS) or (self.runs_locally and not is_url(path))

    def make_subdirectory(self, name: str) -> str:
        get_file_system(self.path).make_directory(f"{self.path}/{name}")
        return f"{self.path}/{name}"

    def move_files(self, moves: Iterable[tuple[str, str]]) -> None:
        """Move files out of this directory."""

        def move(source: str, destination: str) -> None:
            if not (is_url(source) or is_url(destination)):
                shutil.move(source, destination)
            elif get_url_root(source) == get_url_root(destination):
                get_file_system(source).rename(source, destination)
            else:
                copy_file(source, destination)

        run_in_parallel(move, moves)


@contextmanager
def create_temp_directory(settings: ClusterSettings, output: str) -> Iterator[TempDirectory]:
    """Yield a temporary directory for a job whose parts are to be moved to `output`."""
    settings.validate_programs()
    parent = _choose_parent(settings, output)
    if is_url(parent):
        with create_hdfs_directory(f"{parent}/nightmill-{get_user_name()}") as url:
            yield TempDirectory(url, settings.runs_locally)
    else:
        os.makedirs(parent, exist_ok=True)
        with scratch_directory(Path(parent)) as path:
            yield TempDirectory(str(path), settings.runs_locally)


def get_user_name() -> str:
    return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()


def to_url(path: str) -> str:
    """A cluster takes a bare path to be on HDFS."""
    return path if is_url(path) else f"file://{path}"


def to_path(url: str) -> str:
    return url.removeprefix("file://")


def run_in_parallel[A, B](function: Callable[[A, B], None], pairs: Iterable[tuple[A, B]]) -> None:
    """Each file takes several round trips, which would add up over many small ones."""
    with ThreadPoolExecutor(MAX_PARALLEL_COPIES) as pool:
        list(pool.map(lambda pair: function(*pair), pairs))


def _choose_parent(settings: ClusterSettings, output: str) -> str:
    option = f"{settings.engine}_tmp_dir"
    configured = str(settings.options.get(option) or "")
    is_local = configured.startswith("file://") or (
        settings.engine == "spark" and not is_url(configured)
    )
    if is_local and (configured or settings.runs_locally):
        return os.path.abspath(configured.removeprefix("file://") or tempfile.gettempdir())
    if is_url(configured) and not configured.startswith(HDFS):
        raise NightmillError(
            f"{option} is {configured}. Choose an hdfs:// or a shared file:// directory."
        )
    configured = qualify_url(configured)
    on_hdfs = next((url for url in (output, configured) if url.startswith(HDFS)), None)
    if not (root := get_url_root(on_hdfs) if on_hdfs else get_default_hdfs()):
        raise NightmillError(
            f"--engine {settings.engine} needs a directory that the nodes can reach. Set "
            f"HADOOP_CONF_DIR to the directory of your cluster's core-site.xml, or set {option}."
        )
    path = configured.removeprefix(get_url_root(configured)) or "tmp/mrjob"
    return root + posixpath.join(f"/user/{get_user_name()}", path).rstrip("/")


@contextmanager
def create_hdfs_directory(parent: str) -> Iterator[str]:
    """Yield an empty directory in the private `parent`, after removing those of killed runs."""
    hdfs = get_file_system(parent)
    try:
        hdfs.make_directory(parent, OWNER_ONLY)
    except OSError as error:
        raise NightmillError(
            f"Cannot make the temporary directory {parent}: {error}. Set hadoop_tmp_dir or "
            "spark_tmp_dir to a directory that you may write to."
        ) from None
    for name in hdfs.list_file_sizes(parent):
        if not leases.is_held(f"{parent}/{name.removesuffix('.claim')}.claim"):
            hdfs.remove(f"{parent}/{name}")
    directory = f"{parent}/{leases.generate_lease_name()}"
    with leases.acquire_lease(f"{directory}.claim"):
        try:
            hdfs.make_directory(directory)
            yield directory
        finally:
            with suppress(OSError):  # The next job removes it.
                hdfs.remove(directory)
