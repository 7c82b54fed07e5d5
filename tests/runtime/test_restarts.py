"""`luigi` commands that are killed, interrupted, concurrent or out of disk space."""

import os
import re
import signal
import subprocess
import time

import pytest

from tests.support import make_luigi_command, read_output_text, read_rows, require, wait_until


def get_job_states(process):
    """Each job's state in the summary of a run that succeeds."""
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (0, "")
    return {line.split()[0]: line.split()[1] for line in output.splitlines()[1:]}


def list_leftover_files(directory):
    return list(directory.rglob(".*"))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_run_killed_after_one_part_resumes_at_that_job(start, tmp_path, workers):
    process = start("--mappers", 2, "--workers", workers, held="Second")
    if os.process_cpu_count() > 1:
        wait_until(lambda: list(tmp_path.glob(".out.nightmill/new/*")))
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert not (tmp_path / "out").exists()
    (tmp_path / "hold-Second").unlink()
    assert get_job_states(start("--workers", workers)) == {"First": "fresh", "Second": "ran"}
    assert read_output_text(tmp_path / "out") == (tmp_path / "in").read_text()
    assert list_leftover_files(tmp_path) == []


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("method", ["SIGTERM", "Ctrl-C", "SIGKILL to the parent alone"])
def test_a_stopped_run_keeps_the_old_output(start, tmp_path, workers, method):
    get_job_states(start())
    (tmp_path / "in").write_text("new\nwait\n")
    process = start("--workers", workers, held="Second")
    if method == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
    else:
        process.send_signal(getattr(signal, method.split()[0]))
    time.sleep(0.5)  # The job must still be blocked when the signal is handled.
    (tmp_path / "hold-Second").unlink()
    _, errors = process.communicate(timeout=60)  # Which also waits for the workers to go.
    assert process.returncode != 0
    assert len(read_rows(tmp_path / "out")) == 10
    if "SIGKILL" not in method:
        assert "Interrupted" in errors
        assert "Traceback" not in errors
        assert list_leftover_files(tmp_path) == []
    assert get_job_states(start()) == {"First": "fresh", "Second": "ran"}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_log_that_grows_in_mid_run_is_stale_for_the_next(start, tmp_path, workers):
    process = start("--workers", workers, held="First", task="Plain")
    with (tmp_path / "in").open("a") as log:
        log.write("late\n")
    (tmp_path / "hold-First").unlink()
    assert get_job_states(process) == {"First": "ran", "Second": "ran"}
    assert len(read_rows(tmp_path / "out")) == 10
    assert get_job_states(start()) == {"First": "ran", "Second": "ran"}
    assert len(read_rows(tmp_path / "out")) == 11


def test_a_log_that_is_rotated_in_mid_run_publishes_nothing(start, tmp_path):
    process = start(held="First")
    (tmp_path / "in").rename(tmp_path / "in.1")
    (tmp_path / "in").write_text("another log\n" * 20)
    (tmp_path / "hold-First").unlink()
    assert "in was replaced during the run" in process.communicate()[1]
    assert list((tmp_path / "out.steps").iterdir()) == []


def test_one_output_has_one_writer(start, tmp_path):
    first = start(held="Second")
    second = start("--mappers", 2)  # Another command line, which Luigi's own lock lets through.
    assert "nother run" in second.communicate()[1]
    assert second.returncode != 0
    same = start()
    assert "An earlier run of the same command is still going" in same.communicate()[1]
    assert same.returncode == 10
    (tmp_path / "hold-Second").unlink()
    assert get_job_states(first) == {"First": "ran", "Second": "ran"}
    assert len(read_rows(tmp_path / "out")) == 10
    assert list_leftover_files(tmp_path) == []


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("cat /dev/zero > disk/full", "No space left on device.*Free some space"),
        ("mount -o remount,ro disk", "Read-only file system.*Choose a --dest"),
    ],
)
def test_a_full_or_read_only_disk_keeps_the_old_output(tmp_path, fault, message):
    namespace = ["unshare", "--map-root-user", "--mount"]
    can_mount = subprocess.run([*namespace, "true"], capture_output=True).returncode == 0
    require(can_mount, "this needs unshare, to mount a small disk")
    script = f"""
        mkdir disk && mount -t tmpfs -o size=1m none disk
        echo old > in && "$@" && echo newer > in
        {fault} 2> /dev/null
        "$@" || cp -a disk left
    """
    count = make_luigi_command("WordCount", "--source", "in", "--dest", "disk/out")
    result = subprocess.run(
        [*namespace, "sh", "-c", script, "sh", *count], cwd=tmp_path, capture_output=True, text=True
    )
    assert re.search(message, result.stderr)
    assert "Traceback" not in result.stderr
    assert read_rows(tmp_path / "left/out") == [("old", "1")]
    assert list_leftover_files(tmp_path) == []
