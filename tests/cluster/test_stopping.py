"""A stopped run stops its cluster job."""

import getpass
import json
import signal
import subprocess
import urllib.request
from pathlib import Path

import psutil
import pytest

from tasks.filesystems import get_file_system
from tests.cluster import HDFS_URL
from tests.cluster.layout import Port
from tests.support import make_luigi_command, wait_until

pytestmark = pytest.mark.cluster


def get_latest_application():
    url = f"http://{Port.RESOURCE_MANAGER_WEB.address}/ws/v1/cluster/apps"
    request = urllib.request.Request(url, headers={"Accept": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        applications = [
            app for app in json.load(response)["apps"]["app"] if "Endless" in app["name"]
        ]
    return max(applications, key=lambda app: app["id"])


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("engine", "workers"), [("hadoop", 1), ("hadoop", 2), ("spark", 1)])
def test_sigterm_kills_the_job(engine, workers, request, tmp_path):
    request.getfixturevalue(engine)
    (tmp_path / "in").write_text(f"{(marker := tmp_path / 'pid')}\n")
    job = f"{Path(__file__).with_name('jobs.py')}:Endless"
    options = ["--job", job, "--source", "in", "--dest", "out", "--workers", workers]
    with subprocess.Popen(
        make_luigi_command("RunJob", *options, "--engine", engine), cwd=tmp_path
    ) as luigi:
        try:
            wait_until(lambda: marker.exists() and marker.read_text(), 300)
            task = psutil.Process(int(marker.read_text()))
            started = [psutil.Process(luigi.pid), *psutil.Process(luigi.pid).children(True)]
        finally:
            luigi.send_signal(signal.SIGTERM)
    assert luigi.returncode
    wait_until(lambda: all(map(has_ended, [task, *started])))
    if engine == "hadoop":
        assert get_latest_application()["state"] == "KILLED"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "pid"]
    parent = f"/user/{getpass.getuser()}/tmp/mrjob" if engine == "hadoop" else "/tmp/mrjob-spark"
    for process in started:
        assert not get_file_system(HDFS_URL).client.glob(f"{parent}/*/*-{process.pid}-*")
