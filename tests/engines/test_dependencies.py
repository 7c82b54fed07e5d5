"""Whatever a job really depends on makes its output stale, and nothing else does."""

import hashlib
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from luigi.configuration import get_config

from tasks.engines.dependencies import find_dependency_change, record_dependencies
from tasks.engines.interface import JobRequest, JobResult
from tasks.jobcode import observer
from tasks.jobcode.loader import JobCode
from tasks.jobcode.versions import AccessKind
from tests.support import ROOT, write_file
from tests.support.engines import run_job, write_job

SECRET = "hunter2"
JOB = """
    import importlib, os, tempfile
    from pathlib import Path
    import fake_package, shared_helper

    DATA = Path({data!r})
    AT_IMPORT = (DATA / "at-import").read_text(), os.environ.get("AT_IMPORT")

    class Depends(MRJob):
        def mapper_init(self):
            importlib.import_module("plug" + "in")
            self.rate = (DATA / "rates").read_text()
            os.listdir(DATA / "listed")
            try:
                open(DATA / "optional")
            except FileNotFoundError:
                pass
            # None of these is a dependency.
            dict(os.environ), os.environ.copy(), os.path.expanduser("~")
            with tempfile.TemporaryDirectory() as directory, open(DATA / "log", "a") as log:
                Path(directory, "x").write_text("x")
                print(Path(directory, "x").read_text(), file=log)

        def mapper(self, _, line):
            yield self.rate, os.getenv("TOKEN", "")[:1] + str("UNSET" in os.environ)
    """


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A job with one dependency of each kind."""
    files = {
        "data/at-import": "1",
        "data/rates": "1",
        "data/listed/a": "",
        "lib/shared_helper.py": "import indirect",
        "lib/indirect.py": "X = 1",
        "lib/plugin.py": "X = 1",
        "lib/unused.py": "",
        "site-packages/fake_package/__init__.py": "",
        "site-packages/fake-1.dist-info/METADATA": "Name: fake\nVersion: 1\n",
        "site-packages/fake-1.dist-info/RECORD": "fake_package/__init__.py,,\n",
    }
    for name, content in files.items():
        write_file(tmp_path / name, content)
    write_conf(tmp_path, cmdenv={"KEY": SECRET})
    paths = [str(tmp_path / "lib"), str(tmp_path / "site-packages")]
    sys.path += paths
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    monkeypatch.setenv("MRJOB_CONF", str(tmp_path / "mrjob.conf"))
    monkeypatch.setenv("TOKEN", SECRET)
    return write_job(tmp_path / "code/depends.py", JOB.format(data=str(tmp_path / "data")))


def write_conf(directory, **options):
    runners = dict.fromkeys(("inline", "local"), options)
    write_file(directory / "mrjob.conf", json.dumps({"runners": runners}))


@pytest.mark.parametrize("engine", ["embedded", "pool", "inline", "local"])
def test_each_change_is_named(engine, project, tmp_path, monkeypatch, request):
    if engine == "pool":
        request.getfixturevalue("use_pool")
    inputs = [b"x"] * (2 if engine == "pool" else 1)
    output = run_job(engine.replace("pool", "embedded"), project, inputs, tmp_path)
    assert output.lines == ['"1"\t"hFalse"'] * len(inputs)
    stored = json.dumps(output.dependencies)
    assert SECRET not in stored
    assert hashlib.sha256(SECRET.encode()).hexdigest()[:16] not in stored
    dependencies = json.loads(stored)
    assert dependencies["variables"].keys() == {"AT_IMPORT", "TOKEN", "UNSET"}

    write_file(tmp_path / "lib/indirect.py", '"""Documented."""\nX = (1)  # A comment.')
    write_file(tmp_path / "lib/unused.py", "X = 2")
    write_file(tmp_path / "data/log", "")
    write_conf(tmp_path, cmdenv={"KEY": SECRET}, num_cores=1)
    assert find_dependency_change(dependencies) is None

    def upgrade_library():
        old = tmp_path / "site-packages/fake-1.dist-info"
        write_file(old.rename(old.with_name("fake-2.dist-info")) / "METADATA", "Version: 2\n")

    def edit(name, content="X = 22"):
        return lambda: write_file(tmp_path / name, content)

    # Only the first change is reported, so they are made in the reverse order of the checks.
    changes = {
        "jobconf in mrjob.conf changed": lambda: write_conf(
            tmp_path, cmdenv={"KEY": SECRET}, jobconf={"a": 1}
        ),
        "cmdenv in mrjob.conf changed": lambda: write_conf(tmp_path, cmdenv={"KEY": "other"}),
        "the library fake changed from 1 to 2": upgrade_library,
        "the environment variable UNSET changed": lambda: monkeypatch.setenv("UNSET", ""),
        "the environment variable TOKEN changed": lambda: monkeypatch.delenv("TOKEN"),
        "the environment variable AT_IMPORT changed": lambda: monkeypatch.setenv("AT_IMPORT", ""),
        "/data/rates, which the job reads, changed": edit("data/rates"),
        "/data/optional, which the job reads, is new": edit("data/optional"),
        "/data/at-import, which the job reads, is gone": (tmp_path / "data/at-import").unlink,
        "/data/listed, which the job reads, changed": edit("data/listed/b"),
        "the module /lib/plugin.py changed": edit("lib/plugin.py"),
        "the module /lib/indirect.py changed": edit("lib/indirect.py"),
    }
    for expected, change in changes.items():
        change()
        assert find_dependency_change(dependencies).replace(str(tmp_path), "") == expected


def test_a_bare_environment_changes_nothing_and_the_check_is_light(project, tmp_path):
    dependencies = run_job("embedded", project, [b"x"], tmp_path).dependencies
    script = (
        "import sys; from tasks.engines.dependencies import find_dependency_change\n"
        f"print(find_dependency_change({dependencies!r}), 'polars' in sys.modules)"
    )
    env = {name: os.environ[name] for name in ("PYTHONPATH", "MRJOB_CONF", "TOKEN")}
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=env, capture_output=True)
    assert (result.stdout, result.stderr) == (b"None False\n", b"")


def test_a_process_reruns_a_job_with_its_new_data_and_modules(tmp_path):
    job = f"""
        import functools, importlib
        TOP = open({str(tmp_path / "top")!r}).read()

        @functools.cache
        def read_cached():
            return open({str(tmp_path / "cached")!r}).read()

        class Reads(MRJob):
            def mapper(self, *_):
                yield TOP + read_cached() + importlib.import_module("plugin").X, 1
        """
    job = write_job(tmp_path / "code/reads.py", job)
    sys.path.append(str(tmp_path / "lib"))
    for name, content in {"top": "a", "cached": "b", "lib/plugin.py": "X = 'c'"}.items():
        write_file(tmp_path / name, content)
    first, second = (run_job("embedded", job, [b"x"], tmp_path) for _ in range(2))
    assert second.dependencies == first.dependencies  # Although the second run opened nothing.
    for name, content, expected in [
        ("top", "AA", "AAbc"),
        ("cached", "BB", "AABBc"),
        ("lib/plugin.py", "X = 'CC'", "AABBCC"),
    ]:
        write_file(tmp_path / name, content)
        assert name in find_dependency_change(second.dependencies)
        second = run_job("embedded", job, [b"x"], tmp_path)
        assert second.lines == [f'"{expected}"\t1']
        assert find_dependency_change(second.dependencies) is None


def test_a_module_that_was_imported_before_nightmill_is_observed(tmp_path):
    write_file(tmp_path / "table", "1")
    body = f"open({str(tmp_path / 'table')!r}).close()\nclass Early(MRJob):\n  def mapper(*_): pass"
    job = write_job(tmp_path / "early.py", body)
    JobCode.of(job).load()
    observer.forget_module(job)
    dependencies = run_job("embedded", job, [b"x"], tmp_path).dependencies
    assert list(dependencies["paths"]["file"]) == [str(tmp_path / "table")]


def test_a_file_that_is_chosen_by_an_argument_belongs_to_one_run(tmp_path):
    job = """
        class Opens(MRJob):
            def mapper(self, _, line):
                yield open(line).read(), 1
        """
    job = write_job(tmp_path / "opens.py", job)
    for path in (tmp_path / "monday", tmp_path / "tuesday"):
        write_file(path, "1")
        dependencies = run_job("embedded", job, [bytes(path)], tmp_path).dependencies
        assert list(dependencies["paths"]["file"]) == [str(path)]


@pytest.mark.parametrize("engine", ["embedded", "local"])
def test_a_frame_job_depends_on_what_polars_and_sqlite_read(engine, tmp_path):
    job = f"""
        import sqlite3
        import polars as pl
        from tasks.jobs.frame import FrameJob

        class Joins(FrameJob):
            def setup(self):
                sqlite3.connect({str(tmp_path / "side.db")!r}).close()

            def map(self, records):
                return records.join(pl.scan_csv({str(tmp_path / "side/*.csv")!r}), on="line")
        """
    write_file(tmp_path / "side/a.csv", "line,name\nx,one\n")
    output = run_job(engine, write_job(tmp_path / "joins.py", job), [b"x\n"], tmp_path)
    assert output.lines == ["x\tone"]
    assert output.dependencies["paths"].keys() == {"database", "glob"}
    assert output.dependencies["libraries"].keys() == {"mrjob", "polars"}
    assert find_dependency_change(output.dependencies) is None
    write_file(tmp_path / "side/b.csv", "line,name\n")
    assert "side/*.csv" in find_dependency_change(output.dependencies)
    with closing(sqlite3.connect(tmp_path / "side.db")) as database:
        database.execute("CREATE TABLE t (x)")
    assert "side.db" in find_dependency_change(output.dependencies)


def test_a_cluster_job_depends_on_luigi_cfg_and_the_files_that_it_names(tmp_path, monkeypatch):
    def run_on_hadoop(request):
        observer.add_accesses({(AccessKind.RUNNER, "hadoop"): "[]"})
        return JobResult({})

    code = JobCode.of("mrjob.examples.mr_wc")
    config = get_config()
    config.set("mrjob_hadoop", "upload_files", json.dumps([f"{tmp_path}/side#alias"]))
    try:
        request = JobRequest(code, [], [], "/output", tmp_path / "scratch")
        dependencies = record_dependencies(run_on_hadoop, request).dependencies
        assert find_dependency_change(dependencies) is None
        config.set("mrjob_hadoop", "jobconf", '{"a": 1}')
        assert find_dependency_change(dependencies) == "jobconf in [mrjob_hadoop] changed"
        write_file(tmp_path / "side", "1")
        assert find_dependency_change(dependencies).startswith(f"{tmp_path}/side, of upload_files")
    finally:
        config.remove_section("mrjob_hadoop")


def test_a_built_in_job_has_no_dependencies(tmp_path):
    output = run_job("embedded", "tasks.jobs.word_count:WordCountJob", [b"a\n"], tmp_path)
    assert (output.lines, output.dependencies) == (["a\t1"], {})
