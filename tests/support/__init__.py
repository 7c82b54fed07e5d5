"""Running pipelines as users do, and reading what they publish."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import luigi
import pytest

from tasks.mapreduce import FreshnessMixin, MapReduceTask
from tasks.runtime.context import get_run_context
from tasks.runtime.messages import describe_error

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
LOCAL_ENGINES = ("embedded", "inline", "local")


class RunError(Exception):
    """A run did not finish. The text is what the user would have been told."""


_errors = []


@luigi.Task.event_handler(luigi.Event.FAILURE)
@luigi.Task.event_handler(luigi.Event.BROKEN_TASK)
def _record_error(task, error):
    _errors.append(error)


_succeeded = []


@luigi.Task.event_handler(luigi.Event.SUCCESS)
def _record_success(task):
    """Record `task`, unless it had nothing to do because its inputs were rebuilt unchanged."""
    record = task.get_run_record() if isinstance(task, MapReduceTask | FreshnessMixin) else None
    if record is None or record.run_id == get_run_context().id:
        _succeeded.append(getattr(task, "title", task.task_family))


def build(*tasks, **settings):
    """Run tasks in this process, and return the titles of the tasks that ran."""
    _errors.clear()
    _succeeded.clear()
    result = luigi.build(tasks, local_scheduler=True, detailed_summary=True, **settings)
    if result.status != luigi.LuigiStatusCode.SUCCESS:
        if _errors and not describe_error(_errors[0]):
            raise _errors[0]
        raise RunError(describe_error(_errors[0]) if _errors else result.summary_text)
    return list(_succeeded)


def make_luigi_command(task, *args, module="pipelines"):
    return [str(BIN / "luigi"), "--module", module, task, *map(str, args), "--local-scheduler"]


def run_luigi(task, *args, cwd, module="pipelines", env=None):
    """Run the `luigi` command in `cwd`, which has no luigi.cfg unless the test wrote one."""
    return subprocess.run(
        make_luigi_command(task, *args, module=module),
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=600,
    )


def read_output_text(dest):
    return "".join(part.read_bytes().decode() for part in sorted(Path(dest).glob("part-*")))


def read_rows(dest):
    """An output's rows, sorted, with values still escaped."""
    return sorted(tuple(line.split("\t")) for line in read_output_text(dest).split("\n")[:-1])


def read_manifest_json(dest):
    return json.loads(Path(dest, "_manifest.json").read_text())


def read_counters(dest):
    return read_manifest_json(dest)["counters"]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {seconds} s"
        time.sleep(0.02)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def require(condition, reason):
    """Skip the test unless `condition` holds. Under CI, which installs every tool, fail it."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def write_file(path, content, age_days=0):
    """Write `content` to `path`, creating its directory, with a modification time in the past."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content)
    if age_days:
        os.utime(path, (time.time() - age_days * 24 * 3600,) * 2)


def list_code_blocks(document, language):
    """Return the fenced code blocks of `language` in the Markdown file `document`."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / document).read_text(), re.DOTALL)


def run_shell(script, directory, env=None):
    """Run `script` with Nightmill's commands on the PATH. Return its output if it succeeds."""
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | (env or {})
    result = subprocess.run(
        ["sh", "-ec", script], cwd=directory, env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
