"""The settings in this machine's `core-site.xml` and `hdfs-site.xml` that locate a NameNode."""

import os
import re
from pathlib import Path
lazy from xml.etree import ElementTree

DEFAULT_NAMENODE_PORT = 8020


def read_hadoop_config() -> dict[str, str]:
    """Return the properties in the first Hadoop configuration directory that has any."""
    home = os.environ.get("HADOOP_HOME")
    candidates = (
        os.environ.get("HADOOP_CONF_DIR"),
        home and f"{home}/etc/hadoop",
        "/etc/hadoop/conf",
    )
    for directory in filter(None, candidates):
        paths = [Path(directory, name) for name in ("core-site.xml", "hdfs-site.xml")]
        if existing_paths := [path for path in paths if path.is_file()]:
            return {
                element.findtext("name", "").strip(): element.findtext("value", "").strip()
                for path in existing_paths
                for element in ElementTree.parse(path).iter("property")
            }
    return {}


def resolve_namenode(authority: str, config: dict[str, str]) -> tuple[str, int | None]:
    """Return the host and port for the authority of an HDFS URL, as Hadoop's client finds them.

    A high-availability nameservice, whose name is case-sensitive, is returned without a port.

    >>> config = {"dfs.ha.namenodes.Prod": "a,b", "dfs.namenode.rpc-address.Logs": "nn:9000"}
    >>> [resolve_namenode(name, config) for name in ("Prod", "Logs", "nn", "[::1]:9000")]
    [('Prod', None), ('nn', 9000), ('nn', 8020), ('[::1]', 9000)]
    """
    authority = authority.rpartition("@")[2]
    if f"dfs.ha.namenodes.{authority}" in config:
        return authority, None
    address = config.get(f"dfs.namenode.rpc-address.{authority}", authority)
    if match := re.fullmatch(r"(.+):(\d+)", address):
        return match[1], int(match[2])
    return address, DEFAULT_NAMENODE_PORT
