"""Finds Java and Spark, and runs commands in the environment that the clusters' clients need."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from tests.cluster import layout

JAVA_VERSION = 25


class ClusterError(Exception):
    """A cluster cannot be built or started. The message says what to do."""


def find_java_home() -> Path:
    """Return the first recent enough JDK among JAVA_HOME, the PATH and /usr/lib/jvm."""
    homes = [Path(home)] if (home := os.environ.get("JAVA_HOME")) else []
    if java := shutil.which("java"):
        homes.append(Path(java).resolve().parents[1])
    for candidate in [*homes, *sorted(Path("/usr/lib/jvm").glob("*"))]:
        release = candidate / "release"
        if release.exists() and (candidate / "bin" / "javac").exists():
            version = re.search(r'JAVA_VERSION="(\d+)', release.read_text())
            if version and int(version[1]) >= JAVA_VERSION:
                return candidate
    raise ClusterError(
        f"The test clusters need a JDK {JAVA_VERSION}. Install one, such as Temurin "
        f"{JAVA_VERSION} or openjdk-{JAVA_VERSION}-jdk-headless, or point JAVA_HOME at it."
    )


def find_spark_home() -> Path | None:
    """Return the installed PySpark package, which holds a whole Spark."""
    spec = find_spec("pyspark")
    return Path(spec.origin).parent if spec and spec.origin else None


def get_environment() -> dict[str, str]:
    """Return the variables to add to a process's own so that it uses the test clusters."""
    java = find_java_home()
    directories = [layout.HADOOP_HOME / "bin", java / "bin"]
    variables = {
        "JAVA_HOME": java,
        "HADOOP_HOME": layout.HADOOP_HOME,
        "HADOOP_CONF_DIR": layout.HADOOP_CONF,
        "HADOOP_LOG_DIR": layout.HADOOP_STATE / "logs",
        "MRJOB_CONF": layout.MRJOB_CONF,
    }
    if spark := find_spark_home():
        directories.append(spark / "bin")
        variables |= {
            "SPARK_HOME": spark,
            "SPARK_CONF_DIR": layout.SPARK_CONF,
            "SPARK_LOCAL_IP": layout.HOST,
            "PYSPARK_PYTHON": sys.executable,
        }
    variables["PATH"] = os.pathsep.join(
        dict.fromkeys([*map(str, directories), *os.get_exec_path()])
    )
    return {name: str(value) for name, value in variables.items()}


def run(*command: str | Path) -> None:
    """Run a command, showing its output only if it fails."""
    result = subprocess.run(
        command,
        env=os.environ | get_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode:
        raise ClusterError(f"{' '.join(map(str, command))} failed:\n{result.stdout[-4000:]}")
