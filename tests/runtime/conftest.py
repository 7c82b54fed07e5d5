import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import make_luigi_command, wait_until


@pytest.fixture
def start(tmp_path, tmp_path_factory):
    """Starts `gated.Second` on the file `in`, and waits until the job `held` is in mid-run."""
    shutil.copy(Path(__file__).with_name("gated.py"), tmp_path)
    (tmp_path / "in").write_text("some lines\n" * 9 + "wait\n")
    processes = []
    # Luigi locks a command line, and tests on other workers run the same ones.
    lock_option = f"--lock-pid-dir={tmp_path_factory.mktemp('pids')}"

    def start(*options, held=None, task="Second", scheduler=None):
        if held:
            (tmp_path / f"hold-{held}").touch()
        location_options = ("--source", "in", "--dest", "out") if task == "Second" else ()
        arguments = make_luigi_command(
            task, *location_options, *options, lock_option, module="gated"
        )
        if scheduler:
            arguments[-1] = f"--scheduler-url={scheduler}"
        processes.append(
            subprocess.Popen(
                ["env", "--default-signal=INT", *arguments],
                cwd=tmp_path,
                env=os.environ | {"PYTHONPATH": str(tmp_path)},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                process_group=0,
            )
        )
        if held:
            wait_until((tmp_path / f"hold-{held}.reached").exists)
        return processes[-1]

    yield start
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
