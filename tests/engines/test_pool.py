import os
import subprocess
import sys

import psutil
import pytest

from tasks.engines.record import runner
from tasks.errors import JobError
from tests.support import ROOT, wait_until
from tests.support.engines import run_job, write_job

EVAL_JOB = """
    import os, sys, time
    from pathlib import Path

    class Evaluates(MRJob):
        def mapper(self, _, line):
            yield eval(line), "polars" in sys.modules
    """


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path / "evaluates.py", EVAL_JOB)


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_small_input_starts_no_process(job, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "IN_PROCESS_SECONDS", 600)
    output = run_job("embedded", job, [b"os.getpid()"] * 3, tmp_path)
    assert {line.split("\t")[0] for line in output.lines} == {str(os.getpid())}


def test_workers_are_new_processes_without_polars(job, tmp_path, use_pool, monkeypatch):
    for name in ("tasks.py", "selectors.py"):  # A user's files must not shadow a worker's imports.
        (tmp_path / name).write_text("raise ImportError")
    monkeypatch.chdir(tmp_path)
    output = run_job("embedded", job, [b"os.getpid()"] * 3, tmp_path)
    assert len(output.lines) == 3
    for pid, has_polars in (line.split("\t") for line in output.lines):
        assert (is_running(pid), has_polars) == (False, "false")


@pytest.mark.parametrize(
    ("failure", "message"),
    [(b"1 / 0", "ZeroDivisionError"), (b"os.kill(os.getpid(), 9)", "worker process ended.* -9")],
)
def test_a_failure_stops_the_other_workers(failure, message, job, tmp_path, use_pool):
    with pytest.raises(JobError, match=message):
        run_job("embedded", job, [failure, b"time.sleep(600)"], tmp_path)


def test_workers_die_with_their_parent(job, tmp_path):
    line = f"Path({str(tmp_path)!r}, f'pid-{{os.getpid()}}').touch() or time.sleep(600)".encode()
    script = (
        "from tasks.engines.record import runner; runner.IN_PROCESS_SECONDS = 0\n"
        "from tests.support.engines import run_job\n"
        f"run_job('embedded', {job!r}, [{line!r}] * 2, {str(tmp_path)!r}, ['--num-cores=2'])"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT) as parent:
        try:
            wait_until(lambda: len(list(tmp_path.glob("pid-*"))) == 2)
        finally:
            parent.kill()
    wait_until(lambda: not any(is_running(path.name[4:]) for path in tmp_path.glob("pid-*")))
