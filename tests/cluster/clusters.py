"""Starts and stops each cluster as a whole. A start leaves a healthy cluster alone."""

import getpass
import http.client
import json
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from filelock import FileLock

from tests.cluster import class_archive, layout, settings
from tests.cluster.build import build
from tests.cluster.daemon import Daemon
from tests.cluster.layout import HADOOP_STATE, HOST, SPARK_STATE, Port
from tests.cluster.tools import ClusterError, find_spark_home, run

START_SECONDS = 180


def _make_hadoop_daemon(launcher: str, name: str) -> Daemon:
    options = f"{settings.LOOPBACK_AGENT} -Djava.io.tmpdir={HADOOP_STATE}"
    return Daemon(name, [launcher, name], HADOOP_STATE, {"HADOOP_OPTS": options})


def _make_spark_daemon(name: str, *arguments: str) -> Daemon:
    main = f"org.apache.spark.deploy.{name}.{name.title()}"
    variables = {
        "SPARK_DAEMON_JAVA_OPTS": settings.SPARK_JVM_OPTIONS,
        "SPARK_WORKER_DIR": str(SPARK_STATE / "work"),
    }
    return Daemon(name, ["spark-class", main, "--host", HOST, *arguments], SPARK_STATE, variables)


DAEMONS = {
    "hadoop": [
        _make_hadoop_daemon("hdfs", "namenode"),
        _make_hadoop_daemon("hdfs", "datanode"),
        _make_hadoop_daemon("yarn", "resourcemanager"),
        _make_hadoop_daemon("yarn", "nodemanager"),
        _make_hadoop_daemon("mapred", "historyserver"),
    ],
    "spark": [
        _make_spark_daemon(
            "master", "--port", f"{Port.SPARK_MASTER}", "--webui-port", f"{Port.SPARK_MASTER_WEB}"
        ),
        _make_spark_daemon("worker", "--webui-port", "0", "-c", "2", "-m", "4g", layout.SPARK_URL),
    ],
}


def start(cluster: str) -> None:
    """Start "hadoop" or "spark" with no data, unless it is running, and wait until it is ready."""
    with _lock():
        if all(daemon.get_pid() for daemon in DAEMONS[cluster]):
            return
        _stop(cluster)
        directory = layout.STATE / cluster
        if directory.exists():
            shutil.rmtree(directory)
        directory.mkdir(parents=True)
        settings.write_mrjob()
        try:
            {"hadoop": _start_hadoop, "spark": _start_spark}[cluster]()
        except BaseException:
            _stop(cluster)
            raise


def stop(cluster: str) -> None:
    """Stop "hadoop" or "spark" and its jobs. The logs stay until the next start."""
    with _lock():
        _stop(cluster)


@contextmanager
def run_cluster(cluster: str) -> Iterator[None]:
    """Have a cluster running, and stop it afterwards unless it was running already."""
    was_running = all(daemon.get_pid() for daemon in DAEMONS[cluster])
    start(cluster)
    try:
        yield
    finally:
        if not was_running:
            stop(cluster)


def _lock() -> FileLock:
    layout.ROOT.mkdir(parents=True, exist_ok=True)
    return FileLock(layout.ROOT / "lock")


def _stop(cluster: str) -> None:
    for daemon in reversed(DAEMONS[cluster]):
        daemon.stop()


def _start_hadoop() -> None:
    _require_free_ports([port for port in Port if port < Port.SPARK_MASTER])
    build()
    settings.write_hadoop()
    class_archive.configure()
    run("hdfs", "namenode", "-format", "-nonInteractive")
    _launch("hadoop", _is_hadoop_ready)
    run("hadoop", "fs", "-mkdir", "-p", "/tmp", f"/user/{getpass.getuser()}")
    if not class_archive.ARCHIVE.exists():
        class_archive.create()


def _start_spark() -> None:
    if not find_spark_home():
        raise ClusterError('The Spark test cluster needs PySpark: pip install ".[spark]"')
    _require_free_ports([Port.SPARK_MASTER, Port.SPARK_MASTER_WEB])
    settings.write_spark()
    _launch("spark", lambda: _fetch_json(Port.SPARK_MASTER_WEB, "/json/")["aliveworkers"] > 0)


def _is_hadoop_ready() -> bool:
    query = "/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
    hdfs = _fetch_json(Port.NAMENODE_WEB, query)["beans"]
    yarn = _fetch_json(Port.RESOURCE_MANAGER_WEB, "/ws/v1/cluster/metrics")["clusterMetrics"]
    _fetch_json(Port.HISTORY_WEB, "/ws/v1/history/info")
    return any(bean["CapacityTotal"] > 0 for bean in hdfs) and yarn["totalMB"] > 0


def _require_free_ports(ports: list[Port]) -> None:
    for port in ports:
        try:
            socket.create_server((HOST, port)).close()
        except OSError as error:
            raise ClusterError(
                f"{port.address} is in use. Is another checkout's test cluster running?"
            ) from error


def _launch(cluster: str, is_ready: Callable[[], bool]) -> None:
    for daemon in DAEMONS[cluster]:
        daemon.start()
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.25)
        for daemon in DAEMONS[cluster]:
            if not daemon.get_pid():
                log_tail = daemon.log.read_text(errors="replace")[-3000:]
                raise ClusterError(f"The {daemon.name} stopped. {daemon.log} ends:\n{log_tail}")
        try:
            if is_ready():
                return
        except OSError, ValueError, KeyError, http.client.HTTPException:
            continue
    raise ClusterError(f"Not ready after {START_SECONDS} s. See {layout.STATE / cluster}/*.log")


def _fetch_json(port: Port, path: str) -> Any:
    with closing(http.client.HTTPConnection(HOST, port, timeout=10)) as connection:
        connection.request("GET", path, headers={"Accept": "application/json"})
        return json.load(connection.getresponse())
