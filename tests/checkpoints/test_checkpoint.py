import bz2
import gzip
import json
import os
import re
import subprocess
import sys

import pytest

from tasks.checkpoints import checkpoint, scanning
from tasks.checkpoints.checkpoint import LogChangedError, LogCheckpoint
from tasks.errors import NightmillError
from tests.checkpoints.log_directory import LogDirectory


@pytest.fixture
def logs(tmp_path):
    return LogDirectory(tmp_path)


def make_lines(count):
    """Return distinct lines of 100 bytes, which have no timestamp."""
    return b"".join(b"%09d" % number + b"." * 90 + b"\n" for number in range(count))


def test_a_growing_log_gives_each_line_once(logs):
    logs.write("a.log", b"same\nsame\n")
    assert logs.read_lines() == [b"same", b"same"]
    assert logs.read_lines() == []
    logs.append("a.log", b"same\n")
    assert logs.read_lines() == [b"same"]


def test_a_log_is_followed_through_rename_and_compression(logs):
    logs.write("a.log", b"1\n")
    logs.read_lines()
    logs.write("a.log.2.bz2", bz2.compress(b"1\n2\n"))
    logs.write("a.log.1", b"1\n2\n")
    logs.write("a.log", b"3\n")
    assert sorted(logs.read_lines()) == [b"2", b"3"]


@pytest.mark.parametrize("shared", [1, 20_000])
@pytest.mark.parametrize("first_is_gone", [False, True])
def test_logs_that_diverge_are_both_read_whole(logs, shared, first_is_gone):
    logs.write("a.log", make_lines(shared) + b"a\nlonger\n")
    assert len(logs.read_lines()) == shared + 2
    if first_is_gone:
        logs.delete("a.log")
    logs.write("b.log", make_lines(shared) + b"b\n")
    assert logs.read_lines() == [*make_lines(shared).split(), b"b"]


def test_a_difference_in_the_middle_is_found_while_the_longer_log_is_there(logs):
    logs.write("a.log", make_lines(5000))
    logs.read_lines()
    logs.write("b.log", make_lines(3000) + b"b\n")
    assert len(logs.read_lines()) == 3001


def test_only_one_file_continues_a_log(logs):
    logs.write("a.log", b"1\n")
    logs.read_lines()
    logs.append("a.log", b"a\n")
    logs.write("b.log", b"1\nb\n")
    assert sorted(logs.read_lines()) == [b"1", b"a", b"b"]


@pytest.mark.parametrize("length", [100, 150, 65_500, 65_600, 700_050, 1_048_600, 1_099_900])
def test_a_shorter_copy_is_known_after_its_original_has_gone(logs, length):
    logs.write("a.log", make_lines(11_000))
    logs.read_lines()
    logs.write("a.log", b"")
    assert logs.read_lines() == []
    logs.write("a.log.1", make_lines(11_000)[:length])
    assert logs.read_lines() == []


@pytest.mark.parametrize(
    ("name", "wait", "counts"),
    [
        ("b.log", 59, False),
        ("b.log", 61, True),
        ("b.log.1", 0, True),
        ("a.log-20270105", 0, True),
        ("b.log-20270105", 0, False),
        ("b.log.gz", 0, True),
    ],
)
def test_when_a_last_line_without_an_end_counts(logs, name, wait, counts):
    logs.write("a.log", b"")
    logs.write(name, gzip.compress(b"1\n2") if name.endswith(".gz") else b"1\n2")
    logs.now += wait
    assert logs.read_lines() == ([b"1", b"2"] if counts else [b"1"])
    assert logs.checkpoint.is_fully_read(logs.list_files()) is counts
    logs.now += 61
    assert logs.read_lines() == ([] if counts else [b"2"])


def test_the_rest_of_a_counted_line_is_skipped(logs):
    logs.write("a.log", b"1\nhal")
    logs.now += 61
    assert logs.read_lines() == [b"1", b"hal"]
    logs.append("a.log", b"f")
    assert logs.read_lines() == []
    logs.append("a.log", b" done\n3\n")
    assert logs.read_lines() == [b"3"]


def test_a_copy_cut_in_a_line_waits_for_its_original(logs):
    logs.write("a.log", b"1\nhalf")
    logs.write("a.log.1", b"1\nha")
    assert logs.read_lines() == [b"1"]
    logs.append("a.log", b" done\n")
    assert logs.read_lines() == [b"half done"]


def test_holes_left_by_truncation_hide_no_record(logs):
    logs.write("a.log", bytes(200_000))
    logs.now += 61
    assert logs.read_lines() == []
    logs.append("a.log", b"1\n")
    assert [line.lstrip(b"\0") for line in logs.read_lines()] == [b"1"]
    logs.write("a.log", bytes(100_000) + b"2\n")
    assert [line.lstrip(b"\0") for line in logs.read_lines()] == [b"2"]


def test_a_half_written_archive_waits_only_beside_its_original(logs):
    logs.write("a.log.1", make_lines(500))
    logs.write("a.log.1.gz", gzip.compress(make_lines(500))[:-200])
    assert len(logs.read_lines()) == 500
    logs.delete("a.log.1")
    assert logs.read_lines(allow_errors=True) == []
    [message] = logs.checkpoint.errors.values()
    assert re.match(r"Cannot read .*a\.log\.1\.gz", message)


def test_offsets_hold_in_a_wide_encoding(logs):
    logs.write("a.log", "é\n".encode("utf-16"))
    assert logs.read_lines("utf-16") == ["é".encode()]
    logs.append("a.log", "ü\n".encode("utf-16-le"))
    assert logs.read_lines("utf-16") == ["ü".encode()]


def test_unchanged_files_are_not_opened_even_when_renamed(logs, monkeypatch):
    logs.write("a.log", b"1\n")
    logs.read_lines()
    logs.rename("a.log", "a.log.1")
    monkeypatch.delattr(scanning, "open_input")
    assert logs.checkpoint.is_fully_read(logs.list_files())
    assert logs.read_lines() == []


def test_a_rewrite_that_keeps_size_and_time_is_noticed(logs):
    logs.write("a.log", b"1\n")
    logs.read_lines()
    before = logs.list_files()
    while logs.list_files() == before:  # Until the file system's clock has ticked.
        logs.write("a.log", b"2\n")
        os.utime(before[0].path, (before[0].modified, before[0].modified))
    assert logs.read_lines() == [b"2"]


def test_growth_during_the_job_is_left_for_the_next_run(logs):
    logs.write("a.log", b"1\n")
    plan = logs.plan_read()
    logs.append("a.log", b"2\n")
    plan.verify(logs.list_files())
    logs.checkpoint = plan.checkpoint
    assert logs.read_lines() == [b"2"]


@pytest.mark.parametrize(
    "change",
    [
        lambda logs: logs.delete("a.log"),
        lambda logs: logs.write("a.log", b""),
        lambda logs: logs.write("a.log", b"2\n3\n"),
        lambda logs: (logs.rename("a.log", "a.log.1"), logs.write("a.log", b"2\n")),
    ],
)
def test_rotation_during_the_job_is_noticed(logs, change):
    logs.write("a.log", b"1\n")
    plan = logs.plan_read()
    change(logs)
    with pytest.raises(LogChangedError, match=r"a\.log was rotated"):
        plan.verify(logs.list_files())


def test_old_logs_cost_little_and_stay_known(logs, monkeypatch):
    monkeypatch.setattr(checkpoint, "RECENT_LOG_COUNT", 1)
    for day in range(20):
        logs.write("a.log", b"day %d\n" % day + make_lines(2000))
        logs.read_lines()
    assert len(json.dumps(logs.checkpoint.to_json())) < 14_000
    logs.write("whole.log", b"day 0\n" + make_lines(2000))
    logs.write("part.log", b"day 1\n" + make_lines(1000))
    assert logs.read_lines() == []


def test_an_unknown_format_is_refused():
    with pytest.raises(NightmillError, match="has format 99"):
        LogCheckpoint.from_json({"format": 99})


def test_nothing_heavy_is_imported():
    code = (
        "import sys, tasks.checkpoints.checkpoint; print({'polars', 'fsspec'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
