"""Pipelines publish complete outputs, rebuild stale ones, and never replace foreign data."""

import json
import shutil
import tempfile

import pytest

import pipelines
from tasks.filesystems.local import LocalFileSystem
from tasks.targets.directory import OutputDirectory
from tests.support import RunError, build, read_manifest_json, read_rows

FIRST, SECOND, UNION = "TagClients first", "TagClients second", "ReduceJoin"


@pytest.fixture
def make_join(tmp_path):
    (tmp_path / "first.log").write_text("1\ta\t/\n")
    (tmp_path / "second.log").write_text("1\tb\t/\n")

    def make_task(**options):
        logs = {name: tmp_path / f"{name}.log" for name in ("first", "second")}
        return pipelines.ReduceJoin(**logs | {"dest": tmp_path / "out"} | options)

    assert sorted(build(make_task())) == [UNION, FIRST, SECOND]
    return make_task


def test_a_rerun_runs_only_stale_tasks(make_join, tmp_path):
    assert build(make_join()) == build(make_join(engine="local", mappers=3, reducers=2)) == []
    with (tmp_path / "second.log").open("a") as log:
        log.write("2\ta\t/\n")
    assert not make_join().complete()
    assert build(make_join(engine="inline")) == [SECOND, UNION]
    assert read_rows(tmp_path / "out") == [("a", "tie"), ("b", "second")]


def test_an_edit_that_keeps_size_and_mtime_is_detected(make_join, tmp_path):
    shutil.copy2(tmp_path / "first.log", tmp_path / "before")
    (tmp_path / "first.log").write_text("1\tc\t/\n")
    shutil.copystat(tmp_path / "before", tmp_path / "first.log")
    assert build(make_join()) == [FIRST, UNION]


@pytest.mark.parametrize("removed_name", ["part-00000", "_SUCCESS"])
def test_a_damaged_step_is_rebuilt_with_its_dependents(make_join, tmp_path, removed_name):
    (tmp_path / "out.steps/tag-first" / removed_name).unlink()
    assert build(make_join()) == [FIRST, UNION]


def test_reset_keeps_the_rows(make_join, tmp_path):
    OutputDirectory(str(tmp_path / "out.steps/tag-first")).reset()
    assert read_rows(tmp_path / "out.steps/tag-first") == [("a", "first", "1")]
    assert build(make_join()) == [FIRST, UNION]


def test_an_output_outlives_its_source(make_join, tmp_path):
    (tmp_path / "second.log").unlink()
    with pytest.raises(RunError, match=r"--second .*second\.log matches no file"):
        build(make_join())
    assert read_rows(tmp_path / "out") == [("a", "first"), ("b", "second")]


def test_a_failed_run_leaves_the_old_output_and_no_workspace(make_join, tmp_path):
    (tmp_path / "second.log").write_text("garbage\n")
    with pytest.raises(RunError):
        build(make_join())
    assert read_rows(tmp_path / "out.steps/tag-second") == [("b", "second", "1")]
    assert list(tmp_path.rglob(".*")) == []


@pytest.mark.parametrize("leftover", [".out.nightmill", ".out.nightmill/new"])
def test_a_fresh_run_finishes_an_interrupted_clean_up(make_join, tmp_path, leftover):
    (tmp_path / leftover).mkdir(parents=True)
    assert build(make_join()) == []
    assert list(tmp_path.rglob(".*")) == []


@pytest.mark.parametrize("name", ["notes.txt", "part-00007", "_manifest.json"])
def test_foreign_data_is_refused_before_any_job_runs(make_join, tmp_path, name):
    (tmp_path / "foreign").mkdir()
    (tmp_path / "foreign" / name).write_text('{"format": 1}')
    with pytest.raises(RunError, match=f"holds {name}, which Nightmill did not write"):
        build(make_join(dest=tmp_path / "foreign"))
    assert [path.name for path in tmp_path.glob("foreign*/*")] == [name]


def test_a_file_added_to_an_output_is_not_lost(make_join, tmp_path):
    (tmp_path / "out/notes.txt").write_text("mine")
    with pytest.raises(RunError, match=r"notes\.txt"):
        build(make_join())
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("source", "dest", "message"),
    [
        ("first.log", "out", "holds the output of ReduceJoin, not IntervalHistogram"),
        ("first.log", "second.log", "is a file"),
        ("", "new", "would read its own output"),
        ("*/*", "new", "would read its own output"),
        ("first.log", "s3://bucket/new", "cannot be replaced in one step"),
    ],
)
def test_other_destinations_that_are_refused(make_join, tmp_path, source, dest, message):
    dest = dest if "://" in dest else tmp_path / dest
    with pytest.raises(RunError, match=message):
        build(pipelines.IntervalHistogram(source=tmp_path / source, dest=dest))
    assert make_join().complete()


def test_a_newer_format_is_not_overwritten(make_join, tmp_path):
    newer = read_manifest_json(tmp_path / "out") | {"format": 99}
    (tmp_path / "out/_manifest.json").write_text(json.dumps(newer))
    with pytest.raises(RunError, match="A newer Nightmill wrote"):
        build(make_join())


def test_a_linked_destination_stays_a_link(make_join, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    build(make_join(dest=tmp_path / "link"))
    assert (tmp_path / "link").is_symlink()
    assert read_rows(tmp_path / "real") == read_rows(tmp_path / "out")


def test_scratch_on_another_file_system(make_join, tmp_path, engine):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        build(make_join(dest=tmp_path / "other", scratch=scratch, engine=engine))
        assert LocalFileSystem().list_file_sizes(scratch) == {}
    assert read_rows(tmp_path / "other") == read_rows(tmp_path / "out")


def test_without_an_atomic_swap_the_old_output_is_restored(make_join, tmp_path, monkeypatch):
    monkeypatch.setattr(LocalFileSystem, "exchange", lambda *_: False)
    (tmp_path / ".out.nightmill").mkdir()
    (tmp_path / "out").rename(tmp_path / ".out.nightmill/old")  # As if killed between two renames.
    build_id = read_manifest_json(tmp_path / ".out.nightmill/old")["build"]
    build(make_join())
    assert read_manifest_json(tmp_path / "out")["build"] == build_id
    (tmp_path / "first.log").write_text("1\tc\t/\n")
    build(make_join())
    assert read_rows(tmp_path / "out") == [("b", "second"), ("c", "first")]


@pytest.mark.parametrize("content", [b"", b"\0" * 500, b'{\n "format": 2,\n "task": "Red'])
def test_an_output_with_a_damaged_manifest_is_rebuilt(make_join, tmp_path, content):
    (tmp_path / "out/_manifest.json").write_bytes(content)
    (tmp_path / "out/notes.txt").write_text("mine")
    with pytest.raises(RunError, match=r"holds notes\.txt"):
        build(make_join())
    (tmp_path / "out/notes.txt").unlink()
    assert build(make_join()) == [UNION]
    assert read_rows(tmp_path / "out") == [("a", "first"), ("b", "second")]


def test_a_part_overwritten_at_the_same_size_is_rebuilt(make_join, tmp_path):
    part = tmp_path / "out.steps/tag-first/part-00000"
    part.write_bytes(part.read_bytes().replace(b"a", b"z"))
    assert build(make_join()) == [FIRST, UNION]


def test_a_private_source_makes_all_that_derives_from_it_private(make_join, tmp_path):
    (tmp_path / "first.log").chmod(0o640)
    assert build(make_join()) == []  # The content is the same.
    assert [(tmp_path / n).stat().st_mode & 0o004 for n in ("out", "out.steps/tag-first")] == [0, 0]
    (tmp_path / "first.log").write_text("1\tnew\t/\n")
    assert build(make_join()) == [FIRST, UNION]
    for name, expected in {"out": 0, "out.steps/tag-first": 0, "out.steps/tag-second": 4}.items():
        paths = [tmp_path / name, *(tmp_path / name).iterdir()]
        assert {path.stat().st_mode & 0o004 for path in paths} == {expected}
