"""Uploading code and cache entries to the nodes, through the cluster's distributed cache."""

import os
import posixpath
import re
import tarfile
import zipfile
from pathlib import Path
from typing import Any, override

from mrjob.bin import MRJobBinRunner

from tasks.engines.cache import copy_file
from tasks.engines.clusters.temp import TempDirectory, run_in_parallel, to_path, to_url
from tasks.engines.runners.launcher import BUNDLE
from tasks.errors import NightmillError
from tasks.filesystems.urls import is_url, qualify_url


class UploadMixin(MRJobBinRunner):
    """Resources mrjob's uploads, which start a JVM for each file."""

    temp: TempDirectory

    @override
    def _upload_local_files(self) -> None:
        """Each file is uploaded under the name by which tasks open it: Spark cannot rename it."""
        files = self._working_dir_mgr.name_to_path("file") | self.get_archives()
        for name in files:
            if not re.fullmatch(r"[\w.+=@-]+", name, re.ASCII):
                raise NightmillError(
                    f"A cluster cannot cache a file as {name!r}. Name it with letters, digits, "
                    "dots and dashes, as in PATH#other-name."
                )
        directory = to_url(self.temp.make_subdirectory("files"))
        sources = {self.get_upload_url(name): path for name, path in files.items()}
        new_urls = [url for url in sources if url.startswith(directory)]
        run_in_parallel(copy_file, [(to_path(sources[url]), to_path(url)) for url in new_urls])

    def get_archives(self) -> dict[str, str]:
        archives: dict[str, str] = self._working_dir_mgr.name_to_path("archive")
        return archives

    def get_upload_url(self, name: str) -> str:
        """Return the URL from which nodes fetch the cache entry `name`."""
        path = to_path(self._working_dir_mgr.name_to_path()[name])
        is_archive = name in self.get_archives()
        if is_url(path) and (is_archive or posixpath.basename(path) == name):
            return qualify_url(path)
        if not (is_url(path) or os.path.isfile(path)):
            raise NightmillError(f"The job needs {path}, which does not exist.")
        suffix = _detect_archive_suffix(path) if is_archive else ""
        return to_url(f"{self.temp.path}/files/{name}{suffix}")

    @override
    def _upload_args_helper(
        self, files: str, _: Any, archives: str, *args: Any, **options: Any
    ) -> list[str]:
        file_urls = [
            self.get_upload_url(name) for name in self._working_dir_mgr.name_to_path("file")
        ]
        archive_urls = [f"{self.get_upload_url(name)}#{name}" for name in self.get_archives()]
        return [
            files,
            ",".join(file_urls),
            *([archives, ",".join(archive_urls)] if archive_urls else []),
        ]

    @override
    def _spark_upload_args(self) -> list[str]:
        return self._upload_args_helper("--files", None, "--archives")

    @override
    def _emulate_archives_on_spark(self) -> bool:
        return False  # Spark has unpacked them itself since 3.1.

    @override
    def _spark_submit_args(self, step_num: int) -> list[str]:
        modules = ",".join([*self._py_files(), self.get_upload_url(BUNDLE)])
        return [*super()._spark_submit_args(step_num), "--py-files", modules]


def _detect_archive_suffix(path: str) -> str:
    """Clusters take an archive's format from its name, so it gets a suffix for its content."""
    with Path(path).open("rb") as file:
        start = file.read(262)
    if start[257:] == b"ustar":
        return ".tar"
    if start.startswith(b"\x1f\x8b") and tarfile.is_tarfile(path):
        return ".tar.gz"
    if zipfile.is_zipfile(path):
        return ".zip"
    raise NightmillError(f"A cluster cannot unpack {path}. Make it a zip, tar or tar.gz file.")
