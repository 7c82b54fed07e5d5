import os

import pytest

from tasks.errors import NightmillError
from tasks.targets.sources import (
    EmptySourceError,
    check_not_replaced,
    list_source_files,
    matches_path,
)

FILES = ["a.log", "a [1].log", "a 1.log", "_skip.log", ".skip.log", "sub/b.log", "_tmp/c.log"]
VISIBLE_FILES = ["a 1.log", "a [1].log", "a.log", "sub/b.log"]


@pytest.fixture
def directory(tmp_path):
    directory = tmp_path / "my [logs]"
    for name in FILES:
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).touch()
    return directory


def list_names(directory, pattern=""):
    files = list_source_files(str(directory / pattern))
    return [os.path.relpath(file.path, directory) for file in files]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", VISIBLE_FILES),
        ("**", VISIBLE_FILES),
        ("a [1].log", ["a [1].log"]),
        ("a [12].log", ["a 1.log"]),
        ("*.log", ["a 1.log", "a [1].log", "a.log"]),
        ("**/[bc].log", ["sub/b.log"]),
        ("**/_tmp/*.log", ["_tmp/c.log"]),
        ("**/**/sub", ["sub/b.log"]),
        ("s*", ["sub/b.log"]),
        ("*/*", ["sub/b.log"]),
        ("_skip.log", ["_skip.log"]),
        ("_*.log", ["_skip.log"]),
        ("_tmp/*", ["_tmp/c.log"]),
    ],
)
def test_files_that_a_pattern_matches(directory, pattern, expected):
    assert list_names(directory, pattern) == expected


def test_a_relative_glob(directory, monkeypatch):
    monkeypatch.chdir(directory)
    assert [file.path for file in list_source_files("s*/*.log")] == ["sub/b.log"]


def test_symbolic_links_give_each_file_once(directory):
    (directory / "current.log").symlink_to("a.log")
    (directory / "sub/loop").symlink_to(directory)
    assert list_names(directory) == list_names(directory, "**/*.log") == VISIBLE_FILES


def test_a_broken_link_is_an_error_only_if_it_matches(directory):
    (directory / "old.gz").symlink_to("unmounted/old.gz")
    assert list_names(directory, "**/*.log") == VISIBLE_FILES
    with pytest.raises(NightmillError, match=r"old\.gz is a broken symbolic link"):
        list_names(directory)


def test_a_pipe_is_skipped_in_a_directory_and_refused_by_name(directory):
    os.mkfifo(directory / "pipe")
    assert list_names(directory) == VISIBLE_FILES
    with pytest.raises(NightmillError, match="is a pipe or device"):
        list_names(directory, "pipe")


def test_a_retargeted_link_changes_the_version_despite_equal_times(directory, monkeypatch):
    real_stat, versions = os.stat, set()

    def stat_with_fixed_times(path, **options):
        return os.stat_result(real_stat(path, **options), {"st_mtime_ns": 1, "st_ctime_ns": 1})

    monkeypatch.setattr(os, "stat", stat_with_fixed_times)
    for target in ("a.log", "a 1.log"):
        (link := directory / "current").symlink_to(target)
        versions.add(list_source_files(str(link))[0].version)
        link.unlink()
    assert len(versions) == 2
    assert all(version.startswith("1-1") for version in versions)


def test_a_rotation_between_listing_and_stat_loses_no_file(directory, monkeypatch):
    real_listdir = os.listdir

    def list_and_rotate(path):
        names = real_listdir(path)
        if "a.log" in names:
            (directory / "a.log").rename(directory / "a.log.1")
            (directory / "a 1.log").unlink()
        return names

    monkeypatch.setattr(os, "listdir", list_and_rotate)
    assert list_names(directory) == ["a [1].log", "a.log.1", "sub/b.log"]


def test_a_file_that_is_replaced_or_removed_after_its_listing(directory):
    files = list_source_files(str(directory))
    (directory / "a.log").write_text("appended")
    check_not_replaced(files)
    (directory / "_skip.log").rename(directory / "a.log")
    with pytest.raises(NightmillError, match=r"a\.log was replaced"):
        check_not_replaced(files)
    (directory / "a.log").unlink()
    with pytest.raises(NightmillError, match=r"a\.log was removed"):
        check_not_replaced(files)


@pytest.mark.parametrize("pattern", ["absent", "*.gz", "absent/*", "a.log/*"])
def test_matching_nothing_is_an_error(directory, pattern):
    with pytest.raises(EmptySourceError, match="matches no file"):
        list_names(directory, pattern)


@pytest.mark.parametrize(
    ("source", "dest", "expected"),
    [
        ("/d", "/d/out", True),
        ("/d", "/d/_out", False),
        ("/d", "/data", False),
        ("/d/*", "/d/out", True),
        ("/d/*.log", "/d/out", False),
        ("/d/**/part-*", "/d/x/out", True),
        ("/d/out/part-00003", "/d/out", True),
        ("s3://d/*", "/d/out", False),
    ],
)
def test_whether_a_source_would_read_an_output(source, dest, expected):
    assert matches_path(source, f"{dest}/part-00000") == expected
