"""Finding a NameNode."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tasks.errors import NightmillError
from tasks.filesystems import get_file_system
from tasks.filesystems.urls import qualify_url
from tests.cluster import HDFS_URL
from tests.cluster.conftest import hadoop, hadoop_running, hdfs

__all__ = ["hadoop", "hadoop_running", "hdfs"]


@pytest.fixture
def configure_hadoop(tmp_path, monkeypatch):
    def configure(file_name, properties):
        monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
        elements = "".join(
            f"<property><name>{name}</name><value>{value}</value></property>"
            for name, value in properties.items()
        )
        Path(tmp_path, file_name).write_text(f"<configuration>{elements}</configuration>")

    return configure


def test_a_url_without_a_host_uses_the_default_file_system(configure_hadoop):
    configure_hadoop("core-site.xml", {"fs.defaultFS": "hdfs://Prod/"})
    assert qualify_url("hdfs:///logs") == "hdfs://Prod/logs"
    configure_hadoop("core-site.xml", {"fs.defaultFS": "file:///"})
    with pytest.raises(NightmillError, match="names no NameNode"):
        get_file_system("hdfs:///logs")


def test_an_unreachable_namenode_is_reported_without_retries(monkeypatch):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        port = closed_socket.getsockname()[1]
        monkeypatch.setattr("tasks.filesystems.hadoop_config.DEFAULT_NAMENODE_PORT", port)
        for url in (f"hdfs://127.0.0.1:{port}/a", "hdfs://127.0.0.1/a"):
            with pytest.raises(NightmillError, match=f"no HDFS NameNode answers at .*:{port}"):
                get_file_system(url)


def test_missing_libraries_are_named_with_their_extras():
    script = """
import sys
from tasks.filesystems import get_file_system
sys.modules["hdfs_native"] = sys.modules["s3fs"] = None
for url in ("hdfs://127.0.0.1:1/a", "s3://logs/a"):
    try:
        get_file_system(url)
    except Exception as error:
        print(error)
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert [line.rpartition(" ")[2] for line in lines] == ["'nightmill[hadoop]'", "'nightmill[s3]'"]


@pytest.mark.cluster
@pytest.mark.parametrize("authority", ["ProdCluster", "127.0.0.1"])
def test_an_authority_without_a_port(hdfs, configure_hadoop, monkeypatch, authority):
    address = HDFS_URL.removeprefix("hdfs://")
    port = int(address.rpartition(":")[2])
    monkeypatch.setattr("tasks.filesystems.hadoop_config.DEFAULT_NAMENODE_PORT", port)
    nameservice = {
        "dfs.nameservices": "ProdCluster",
        "dfs.ha.namenodes.ProdCluster": "nn1",
        "dfs.namenode.rpc-address.ProdCluster.nn1": address,
    }
    configure_hadoop("hdfs-site.xml", nameservice)
    url = hdfs.replace(address, authority)
    assert get_file_system(url).stat(url).type == "directory"
