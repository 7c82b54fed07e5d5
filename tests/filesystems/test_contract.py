"""The behaviour that every `FileSystem` implementation shares."""

import time
from pathlib import Path

import pytest

from tasks.filesystems import get_file_system, locks
from tasks.filesystems import hdfs as hdfs_module
from tasks.filesystems.interface import ReadOnlyError
from tasks.filesystems.locks import LockTimeoutError
from tasks.filesystems.permissions import OWNER_ONLY, PUBLIC
from tests.cluster.conftest import hadoop, hadoop_running, hdfs
from tests.support.s3 import put_object, s3_bucket, s3_endpoint, s3_environment
from tests.support.web import web_server

__all__ = [
    "hadoop",
    "hadoop_running",
    "hdfs",
    "s3_bucket",
    "s3_endpoint",
    "s3_environment",
    "web_server",
]

WRITABLE = ["local", pytest.param("hdfs", marks=pytest.mark.cluster)]
for_writable = pytest.mark.parametrize("root", WRITABLE, indirect=True)
for_listable = pytest.mark.parametrize("root", [*WRITABLE, "s3"], indirect=True)
for_all = pytest.mark.parametrize("root", [*WRITABLE, "s3", "http"], indirect=True)


@pytest.fixture
def root(request, tmp_path):
    """The path or URL of an empty directory."""
    if request.param == "local":
        return str(tmp_path)
    if request.param == "http":
        return request.getfixturevalue("web_server").url
    return request.getfixturevalue({"s3": "s3_bucket", "hdfs": "hdfs"}[request.param])


@pytest.fixture
def file_system(root):
    return get_file_system(root)


@pytest.fixture
def write_file(root, file_system, tmp_path):
    def write(name, data=b"x"):
        path = f"{root}/{name}"
        if root.startswith("s3:"):
            put_object(path, data)
        elif root.startswith("http:"):
            Path(tmp_path, "www", name).write_bytes(data)
        else:
            file_system.make_directory(path.rpartition("/")[0])
            with file_system.open(path, "wb") as file:
                file.write(data)
        return path

    return write


def read_file(path):
    with get_file_system(path).open(path) as file:
        return file.read()


@for_all
def test_stat_and_open(file_system, root, write_file):
    name = "a.log" if root.startswith("hdfs:") else "a::b.log"  # HDFS allows no colon in a name.
    path = write_file(name, b"one\ntwo\n")
    info = file_system.stat(path)
    assert (info.path, info.name, info.type, info.size) == (path, name, "file", 8)
    assert info.modified == pytest.approx(time.time(), abs=600)
    assert info.version == file_system.stat(path).version != ""
    assert file_system.exists(path)
    with file_system.open(path) as file:
        assert file.peek(1)[:1] == b"o"
        assert [file.readline(2), file.readline(), file.read()] == [b"on", b"e\n", b"two\n"]


@for_all
def test_a_missing_file(file_system, root):
    assert not file_system.exists(f"{root}/absent")
    for operation in (file_system.stat, file_system.open):
        with pytest.raises(FileNotFoundError):
            operation(f"{root}/absent")


@for_listable
def test_overwriting_changes_the_version(file_system, write_file):
    version = file_system.stat(path := write_file("a", b"one")).version
    time.sleep(0.01)  # One tick of the file system's clock.
    write_file("a", b"two")
    assert file_system.stat(path).version != version
    with file_system.open(path) as file:
        file.seek(1)
        assert file.read() == b"wo"


@for_listable
def test_list_directory_and_walk(file_system, root, write_file):
    for name in ("d/a #1?[x]", "d/skip", "d/sub/b", "d/sub/skip/c", "d2/e"):
        write_file(name)
    directory, include = f"{root}/d", lambda name: name != "skip"
    entries = sorted(file_system.list_directory(directory, include))
    assert [(entry.path, entry.type) for entry in entries] == [
        (f"{directory}/a #1?[x]", "file"),
        (f"{directory}/sub", "directory"),
    ]
    assert entries[0].version == file_system.stat(entries[0].path).version
    assert file_system.stat(directory).type == "directory"
    assert file_system.list_file_sizes(f"{root}/d2") == {"e": 1}
    assert sorted(entry.path for entry in file_system.walk(directory, include)) == [
        f"{directory}/a #1?[x]",
        f"{directory}/sub/b",
    ]


@for_listable
def test_listing_what_is_not_a_directory(file_system, root, write_file):
    with pytest.raises(NotADirectoryError):
        file_system.list_directory(write_file("a"))
    with pytest.raises(FileNotFoundError):
        file_system.list_directory(f"{root}/absent")
    assert file_system.list_file_sizes(f"{root}/absent") == {}


@pytest.mark.parametrize("root", ["s3", "http"], indirect=True)
def test_a_read_only_file_system_refuses_writes(file_system, write_file):
    path = write_file("a")
    assert not file_system.is_writable
    for operation, *arguments in [
        (file_system.open, "wb"),
        (file_system.create_file,),
        (file_system.make_directory,),
        (file_system.remove,),
        (file_system.rename, f"{path}2"),
        (file_system.lock, "a"),
    ]:
        with pytest.raises(ReadOnlyError):
            operation(path, *arguments)
    assert read_file(path) == b"x"


@for_writable
def test_rename_and_remove(file_system, root, write_file):
    file_system.rename(write_file("d/new", b"new"), write_file("d/a", b"old"))
    file_system.make_directory(f"{root}/empty")
    file_system.rename(f"{root}/d", f"{root}/empty")
    assert read_file(f"{root}/empty/a") == b"new"
    for path in (write_file("b"), f"{root}/empty", f"{root}/absent"):
        file_system.remove(path)
    assert file_system.list_directory(root) == []


@for_writable
def test_exchange_swaps_both_or_neither(file_system, root, write_file):
    paths = write_file("first/a", b"1"), write_file("second/a", b"2")
    is_swapped = file_system.exchange(f"{root}/first", f"{root}/second")
    assert [read_file(path) for path in paths] == ([b"2", b"1"] if is_swapped else [b"1", b"2"])


@for_writable
def test_create_file_never_overwrites(file_system, write_file):
    with pytest.raises(FileExistsError):
        file_system.create_file(write_file("a"))


@for_writable
def test_write_atomically(file_system, root, write_file):
    path = write_file("a", b"old")
    with pytest.raises(TypeError), file_system.write_atomically(path) as file:
        file.writelines([b"partial", None])
    with file_system.write_atomically(path) as file:
        file.write(b"newer")
        assert read_file(path) == b"old"
    assert (read_file(path), file_system.list_file_sizes(root)) == (b"newer", {"a": 5})


@for_writable
def test_permissions_only_narrow(file_system, root, write_file):
    path = write_file("a")
    assert file_system.stat(path).permissions == PUBLIC
    for permissions in (OWNER_ONLY, PUBLIC):
        file_system.restrict(path, permissions)
        file_system.make_directory(f"{root}/parent/private", permissions)
    file_system.create_file(f"{root}/b", OWNER_ONLY).close()
    names = ("a", "b", "parent/private", "parent")
    actual = [file_system.stat(f"{root}/{name}").permissions for name in names]
    assert actual == [OWNER_ONLY, OWNER_ONLY, OWNER_ONLY, PUBLIC]


@for_writable
def test_a_lock_has_one_holder_and_leaves_no_file(file_system, root, monkeypatch):
    for module in (locks, hdfs_module):
        monkeypatch.setattr(module, "LOCK_TIMEOUT_SECONDS", 0)
    for _ in range(2):
        with (
            file_system.lock(f"{root}/lock", "the output"),
            pytest.raises(LockTimeoutError, match="Another run has the lock on the output"),
            get_file_system(root).lock(f"{root}/lock", "the output"),
        ):
            pass
    assert file_system.list_directory(root) == []
