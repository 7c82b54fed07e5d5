"""A seeded sequence of changes to a source, after each of which a rerun must equal a cold run."""

import gzip
import random
import shutil
from pathlib import Path

from tests.support import RunError, build, read_counters, read_output_text

COMPARED_COUNTERS = ("map_input_records", "read_records", "skipped_records", "rejected_records")


def format_log_lines(generator, count):
    """Return log lines with few distinct clients, URLs and sizes. One in 400 is invalid."""
    line = '192.0.2.{} - - [02/Oct/2026:08:00:00 +0000] "GET /{} HTTP/1.1" 200 {}\n'
    return "".join(
        line.format(generator.randrange(6), generator.randrange(4), generator.randrange(3))
        if generator.randrange(400)
        else f"invalid {generator.randrange(10)}\n"
        for _ in range(count)
    ).encode()


class ChangingSource:
    """A directory of logs. Each method in `OPERATIONS` changes it as people and logrotate do."""

    OPERATIONS = (
        *("append",) * 4,
        *("append_half_line", "add", "edit", "truncate", "rename", "compress", "delete", "touch"),
    )

    def __init__(self, directory, seed, line_count=600):
        self.directory, self.generator, self.line_count = directory, random.Random(seed), line_count
        directory.mkdir(parents=True)
        for _ in range(3):
            self.add(None)

    def change(self):
        """Apply a random operation to a random file, and return the operation's name."""
        paths = sorted(self.directory.glob("*.log"))
        operation = self.generator.choice(self.OPERATIONS) if paths[1:] else "add"
        getattr(self, operation)(self.generator.choice(paths))
        return operation

    def add(self, _):
        self._choose_new_path().write_bytes(format_log_lines(self.generator, self.line_count))

    def append(self, path):
        with path.open("ab") as file:
            file.write(format_log_lines(self.generator, self.line_count // 6))

    def append_half_line(self, path):
        with path.open("ab") as file:
            file.write(format_log_lines(self.generator, 1)[:-1])  # The next append continues it.

    def edit(self, path):
        with path.open("r+b") as file:
            if (offset := file.read().find(b"GET /", path.stat().st_size // 2)) > 0:
                file.seek(offset)
                file.write(b"GET /%d" % self.generator.randrange(4, 9))

    def truncate(self, path):
        with path.open("r+b") as file:
            file.truncate(path.stat().st_size * 2 // 3)

    def rename(self, path):
        path.rename(self._choose_new_path())

    def compress(self, path):
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
        path.unlink()

    def delete(self, path):
        path.unlink()

    def touch(self, path):
        path.touch()

    def _choose_new_path(self):
        return self.directory / f"{self.generator.randrange(10**9):09}.log"


def describe_build(task, is_ordered):
    """Run `task`, and return everything in which an incremental run must equal a cold one."""
    try:
        build(task)
    except RunError as error:
        return str(error)
    lines, rejected = read_output_text(task.dest).splitlines(), Path(task.dest, "_rejected.tsv")
    return {
        "rows": lines if is_ordered else sorted(lines),
        "counters": {name: read_counters(task.dest).get(name) for name in COMPARED_COUNTERS},
        "rejected": rejected.read_text() if rejected.exists() else None,
    }


def assert_equals_cold_run(task, is_ordered=False):
    """Run `task`, compare it with a run into an empty directory, and return the reused bytes."""
    cold_dest = Path(task.dest).parent / "cold" / "out"
    shutil.rmtree(cold_dest.parent, ignore_errors=True)
    result = describe_build(task, is_ordered)
    assert result == describe_build(task.clone(dest=cold_dest, engine="embedded"), is_ordered)
    return 0 if isinstance(result, str) else read_counters(task.dest)["reused_input_bytes"]
