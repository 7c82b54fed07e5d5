"""Builds the Hadoop home and the test jars, again only when their sources or the JDK change."""

import hashlib
import shutil

from tests.cluster import class_archive, layout
from tests.cluster.tools import ClusterError, find_java_home, run

DIGEST_FILE = layout.ROOT / "built-from"


def build() -> None:
    sources = [layout.SOURCE / "pom.xml", *sorted(layout.SOURCE.glob("java/**/*.java"))]
    contents = [path.read_bytes() for path in [*sources, find_java_home() / "release"]]
    digest = hashlib.sha256(b"".join([bytes(layout.ROOT), *contents])).hexdigest()
    if not DIGEST_FILE.exists() or DIGEST_FILE.read_text() != digest:
        _run_maven()
        DIGEST_FILE.write_text(digest)
    launchers = layout.HADOOP_HOME / "bin"
    launchers.mkdir(exist_ok=True)
    for name in ("hadoop", "hdfs", "mapred", "yarn"):
        shutil.copy(layout.SOURCE / "bin" / "hadoop", launchers / name)


def _run_maven() -> None:
    if not shutil.which("mvn"):
        raise ClusterError("Building the Hadoop test cluster needs Maven. Install `maven`.")
    DIGEST_FILE.unlink(missing_ok=True)
    class_archive.ARCHIVE.unlink(missing_ok=True)
    for directory in (layout.HADOOP_HOME, layout.JARS, layout.ROOT / "maven"):
        if directory.exists():
            shutil.rmtree(directory)
    run("mvn", "--batch-mode", "--quiet", "--file", layout.SOURCE / "pom.xml", "package")
