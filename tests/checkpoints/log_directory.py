"""A directory of logs and its checkpoint, with a clock that the test advances."""

import json
import os
import re

from tasks.checkpoints.checkpoint import LogCheckpoint
from tasks.formats.blocks import read_chunks
from tasks.targets.sources import list_source_files


class LogDirectory:
    def __init__(self, path):
        self.path = path
        self.checkpoint = LogCheckpoint()
        self.now = 1_800_000_000.0

    def write(self, name, data, mode="wb"):
        with open(self.path / name, mode) as file:
            file.write(data)
        self.now += 0.01
        os.utime(self.path / name, (self.now, self.now))

    def append(self, name, data):
        self.write(name, data, "ab")

    def rename(self, old_name, new_name):
        (self.path / old_name).rename(self.path / new_name)

    def delete(self, name):
        (self.path / name).unlink()

    def list_files(self):
        return list_source_files(str(self.path)) if any(self.path.iterdir()) else []

    def plan_read(self, encoding="utf-8", **options):
        return self.checkpoint.plan_read(self.list_files(), encoding, now=self.now, **options)

    def read_lines(self, encoding="utf-8", *, allow_errors=False, **options):
        """Return the unread lines, and store the new checkpoint through JSON."""
        plan = self.plan_read(encoding, **options)
        chunks = [c.data for file_range in plan.ranges for c in read_chunks(file_range, encoding)]
        plan.verify(self.list_files())
        self.checkpoint = LogCheckpoint.from_json(json.loads(json.dumps(plan.checkpoint.to_json())))
        assert allow_errors or not self.checkpoint.errors
        return [line for data in chunks for line in data.splitlines()]

    def get_refusal_id(self, name):
        return re.search(r"--resume-after (\w+):", self.checkpoint.errors[str(self.path / name)])[1]
