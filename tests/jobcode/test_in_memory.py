"""Jobs that are defined in a script, in IPython or in a function."""

import subprocess
import sys
import textwrap
import threading

import pytest
from mrjob.job import MRJob

from tasks.engines.record import runner
from tasks.errors import NightmillError
from tasks.jobcode.loader import JobCode
from tests.support import read_rows, write_file
from tests.support.engines import run_job

JOBS = """
import functools, luigi, polars as pl
from mrjob.job import MRJob
from tasks.jobs.frame import FrameJob
from tasks.mapreduce import MapReduceTask

@functools.cache
def get_suffix():
    return SUFFIX

class PlainJob(MRJob):
    def mapper(self, _, line):
        yield line + get_suffix(), 1

class FramesJob(FrameJob):
    def map(self, records):
        return records.select(pl.col("line") + SUFFIX)

def build(job_class, dest, engine="embedded"):
    task = type("Task" + dest, (MapReduceTask,), {"job": job_class})
    task = task(source="in", dest=dest, engine=engine)
    print("built" if not task.complete() and luigi.build([task], local_scheduler=True) else "fresh")
"""


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    for name in ("a", "b"):
        write_file(tmp_path / "in" / name, name)
    calls = """
        from tasks.engines.record import runner
        runner.IN_PROCESS_SECONDS = 0
        open("starts", "a").write("x")
        SUFFIX = "!"
        build(PlainJob, "plain"), build(FramesJob, "frames")
        build(__file__ + ":PlainJob", "local", "local")
        """
    for comment, expected in (("", "built"), ("# A comment.\n", "fresh")):
        write_file(tmp_path / "my script.py", comment + JOBS + textwrap.dedent(calls))
        command = [sys.executable, "my script.py"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        statuses = [line for line in result.stdout.split("\n") if line in ("built", "fresh")]
        assert statuses == [expected] * 3, result.stderr
    assert (tmp_path / "starts").read_text() == "xx"
    assert (
        read_rows(tmp_path / "plain")
        == read_rows(tmp_path / "local")
        == [('"a!"', "1"), ('"b!"', "1")]
    )
    assert read_rows(tmp_path / "frames") == [("a!",), ("b!",)]


def test_a_job_that_is_redefined_in_ipython_is_stale(tmp_path):
    write_file(tmp_path / "in", "a")
    builds = 'build(PlainJob, "plain"), build(FramesJob, "frames");'
    redefined = JOBS.replace("line + ", "line + '?' + ").replace("+ SUFFIX", "+ '?' + SUFFIX")
    cells = [JOBS, "SUFFIX = '!'", builds, JOBS, builds, redefined, builds]
    script = (
        "from IPython import InteractiveShell\n"
        f"for cell in {cells!r}: InteractiveShell.instance().run_cell(cell, True).raise_error()"
    )
    command = ["env", f"IPYTHONDIR={tmp_path}", sys.executable, "-c", script]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    statuses = [line for line in result.stdout.split("\n") if line in ("built", "fresh")]
    assert statuses == ["built"] * 2 + ["fresh"] * 2 + ["built"] * 2, result.stdout + result.stderr
    assert (read_rows(tmp_path / "plain"), read_rows(tmp_path / "frames")) == (
        [('"a?!"', "1")],
        [("a?!",)],
    )


SOURCE = """
import dataclasses, re
from mrjob.job import MRJob
STOP_WORDS, PATTERN, UNUSED = {"a", "b"}, re.compile("x+"), 1

@dataclasses.dataclass
class Limits:
    size: int = 5

def is_short(word, limits=Limits()):
    return len(word) < limits.size

class Job(MRJob):
    SORT_VALUES = False
    def mapper(self, _, line):
        for word in PATTERN.findall(line):
            if word not in STOP_WORDS and is_short(word):
                yield word, 1
"""


def compute_digest(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return JobCode.of(namespace["Job"]).compute_digest()


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        ("_, line):\n", '_, line):\n        """Documented."""\n\n        # A comment.\n', False),
        ("yield word, 1", "yield (\n word,\n 1,\n)", False),
        ('{"a", "b"}, re.compile("x+"), 1', '{"b", "a"}, re.compile("x+"), 2', False),
        ("word, 1", "word, 2", True),
        ('"b"', '"c"', True),
        ("x+", "x*", True),
        ("= 5", "= 6", True),
        ("< limits", "<= limits", True),
        ("False", "True", True),
    ],
)
def test_the_digest_covers_code_and_the_globals_that_it_uses(old, new, is_changed):
    assert old in SOURCE
    assert (compute_digest(SOURCE.replace(old, new)) != compute_digest(SOURCE)) == is_changed


def test_an_unpicklable_job_runs_embedded_and_is_refused_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "IN_PROCESS_SECONDS", 0)
    lock = threading.Lock()

    class Locks(MRJob):
        def mapper(self, _, line):
            yield line, lock.locked()

    assert run_job("embedded", Locks, [b"a", b"b"], tmp_path).lines == ['"a"\tfalse', '"b"\tfalse']
    with pytest.raises(NightmillError, match=r"Cannot send Locks .*lock.* --engine embedded"):
        run_job("local", Locks, [b"a"], tmp_path)
