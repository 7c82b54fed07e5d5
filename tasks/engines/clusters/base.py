"""What the Hadoop and Spark engines share.

mrjob builds each step's command. Around that, Nightmill stages the input and the code in a
temporary directory, runs the command, and moves the parts to the output. mrjob would start a JVM
for each file operation, so files go through fsspec instead.
"""

import json
import os
import re
from contextlib import ExitStack
from typing import Any, override

from tasks.engines.cache import copy_file, localize_cache_entries
from tasks.engines.clusters import staging
from tasks.engines.clusters.client import ClusterClient
from tasks.engines.clusters.diagnostics import diagnose_failure
from tasks.engines.clusters.settings import ClusterSettings
from tasks.engines.clusters.temp import create_temp_directory, get_user_name, to_url
from tasks.engines.clusters.uploads import UploadMixin
from tasks.engines.interface import CacheEntry, JobRequest, JobResult
from tasks.engines.runners.base import Runner
from tasks.engines.runners.launcher import BUNDLE, BUNDLE_DIRECTORY, write_bundle
from tasks.engines.runners.task_wrapper import ORIGINAL_PATHS, VALIDATE_UTF8
from tasks.errors import NightmillError
from tasks.filesystems import get_file_system
from tasks.filesystems.urls import redact_secrets

THREADS_PER_TASK = "2"  # Polars would start one for each of the node's cores, in every task.


class ClusterRunner(Runner, UploadMixin):
    """Base class of the runners that submit each step to a cluster. Subclasses add `run_step`."""

    is_remote = True

    def __init__(self, request: JobRequest) -> None:
        self.settings = ClusterSettings(self.alias, request)
        self.job_counters: list[dict[str, dict[str, int]]] = []
        self.first_inputs: list[str] = []  # The input URLs of the first step.
        self._validates_utf8 = False
        with ExitStack() as stack:
            self.temp = stack.enter_context(create_temp_directory(self.settings, request.output))
            super().__init__(request)
            self._upload_mgr = None  # See `UploadMixin`.
            bundle = write_bundle(request.job, request.scratch)
            self.add_cache_entry(CacheEntry(bundle, BUNDLE))  # For Spark's `--py-files`.
            self.add_cache_entry(CacheEntry(bundle, BUNDLE_DIRECTORY, archive=True))
            self.client = ClusterClient(
                self.settings.find_yarn(), request.listener, self._num_steps()
            )
            self._cleanup = stack.pop_all()

    def run_step(self, step: int) -> None:
        """Run the step with the index `step`, leaving its parts in `get_step_directory(step)`."""
        raise NotImplementedError

    @override
    def get_runner_kwargs(self, job_kwargs: dict[str, Any]) -> dict[str, Any]:
        return super().get_runner_kwargs(job_kwargs) | {
            "conf_paths": self.settings.conf_paths,
            "label": job_kwargs.get("label") or self.request.job.name,
            f"{self.alias}_tmp_dir": to_url(self.temp.path),
        }

    @override
    def list_input_paths(self) -> list[str]:
        return [self.temp.path]  # See `stage_input`.

    @override
    def counters(self) -> list[dict[str, dict[str, int]]]:
        return self.job_counters

    @override
    def execute(self) -> JobResult:
        with self._cleanup:
            return super().execute()

    @override
    def run(self) -> None:
        archives = [entry for entry in self.request.cache if entry.archive]
        localize_cache_entries(archives, self.request.scratch / "validated")  # Refuses unsafe ones.
        self._create_dir_archives()
        self.stage_input()
        self._create_setup_wrapper_scripts()
        self._upload_local_files()
        for step in range(self._num_steps()):
            self.run_step(step)
        parts = self.list_parts(self._num_steps() - 1)
        self.temp.move_files(
            (part, f"{self.request.output}/part-{index:05}") for index, part in enumerate(parts)
        )

    def stage_input(self) -> None:
        """Make the input readable by Hadoop's input formats."""
        request, step = self.request, self._get_step(0)
        is_text = step["type"] == "streaming" and not self._hadoop_input_format
        is_whole = step.get("input_manifest")
        recode = not is_whole and (is_text or request.encoding != "utf-8")
        on_hdfs = staging.list_hdfs_inputs(
            request.inputs, "utf-8" if is_whole else request.encoding
        )
        directory = self.temp.make_subdirectory("input")
        decoding = self.input_decoding if recode else None
        copies = staging.stage_plain_copies(directory, request.inputs, decoding)
        self._validates_utf8 = bool(on_hdfs) and recode and self.input_decoding.errors == "strict"
        original_paths = request.scratch / ORIGINAL_PATHS
        urls = {to_url(copy): redact_secrets(to_url(path)) for copy, path in copies.items()}
        original_paths.write_text(json.dumps(urls))
        self.add_cache_entry(CacheEntry(original_paths, ORIGINAL_PATHS))
        self.first_inputs = [
            *map(staging.escape_input_path, on_hdfs),
            *([to_url(directory)] * bool(copies)),
        ]
        if is_whole:
            manifest = request.scratch / "input-manifest.txt"
            manifest.write_text("".join(f"{to_url(path)}\n" for path in (*on_hdfs, *copies)))
            copy_file(str(manifest), f"{self.temp.path}/{manifest.name}")
            self.first_inputs = [to_url(f"{self.temp.path}/{manifest.name}")]

    def submit(self, command: list[str], env: dict[str, str], step: int) -> None:
        """Run the client `command` for `step`, and raise the cause if it fails."""
        description = self._get_step(step)
        reduces = "reducer" in description or description["type"] != "streaming"
        if self.client.run(command, os.environ | env, step, reduces):
            context = f"Step {step + 1} of {self.request.job.name} on {self.alias.title()}"
            raise diagnose_failure(context, self.client, self._opts.get("hadoop_log_dirs") or ())

    def get_step_directory(self, step: int) -> str:
        return f"{self.temp.path}/step-{step + 1}"

    def list_parts(self, step: int) -> list[str]:
        """Return the data files of `step`. Raises if one cannot be published as a part."""
        directory = self.get_step_directory(step)
        names = sorted(
            n
            for n in get_file_system(directory).list_file_sizes(directory)
            if not n.startswith(("_", "."))
        )
        if invalid := [
            n for n in names if not re.fullmatch(r"[\w-]+-\d{5,}(-[\w-]+\.[ct]\w+)?", n)
        ]:
            raise NightmillError(
                f"{self.request.job.name} wrote {invalid[0]}. Its last step must write "
                "uncompressed part files, directly in its output directory."
            )
        return [f"{directory}/{name}" for name in names]

    @override
    def _step_input_uris(self, step_num: int) -> list[str]:
        return [self._step_output_uri(step_num - 1)] if step_num else self.first_inputs

    @override
    def _step_output_uri(self, step_num: int) -> str:
        return to_url(self.get_step_directory(step_num))

    @override
    def _cmdenv(self) -> dict[str, str]:
        # Tasks may run under the node manager's account, and must still write as the user.
        defaults = {"HADOOP_USER_NAME": get_user_name(), "POLARS_MAX_THREADS": THREADS_PER_TASK}
        defaults |= {VALIDATE_UTF8: "1"} if self._validates_utf8 else {}
        env: dict[str, str] = defaults | super()._cmdenv()
        return env

    @override
    def get_spark_submit_bin(self) -> list[str]:
        return self.settings.find_spark_submit()
