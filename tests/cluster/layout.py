"""Where the clusters keep their files and listen, named once for the settings and their clients."""

from enum import IntEnum, auto
from pathlib import Path

SOURCE = Path(__file__).resolve().parent
ROOT = SOURCE.parents[1] / "build" / "cluster"

HADOOP_HOME = ROOT / "hadoop"
HADOOP_CONF = HADOOP_HOME / "conf"
HADOOP_LIB = HADOOP_HOME / "lib"
JVM_OPTIONS = HADOOP_CONF / "jvm.options"
SPARK_CONF = ROOT / "spark-conf"
MRJOB_CONF = ROOT / "mrjob.conf"

JARS = ROOT / "jars"
WORD_COUNT_JAR = JARS / "nightmill.jar"
LIBRARY_JAR = JARS / "nightmill-library.jar"
AGENT_JAR = JARS / "nightmill-agent.jar"

PIDS = ROOT / "pids"
# Each cluster's data and logs, emptied when it starts.
STATE = ROOT / "state"
HADOOP_STATE = STATE / "hadoop"
SPARK_STATE = STATE / "spark"

HOST = "127.0.0.1"


class Port(IntEnum):
    """Fixed ports, clear of both a real installation's and those that the kernel hands out."""

    NAMENODE = 28020
    NAMENODE_WEB = auto()
    RESOURCE_MANAGER = auto()
    RESOURCE_MANAGER_WEB = auto()
    SCHEDULER = auto()
    TRACKER = auto()
    HISTORY = auto()
    HISTORY_WEB = auto()
    SPARK_MASTER = auto()
    SPARK_MASTER_WEB = auto()

    @property
    def address(self) -> str:
        return f"{HOST}:{self.value}"


HDFS_URL = f"hdfs://{Port.NAMENODE.address}"
SPARK_URL = f"spark://{Port.SPARK_MASTER.address}"
