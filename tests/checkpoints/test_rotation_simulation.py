"""A server writes while logrotate and an operator change its files. Each record is read once.

The operator answers a refusal as its message says, with the right line for `--resume-after`.
"""

import gzip
import itertools
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.checkpoints.log_directory import LogDirectory

LIVE = "access.log"
HEADER = b"#Fields: id time url\n"
indexes = st.integers(0, 9)


class RotationMachine(RuleBasedStateMachine):
    """Rotation, copies, compression and partial lines, none of which may cause a refusal."""

    def __init__(self):
        super().__init__()
        self.logs = LogDirectory(Path(tempfile.mkdtemp()))
        self.ids = itertools.count(1)
        self.expected, self.actual = Counter(), Counter()
        self.rotated_names = []
        self.backups = []
        self.start_log()

    def start_log(self):
        self.logs.write(LIVE, b"")
        self.live_data = self.pending_data = b""

    def append_data(self, data):
        self.logs.append(LIVE, data)
        self.live_data += data

    def make_record(self):
        """Return a new record, after the header that all logs share if it is the first."""
        record = b"%04d 08:00:00 /page\n" % next(self.ids)
        self.expected[record[:4]] += 1
        return record if self.live_data else HEADER + record

    def add_rotated_file(self, data, suffix=""):
        self.rotated_names.append(f"{LIVE}.{next(self.ids) % 1000}{suffix}")
        self.logs.write(self.rotated_names[-1], data)

    def read_file(self, name):
        data = (self.logs.path / name).read_bytes()
        return gzip.decompress(data) if name.endswith(".gz") else data

    def count_lines(self, lines):
        self.actual += count_ids(lines)

    @rule(repeat_count=st.integers(0, 2))
    def append_record(self, repeat_count):
        self.finish_line()
        self.append_data(data := self.make_record())
        record = data.removeprefix(HEADER)
        self.append_data(record * repeat_count)
        self.expected[record[:4]] += repeat_count

    @precondition(lambda self: self.live_data)
    @rule(pending_size=st.integers(1, 8))
    def write_partial_line(self, pending_size):
        self.finish_line()
        data = self.make_record()
        self.append_data(data[:-pending_size])
        self.pending_data = data[-pending_size:]

    @rule()
    def finish_line(self):
        self.append_data(self.pending_data)
        self.pending_data = b""

    @rule()
    def advance_clock(self):
        self.logs.now += 61

    @rule()
    def rotate_by_rename(self):
        self.add_rotated_file(b"")
        self.logs.rename(LIVE, self.rotated_names[-1])
        self.start_log()

    @rule()
    def copy_and_truncate(self):
        self.add_rotated_file(self.live_data)
        self.start_log()

    @rule()
    def copy_live_log(self):
        self.add_rotated_file(self.live_data)

    @rule()
    def make_backup(self):
        self.backups.append(self.live_data)

    @precondition(lambda self: self.backups)
    @rule()
    def restore_backup(self):
        self.add_rotated_file(self.backups.pop())

    @precondition(lambda self: self.rotated_names)
    @rule(index=indexes, reads_midway=st.booleans())
    def compress_file(self, index, reads_midway):
        index %= len(self.rotated_names)
        if (name := self.rotated_names[index]).endswith(".gz"):
            return
        compressed = gzip.compress(self.read_file(name))
        for data in (compressed[: len(compressed) // 2], compressed):
            self.logs.write(f"{name}.gz", data)
            if reads_midway:
                self.ingest_logs()
        self.logs.delete(name)
        self.rotated_names[index] += ".gz"

    @precondition(lambda self: self.rotated_names)
    @rule(index=indexes)
    def delete_ingested_file(self, index):
        self.advance_clock()
        self.ingest_logs()
        self.logs.delete(self.rotated_names.pop(index % len(self.rotated_names)))

    @rule()
    def ingest_logs(self):
        self.count_lines(self.logs.read_lines())

    @invariant()
    def check_no_duplicates(self):
        assert self.actual <= self.expected

    def teardown(self):
        self.advance_clock()
        self.ingest_logs()
        assert self.actual == self.expected
        assert self.logs.read_lines() == []
        shutil.rmtree(self.logs.path)


class EditMachine(RotationMachine):
    """Adds editing, cleaning and concatenation, on logs with several distinct records."""

    write_partial_line = copy_live_log = make_backup = None

    @rule(record_count=st.integers(4, 12), has_junk=st.booleans())
    def append_record(self, record_count, has_junk):
        for _ in range(record_count):
            self.append_data(self.make_record())
        self.append_data(b"junk\n" * has_junk)

    def rewrite_live_log(self, lines):
        self.live_data = b"".join(lines)
        self.logs.write(LIVE, self.live_data)

    @rule()
    def delete_junk(self):
        self.rewrite_live_log([self.live_data.replace(b"junk\n", b"")])

    @precondition(lambda self: self.live_data.count(b"/page") > 3)
    @rule(index=st.integers(0, 99), replacement=st.sampled_from([None, b"/redacted"]))
    def edit_record(self, index, replacement):
        self.ingest_logs()
        lines = self.live_data.splitlines(keepends=True)
        index %= len(lines)
        lines[index] = lines[index].replace(b"/page", replacement) if replacement else b""
        self.rewrite_live_log(lines)

    @precondition(lambda self: len(self.rotated_names) > 1)
    @rule(index=indexes, is_reversed=st.booleans())
    def concatenate_files(self, index, is_reversed):
        index %= len(self.rotated_names) - 1
        names = [self.rotated_names.pop(index), self.rotated_names.pop(index)]
        data = b"".join(map(self.read_file, reversed(names) if is_reversed else names))
        self.add_rotated_file(gzip.compress(data), ".gz")
        for name in names:
            self.logs.delete(name)

    @rule()
    def ingest_logs(self):
        self.count_lines(self.logs.read_lines(allow_errors=True))
        for name in [Path(path).name for path in self.logs.checkpoint.errors]:
            lines = self.read_file(name).splitlines()
            stored = [number for number, line in enumerate(lines, 1) if line[:4] in self.actual]
            resume_after = {self.logs.get_refusal_id(name): max(stored)}
            self.count_lines(self.logs.read_lines(allow_errors=True, resume_after=resume_after))
            # One line number also skips any unread records that precede stored ones.
            self.expected -= count_ids(lines[: max(stored)]) - self.actual
        assert not self.logs.checkpoint.errors


def count_ids(lines):
    """Count records by id, so that one read before it was complete is still that record."""
    return Counter(line[:4] for line in lines if line[:4].isdigit())


TestRotation, TestEdits = RotationMachine.TestCase, EditMachine.TestCase
TestRotation.settings = TestEdits.settings = settings(max_examples=30, stateful_step_count=40)
