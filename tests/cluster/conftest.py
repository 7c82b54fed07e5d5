import os
import subprocess
import sys
import uuid

import pytest

from tasks.filesystems import get_file_system
from tests import cluster as clusters


@pytest.fixture(scope="session")
def hadoop_running():
    with clusters.run_cluster("hadoop"):
        yield


@pytest.fixture(scope="session")
def spark_running():
    with clusters.run_cluster("spark"):
        yield


@pytest.fixture
def hadoop(hadoop_running, monkeypatch):
    """Use the test clusters, and assert that this process leaves no temporary directory."""
    for name, value in clusters.get_environment().items():
        monkeypatch.setenv(name, value)
    yield "hadoop"
    hdfs = get_file_system(clusters.HDFS_URL).client
    for parent in ("/user/*/tmp/mrjob", "/tmp/mrjob-spark"):
        assert not hdfs.glob(f"{parent}/nightmill-*/*-{os.getpid()}-*")


@pytest.fixture
def spark(hadoop, spark_running):
    return "spark"


@pytest.fixture(params=["hadoop", "spark"])
def cluster(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def hdfs(hadoop):
    """The URL of an empty directory on HDFS."""
    url = f"{clusters.HDFS_URL}/tmp/test-{uuid.uuid4().hex}"
    get_file_system(url).make_directory(url)
    yield url
    get_file_system(url).remove(url)


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """A Python with neither Nightmill nor any library."""
    directory = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
    python = str(directory / "bin/python")
    for module in ("tasks", "mrjob", "polars"):
        assert subprocess.run([python, "-c", f"import {module}"], cwd=directory).returncode
    return python
