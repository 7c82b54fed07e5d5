"""Real one-machine Hadoop and Spark clusters for tests, listening on loopback only.

Run ``python -m tests.cluster start``, then give clients the variables from `get_environment`.
"""

from tests.cluster.clusters import run_cluster, start, stop
from tests.cluster.layout import HDFS_URL, LIBRARY_JAR, SPARK_URL, WORD_COUNT_JAR
from tests.cluster.tools import ClusterError, get_environment

__all__ = [
    "HDFS_URL",
    "LIBRARY_JAR",
    "SPARK_URL",
    "WORD_COUNT_JAR",
    "ClusterError",
    "get_environment",
    "run_cluster",
    "start",
    "stop",
]
