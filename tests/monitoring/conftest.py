import json
import os
import signal
import subprocess
from contextlib import suppress

import pytest

from pipelines.cli import main
from tests.support import ROOT, make_luigi_command, wait_until


@pytest.fixture(autouse=True)
def history_directory(tmp_path, monkeypatch):
    """Run each test in its own directory, with an empty history."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state/nightmill"


@pytest.fixture
def list_runs(capsys):
    """Return a function that gives the result of `nightmill runs --json`."""

    def list_runs(*options):
        capsys.readouterr()
        assert main(["runs", "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    return list_runs


@pytest.fixture
def start_run(tmp_path):
    """Return a function that starts `luigi` on a sample task and, if `gated`, awaits the gate."""
    processes = []
    # A background job ignores SIGINT, which its children would inherit.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)

    def start_run(task, *options, scheduler=None, gated=False):
        arguments = make_luigi_command(task, *options, module="tests.monitoring.sample_tasks")
        if scheduler:
            arguments[-1] = f"--scheduler-url={scheduler.url}"
        if gated:
            (tmp_path / "reached").unlink(missing_ok=True)
            (tmp_path / "gate").touch()
        process = subprocess.Popen(
            arguments,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        processes.append(process)
        if gated:
            wait_until(lambda: (tmp_path / "reached").exists() or process.poll() is not None)
            assert process.poll() is None, process.stderr.read()
        return process

    yield start_run
    signal.signal(signal.SIGINT, previous_handler)
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.stderr.close()
        process.wait()
