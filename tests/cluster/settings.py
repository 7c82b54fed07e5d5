"""Writes the settings of Hadoop, Spark and mrjob, which hold this checkout's absolute paths.

The defaults suit large clusters and long jobs. These suit two cores and jobs of a few seconds.
"""

import json
import shutil
import sys
from xml.sax.saxutils import escape

from tests.cluster import layout
from tests.cluster.layout import HADOOP_CONF, HADOOP_STATE, HOST, Port

ANY_PORT = f"{HOST}:0"
LOOPBACK_AGENT = f"-javaagent:{layout.AGENT_JAR}"
# Cuts the start-up work of a JVM, but slows a long job: benchmarks should override it.
QUICK_JIT = "-XX:TieredStopAtLevel=1"
# YARN puts a container's directory first on the class path; the class archive needs the jars first.
CONTAINER_OPTIONS = f"@{layout.JVM_OPTIONS} -cp {layout.HADOOP_LIB}/*:$CLASSPATH"
SPARK_JVM_OPTIONS = f"{QUICK_JIT} -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true"

CORE = {
    "fs.defaultFS": layout.HDFS_URL,
    "hadoop.tmp.dir": HADOOP_STATE / "data",
    # A client of a stopped cluster fails in seconds.
    "ipc.client.connect.max.retries": 10,
    "ipc.client.connect.retry.interval": 200,
}

HDFS = {
    "dfs.replication": 1,
    "dfs.namenode.http-address": Port.NAMENODE_WEB.address,
    "dfs.namenode.fs-limits.min-block-size": 0,
    "dfs.namenode.edits.noeditlogchannelflush": "true",
    "dfs.datanode.hostname": "localhost",
    "dfs.datanode.address": ANY_PORT,
    "dfs.datanode.http.address": ANY_PORT,
    "dfs.datanode.ipc.address": ANY_PORT,
    "dfs.heartbeat.interval": 1,
    # Closing a file waits this long whenever the NameNode has yet to hear of its last block.
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 10,
    "dfs.client.block.write.locateFollowingBlock.retries": 11,
}

YARN = {
    "yarn.resourcemanager.hostname": HOST,
    "yarn.resourcemanager.address": Port.RESOURCE_MANAGER.address,
    "yarn.resourcemanager.webapp.address": Port.RESOURCE_MANAGER_WEB.address,
    "yarn.resourcemanager.scheduler.address": Port.SCHEDULER.address,
    "yarn.resourcemanager.resource-tracker.address": Port.TRACKER.address,
    "yarn.resourcemanager.admin.address": ANY_PORT,
    "yarn.resourcemanager.connect.max-wait.ms": 30_000,
    "yarn.resourcemanager.connect.retry-interval.ms": 1000,
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
    "yarn.client.application-client-protocol.poll-interval-ms": 50,
    "yarn.node-attribute.fs-store.root-dir": (HADOOP_STATE / "node-attributes").as_uri(),
    "yarn.scheduler.minimum-allocation-mb": 256,
    "yarn.scheduler.maximum-allocation-mb": 4096,
    "yarn.nodemanager.hostname": "localhost",
    "yarn.nodemanager.localizer.address": ANY_PORT,
    "yarn.nodemanager.webapp.address": ANY_PORT,
    "yarn.nodemanager.aux-services": "mapreduce_shuffle",
    "yarn.nodemanager.resource.memory-mb": 6144,
    "yarn.nodemanager.vmem-check-enabled": "false",
    "yarn.nodemanager.pmem-check-enabled": "false",
    "yarn.nodemanager.container-monitor.enabled": "false",
    "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
    # Logs are both where mrjob looks for them and where `yarn logs` does.
    "yarn.nodemanager.log-dirs": HADOOP_STATE / "logs" / "userlogs",
    "yarn.log-aggregation-enable": "true",
    "yarn.log-aggregation.enable-local-cleanup": "false",
}

SCHEDULER = {
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": 100,
    "yarn.scheduler.capacity.maximum-am-resource-percent": 0.5,
    "yarn.scheduler.capacity.node-locality-delay": -1,
}

MAPREDUCE = {
    "mapreduce.framework.name": "yarn",
    "mapreduce.application.classpath": HADOOP_CONF,
    "mapreduce.jobhistory.address": Port.HISTORY.address,
    "mapreduce.jobhistory.webapp.address": Port.HISTORY_WEB.address,
    "mapreduce.jobhistory.admin.address": ANY_PORT,
    "mapreduce.shuffle.port": 0,
    "mapreduce.client.submit.file.replication": 1,
    "mapreduce.client.completion.pollinterval": 100,
    "mapreduce.client.progressmonitor.pollinterval": 100,
    "mapreduce.job.reduce.slowstart.completedmaps": 1,
    "mapreduce.map.maxattempts": 2,
    "mapreduce.map.memory.mb": 1024,
    "mapreduce.map.java.opts": QUICK_JIT,
    "mapreduce.admin.map.child.java.opts": CONTAINER_OPTIONS,
    "mapreduce.reduce.maxattempts": 2,
    "mapreduce.reduce.memory.mb": 1024,
    "mapreduce.reduce.java.opts": QUICK_JIT,
    "mapreduce.admin.reduce.child.java.opts": CONTAINER_OPTIONS,
    "yarn.app.mapreduce.am.resource.mb": 512,
    "yarn.app.mapreduce.am.command-opts": f"-Xmx400m {QUICK_JIT}",
    "yarn.app.mapreduce.am.admin-command-opts": f"{CONTAINER_OPTIONS} {LOOPBACK_AGENT}",
    "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 50,
}

SPARK = {
    "spark.master": layout.SPARK_URL,
    "spark.master.rest.enabled": "false",
    "spark.driver.host": HOST,
    "spark.driver.bindAddress": HOST,
    "spark.driver.extraJavaOptions": SPARK_JVM_OPTIONS,
    "spark.executor.extraJavaOptions": SPARK_JVM_OPTIONS,
    "spark.local.dir": layout.SPARK_STATE / "local",
    "spark.locality.wait": 0,
    "spark.task.maxFailures": 2,
    "spark.ui.port": 0,  # It listens on SPARK_LOCAL_IP.
}


def write_hadoop() -> None:
    shutil.copytree(layout.SOURCE / "conf", HADOOP_CONF, dirs_exist_ok=True)
    # The daemons require these directories of web pages, which their jars lack.
    for name in ("hdfs", "datanode", "static"):
        (HADOOP_CONF / "webapps" / name).mkdir(parents=True, exist_ok=True)
    files = {
        "core-site": CORE,
        "hdfs-site": HDFS,
        "yarn-site": YARN,
        "mapred-site": MAPREDUCE,
        "capacity-scheduler": SCHEDULER,
    }
    for file, settings in files.items():
        properties = "".join(
            f"  <property><name>{name}</name><value>{escape(str(value))}</value></property>\n"
            for name, value in settings.items()
        )
        (HADOOP_CONF / f"{file}.xml").write_text(f"<configuration>\n{properties}</configuration>\n")


def write_jvm_options(class_archive_option: str) -> None:
    """Write the options that every Hadoop JVM reads as it starts."""
    options = [
        class_archive_option,
        "-XX:+UseSerialGC",
        "-XX:-UsePerfData",
        "-Djava.net.preferIPv4Stack=true",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        # mrjob takes any warning for a failure, or for part of a listing.
        "-Xlog:disable",
        "--enable-native-access=ALL-UNNAMED",
        "--sun-misc-unsafe-memory-access=allow",
    ]
    layout.JVM_OPTIONS.write_text("\n".join(options) + "\n")


def write_spark() -> None:
    layout.SPARK_CONF.mkdir(parents=True, exist_ok=True)
    lines = "".join(f"{name} {value}\n" for name, value in SPARK.items())
    (layout.SPARK_CONF / "spark-defaults.conf").write_text(lines)


def write_mrjob() -> None:
    runners = {
        "hadoop": {"python_bin": [sys.executable]},
        "spark": {
            "python_bin": [sys.executable],
            "spark_master": layout.SPARK_URL,
            "spark_tmp_dir": f"{layout.HDFS_URL}/tmp/mrjob-spark",
        },
    }
    layout.MRJOB_CONF.write_text(json.dumps({"runners": runners}, indent=2) + "\n")
