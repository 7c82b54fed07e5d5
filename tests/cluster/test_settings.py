"""Errors in the setup of a cluster engine. These tests need no cluster."""

import sys
import tarfile

import pytest
from luigi.configuration import get_config

from pipelines import WordCount
from tasks.engines.clusters import pack
from tests.support import RunError, build


@pytest.mark.parametrize(
    ("engine", "options", "message"),
    [
        ("hadoop", {}, "Install Hadoop 3's client"),
        ("hadoop", {"hadoop_bin": "/no/hadoop"}, "hadoop_bin is /no/hadoop, which is not a"),
        ("spark", {"spark_submit_bin": sys.executable}, "Install a JDK"),
        ("spark", {"master": "yarn"}, r"\[mrjob_spark\] in luigi.cfg has no option master"),
        ("hadoop", {"jobconf": "{a: 1}"}, r"\[mrjob_hadoop\] jobconf in luigi.cfg is not JSON"),
    ],
)
def test_an_error_names_its_remedy(engine, options, message, tmp_path, monkeypatch):
    (tmp_path / "in").write_text("a")
    (tmp_path / "mrjob.conf").write_text("{}")
    monkeypatch.setenv("MRJOB_CONF", str(tmp_path / "mrjob.conf"))
    homes = ["JAVA_HOME", "SPARK_HOME", "HADOOP_HOME", "HADOOP_PREFIX", "HADOOP_INSTALL"]
    for name in (*homes, "HADOOP_CONF_DIR", "PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    get_config().read_dict({f"mrjob_{engine}": options})
    try:
        with pytest.raises(RunError, match=message):
            build(WordCount(source=tmp_path / "in", dest=tmp_path / "out", engine=engine))
    finally:
        get_config().remove_section(f"mrjob_{engine}")


def test_packing_follows_requirements_and_names_a_missing_library(tmp_path, monkeypatch):
    pack.pack_libraries(tmp_path / "a.tar.gz", pack.resolve_requirements(["jinja2"]))
    with tarfile.open(tmp_path / "a.tar.gz") as archive:
        assert {"jinja2/__init__.py", "markupsafe/__init__.py"} <= set(archive.getnames())
    for requirement, has_aiohttp in (("fsspec", False), ("fsspec[http]", True)):
        names = {library.name for library in pack.resolve_requirements([requirement])}
        assert ("aiohttp" in names) == has_aiohttp
    monkeypatch.setattr(sys, "argv", ["pack", str(tmp_path / "b.tar"), "absent"])
    with pytest.raises(SystemExit, match=r"^absent is not installed here"):
        pack.main()
    assert [path.name for path in tmp_path.iterdir()] == ["a.tar.gz"]
