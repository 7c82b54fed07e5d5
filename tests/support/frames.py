"""Calling readers and frame jobs directly, without Luigi."""

import tempfile
from pathlib import Path

import polars as pl

from tasks import engines
from tasks.engines.interface import JobRequest
from tasks.formats.files import FileRange
from tasks.formats.scan import scan_parts
from tasks.jobcode.loader import JobCode
from tasks.targets.rejects import Rejects


def write_file(path, data, **fields):
    """Write `data`, text or bytes, to `path`, and return the range of the whole file."""
    size = path.write_bytes(data.encode() if isinstance(data, str) else data)
    return FileRange(str(path), size, **fields)


def read_records(reader, *ranges):
    """Return the records that `reader` gives for `ranges`, and the `Rejects`."""
    batches = [parse() for parse in reader.read(ranges, "utf-8")]
    line_stats = [stats for batch in batches for stats in batch.line_stats]
    assert sum(s.record_count for s in line_stats) == sum(b.records.height for b in batches)
    return pl.concat(batch.records for batch in batches), Rejects(line_stats, "utf-8")


class JobOutput:
    """Runs `job` on `inputs` in a new directory under `tmp_path`."""

    def __init__(self, job, inputs, tmp_path, engine="embedded", args=(), **options):
        self.directory, scratch = (Path(tempfile.mkdtemp(dir=tmp_path)) for _ in range(2))
        request = JobRequest(JobCode.of(job), args, inputs, str(self.directory), scratch, **options)
        self.result = engines.run(engine, request)
        self.parts = [
            FileRange(str(path), path.stat().st_size, schema=self.result.schema)
            for path in sorted(self.directory.iterdir())
        ]

    def collect(self):
        return scan_parts([part.path for part in self.parts], self.result.schema).collect()
