"""Running a job on an engine, without Luigi."""

import tempfile
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from tasks import engines
from tasks.engines.interface import JobRequest
from tasks.formats.files import FileRange
from tasks.jobcode.loader import JobCode
from tests.support import write_file

PREAMBLE = "from mrjob.job import MRJob\nfrom mrjob.protocol import *\nfrom mrjob.step import *\n"


@dataclass
class JobOutput:
    parts: list[bytes]
    counters: dict[str, int]
    dependencies: dict = field(compare=False)

    @property
    def lines(self):
        return b"".join(self.parts).decode().split("\n")[:-1]


def write_job(path, body):
    """Write a job's module, with mrjob's names imported, and return its path."""
    write_file(path, PREAMBLE + textwrap.dedent(body))
    return str(path)


def run_job(engine, job, inputs, directory, args=(), **options):
    """Run `job` in a new subdirectory of `directory`. An input is a path, a range or bytes."""
    # mrjob takes paths for globs, and splits them at commas and spaces.
    workspace = Path(tempfile.mkdtemp(prefix="a run, [1] ", dir=directory))
    ranges = []
    for index, source in enumerate(inputs):
        if isinstance(source, bytes):
            (workspace / str(index)).write_bytes(source)
            source = workspace / str(index)
        is_range = isinstance(source, FileRange)
        ranges.append(source if is_range else FileRange(str(source), source.stat().st_size))
    output, scratch = workspace / "output", workspace / "scratch"
    output.mkdir()
    scratch.mkdir()
    options.setdefault("output", str(output))
    request = JobRequest(JobCode.of(job), args, ranges, scratch=scratch, **options)
    result = engines.run(engine, request)
    assert all(part.name.startswith("part-") for part in output.iterdir())
    parts = [part.read_bytes() for part in sorted(output.iterdir())]
    return JobOutput(parts, result.counters, result.dependencies)
