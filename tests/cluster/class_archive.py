"""Archives Hadoop's parsed classes (AppCDS), since a small job is mostly JVMs starting up.

On the first start every JVM lists the classes it loads, and one job runs to exercise them all.
Later JVMs map the archive made from those lists.
"""

import re

from tests.cluster import layout, settings
from tests.cluster.tools import run

ARCHIVE = layout.ROOT / "hadoop.jsa"
LISTS = layout.HADOOP_STATE


def configure() -> None:
    """Have new JVMs use the archive, or list their classes if there is none yet."""
    if ARCHIVE.exists():
        settings.write_jvm_options(f"-XX:SharedArchiveFile={ARCHIVE}")
    else:
        settings.write_jvm_options(f"-XX:DumpLoadedClassList={LISTS}/%p.classes")


def create() -> None:
    """Make the archive with the help of a running cluster."""
    (streaming,) = layout.HADOOP_LIB.glob("hadoop-streaming-*.jar")
    job = ["-input", "/warm-up", "-output", "/warm-up/out", "-mapper", "cat", "-reducer", "cat"]
    run("hadoop", "fs", "-mkdir", "/warm-up")
    run("hadoop", "fs", "-put", layout.SOURCE / "pom.xml", "/warm-up")
    run("hadoop", "jar", streaming, "-D", "mapreduce.job.maps=1", *job)
    run("hadoop", "fs", "-rm", "-r", "/warm-up")

    merged = LISTS / "classes"
    merged.write_text("\n".join(_read_class_lists()) + "\n")
    partial = ARCHIVE.with_suffix(".partial")
    options = [f"-XX:SharedClassListFile={merged}", f"-XX:SharedArchiveFile={partial}"]
    run("java", "-Xshare:dump", *options, "-cp", f"{layout.HADOOP_LIB}/*")
    partial.replace(ARCHIVE)
    configure()


def _read_class_lists() -> dict[str, None]:
    # A running JVM may be part way through its last line. Ids mean nothing outside their list.
    return dict.fromkeys(
        re.sub(r" id: \d+$", "", line)
        for path in LISTS.glob("*.classes")
        for line in path.read_text().splitlines()[:-1]
        if " source: " not in line and not line.startswith("@cp")
    )
