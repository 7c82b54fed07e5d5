"""Outputs on HDFS have the guarantees of local ones. No job here needs YARN."""

import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

import pipelines
from tasks.engines.clusters.temp import create_hdfs_directory
from tasks.filesystems import get_file_system
from tasks.filesystems.locks import LockTimeoutError
from tasks.targets.directory import OutputDirectory
from tasks.targets.sources import list_source_files
from tests.cluster import HDFS_URL
from tests.cluster.hdfs_files import download_output, list_names, write_url
from tests.support import RunError, build, read_rows, reference

pytestmark = pytest.mark.cluster

# Begins an output and a job's temporary directory, and waits.
WRITER = """
import sys
from tasks.engines.clusters.temp import create_hdfs_directory
from tasks.filesystems import leases, open_bytes
from tasks.targets.directory import OutputDirectory

if sys.argv[2:]:
    leases.get_host_id = lambda: sys.argv[2]
output = OutputDirectory(sys.argv[1] + "/out")
with output.writing(), create_hdfs_directory(sys.argv[1] + "/_tmp"):
    open_bytes(output.staging + "/part-00007", "wb").close()
    print(flush=True)
    sys.stdin.read()
"""


@contextmanager
def start_writer(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, *arguments], **pipes) as process:
        assert process.stdout.readline()
        yield
        process.kill()


def count_words(hdfs, **options):
    return build(pipelines.WordCount(**{"source": f"{hdfs}/in", "dest": f"{hdfs}/out"} | options))


def test_an_output_follows_its_input(hdfs, engine, tmp_path):
    write_url(f"{hdfs}/in/a #1?.txt", "one")
    assert count_words(hdfs, engine=engine)
    assert not count_words(hdfs)
    write_url(f"{hdfs}/in/a #1?.txt", "two")
    write_url(f"{hdfs}/in/b", prose := reference.generate_prose(1))
    assert count_words(hdfs, engine=engine, mappers=3)
    expected = reference.to_sorted_rows(reference.count_words(prose + "two").items())
    assert read_rows(download_output(f"{hdfs}/out", tmp_path / "out")) == expected
    assert list_names(hdfs) == ["in", "out"]


def test_an_output_is_loaded_into_a_table(hdfs, tmp_path):
    write_url(f"{hdfs}/in", "a b a\n")
    count_words(hdfs)
    url = f"sqlite:///{tmp_path}/t.db"
    task = pipelines.LoadTable(source=f"{hdfs}/out", database=url, table="t")
    assert (build(task), build(task)) == (["LoadTable"], [])
    with closing(sqlite3.connect(tmp_path / "t.db")) as database:
        loaded = sorted(row[:2] for row in database.execute("SELECT * FROM t"))
    assert loaded == [("a", 2), ("b", 1)]


def test_a_reset_or_damaged_output_is_rebuilt(hdfs):
    write_url(f"{hdfs}/in", "one")
    short = hdfs.replace(HDFS_URL, "hdfs://")
    assert count_words(short)
    OutputDirectory(f"{hdfs}/out").reset()
    assert count_words(short)
    get_file_system(hdfs).client.rm(f"{hdfs}/out/part-00000")
    assert count_words(short)


def test_a_failed_run_leaves_the_old_output(hdfs, tmp_path):
    write_url(f"{hdfs}/in", "one")
    count_words(hdfs)
    write_url(f"{hdfs}/in", b"caf\xe9")
    with pytest.raises(RunError, match="--encoding"):
        count_words(hdfs)
    assert read_rows(download_output(f"{hdfs}/out", tmp_path / "out")) == [("one", "1")]
    assert list_names(hdfs) == ["in", "out"]


def test_foreign_data_is_never_replaced(hdfs):
    write_url(f"{hdfs}/in/a", "one")
    write_url(f"{hdfs}/out/part-00000", "theirs")
    for dest, message in {
        f"{hdfs}/out": "which Nightmill did not write",
        f"{hdfs}/out/part-00000": "is a file",
        f"{hdfs}/out/part-00000/below": "is a file, or is inside one",
        f"{hdfs}/in/out".replace(HDFS_URL, "hdfs://"): "overlaps",
    }.items():
        with pytest.raises(RunError, match=message):
            count_words(hdfs, dest=dest)
    assert get_file_system(hdfs).client.cat_file(f"{hdfs}/out/part-00000") == b"theirs"


def test_a_name_is_literal_if_it_exists_and_otherwise_a_glob(hdfs):
    for name in ("a[1]", "a1", "a2", "_a3"):
        write_url(f"{hdfs}/{name}", "x")
    assert [file.path for file in list_source_files(f"{hdfs}/a[1]")] == [f"{hdfs}/a[1]"]
    assert [file.path for file in list_source_files(f"{hdfs}/*a?")] == [f"{hdfs}/a1", f"{hdfs}/a2"]


def test_writers_exclude_each_other(hdfs):
    holders = []

    def write(index):
        try:
            with OutputDirectory(f"{hdfs}/out").writing():
                holders.append(index)
                time.sleep(0.05)
                return holders.pop() == index and not holders
        except LockTimeoutError:
            return None

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(write, range(18))) - {None} == {True}
    assert list_names(hdfs) == []


def test_a_killed_run_holds_no_lock_and_its_files_are_removed(hdfs):
    write_url(f"{hdfs}/in", "one")
    with start_writer(hdfs):
        with pytest.raises(RunError, match="Another run has"):
            count_words(hdfs)
        with create_hdfs_directory(f"{hdfs}/_tmp"):
            assert len(list_names(f"{hdfs}/_tmp")) == 4
    assert count_words(hdfs)
    assert list_names(f"{hdfs}/out") == ["_SUCCESS", "_manifest.json", "part-00000"]
    with create_hdfs_directory(f"{hdfs}/_tmp"):
        pass
    assert (list_names(hdfs), list_names(f"{hdfs}/_tmp")) == (["_tmp", "in", "out"], [])


def test_on_another_machine_a_lock_lasts_as_long_as_its_lease(hdfs):
    dead, alive = f"{hdfs}/dead", f"{hdfs}/alive"
    for directory in (dead, alive):
        write_url(f"{directory}/in", "one")
    with start_writer(alive, "elsewhere"):
        with start_writer(dead, "elsewhere"):
            pass
        with pytest.raises(RunError, match="within a minute"):
            count_words(dead)
        time.sleep(60)
        assert count_words(dead)
        with pytest.raises(RunError, match="Another run has"):
            count_words(alive)


def test_a_run_that_lost_its_lock_touches_nothing(hdfs):
    output = OutputDirectory(f"{hdfs}/out")

    def lose_lock():
        with output.writing():
            get_file_system(hdfs).client.rm(f"{output.workspace}.lock", recursive=True)
            write_url(f"{output.staging}/part-00000", "the next run's")

    with pytest.raises(LockTimeoutError, match="took over"):
        lose_lock()
    assert list_names(output.staging) == ["part-00000"]
