"""`check_job`: a test that a job's rows do not depend on how a cluster runs it.

A cluster splits the input anywhere, delivers a key's values in any order, and runs a combiner any
number of times. `check_job` runs the job in memory under such conditions. If the rows change,
it removes input records for as long as they still do, and shows the rest.
"""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from tasks.cache import CacheFile
from tasks.engines.interface import JobRequest
from tasks.engines.runners.simulated import InlineRunner
from tasks.engines.task_environment import unload_scratch_modules, use_working_directory
from tasks.errors import NightmillError
from tasks.filesystems.urls import normalize_path
from tasks.formats.files import FileRange
from tasks.jobcode.loader import JobCode, is_frame_job
from tasks.targets.sources import list_source_files
from tasks.testing.plain import PlainJobHarness
from tasks.testing.scenarios import JobHarness, check_scenarios
lazy from tasks.testing.frames import FrameJobHarness

__all__ = ["check_job"]


def check_job(
    job: type | str,
    sample: str | Iterable[str] | os.PathLike[str],
    *,
    args: Sequence[str] = (),
    cache: Sequence[CacheFile] = (),
) -> list[str]:
    """Return the job's sorted rows for `sample`, or raise an `AssertionError` if they can vary.

    `sample` is the input: text, a list of lines, or the `Path` of a file. For a frame job it may
    also be the `Path` of an output directory. `args` are the job's command-line arguments, and
    `cache` its cache files.

    >>> check_job("mrjob.examples.mr_word_freq_count", ["to be or", "not to be"])
    ['"be"\\t2', '"not"\\t1', '"or"\\t1', '"to"\\t2']
    """
    __tracebackhide__ = True  # pytest shows the failure at the caller's line.
    with tempfile.TemporaryDirectory(prefix="nightmill-check-") as name:
        scratch = Path(name)
        entries = [
            entry.fetch(list_source_files(entry.path, entry.option), scratch / f"cache-{index}")
            for index, entry in enumerate(cache)
        ]
        code = JobCode.of(job)
        if is_frame_job(code.load()) and isinstance(sample, os.PathLike) and os.path.isdir(sample):
            inputs = [file.to_range("utf-8") for file in list_source_files(normalize_path(sample))]
        else:
            path = _write_sample(sample, scratch)
            inputs = [FileRange(str(path), path.stat().st_size)]
        runner = InlineRunner(JobRequest(code, args, inputs, name, scratch, entries))
        runner.write_launcher()
        runner._create_dist_cache_dir(0)
        try:
            with use_working_directory(Path(runner._setup_working_dir("mapper", 0, 0))):
                return check_scenarios(_create_harness(runner), runner.request.job.name)
        finally:
            unload_scratch_modules(scratch)


def _write_sample(sample: str | Iterable[str] | os.PathLike[str], scratch: Path) -> Path:
    if isinstance(sample, os.PathLike):
        if not os.path.isfile(sample):
            raise NightmillError(f"The sample {sample} is not a file.")
        return Path(sample).absolute()
    lines = [sample] if isinstance(sample, str) else [x.removesuffix("\n") + "\n" for x in sample]
    (scratch / "sample").write_bytes("".join(lines).encode())
    return scratch / "sample"


def _create_harness(runner: InlineRunner) -> JobHarness:
    if is_frame_job(type(runner.job)):
        return FrameJobHarness(runner)
    return PlainJobHarness(runner)
