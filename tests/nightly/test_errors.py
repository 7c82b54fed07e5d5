"""Rejected lines, and the inputs that Nightly refuses."""

import gzip
import json
import shutil

import pytest

from pipelines import Nightly
from tasks.errors import NightmillError
from tasks.nightly.ingest import NightlyIngest
from tests.nightly.sites import make_hit, read_files
from tests.support import RunError


def test_new_rejects_fail_one_run_that_publishes_everything(site):
    site.serve(make_hit(1))
    site.append("".join(f"junk\t{number}{'!' * 600}\n" for number in range(150)))
    site.serve(make_hit(2))
    with pytest.raises(RunError, match=r"access\.log has 150 unreadable lines in 152\. Line 2 is"):
        site.build(2)
    site.check(2)
    kept = site.read_table("days/2026-10-01", "rejected")
    assert kept == [
        ("web1", str(site.get_log_path()), str(n + 2), rf"junk\t{n}{'!' * 600}") for n in range(150)
    ]
    assert site.read_summary("days/2026-10-02")["rejected"] == 0
    assert site.read_summary("windows/2026-10-02")["rejected"] == 150
    assert "days/2026-10-02/index.html" in site.read_page(".")
    assert site.build(2) == ["Nightly 2026-10-02"]  # It clears the failure from the index.


def test_a_few_rejects_are_kept_without_failing(site):
    site.serve(make_hit(1))
    site.append("one\n")
    site.build(1)
    site.append("two\n")
    site.build(1)
    assert [row[2:] for row in site.read_table("windows/2026-10-01", "rejected")] == [
        ("2", "one"),
        ("3", "two"),
    ]


def test_a_file_in_no_known_format_is_kept_and_reported(site):
    site.serve(make_hit(1))
    site.append("[error] oh\n[error] no\n", "web2")
    with pytest.raises(RunError, match=r"web2/access\.log is not in a known log format"):
        site.build(1)
    assert site.read_summary("windows/2026-10-01")["rejected"] == 2
    site.check(1)


def test_rejects_that_a_killed_run_stored_fail_the_next(site):
    site.serve(make_hit(1))
    site.append("junk\nmore junk\n")
    site.kill("/index.html", 1)
    with pytest.raises(RunError, match="2 unreadable lines"):
        site.build(1)
    assert site.build(1) == ["Nightly 2026-10-01"]


def test_a_rotation_during_the_ingest_is_read_again(site, monkeypatch):
    site.serve(make_hit(1), make_hit(1))
    run_job, calls = NightlyIngest.run_job, []

    def rotate_and_run_job(*arguments, **keywords):
        calls.append(arguments)
        if len(calls) == 1:
            site.rotate()
            site.serve(make_hit(2), make_hit(2), make_hit(2))
        return run_job(*arguments, **keywords)

    monkeypatch.setattr(NightlyIngest, "run_job", rotate_and_run_job)
    site.build(2)
    assert len(calls) == 2
    site.check(2)


def test_a_glob_without_files_stops_only_its_server(site):
    site.get_log_path("web2").unlink()
    with pytest.raises(RunError, match=r"--logs web2 .* matches no file"):
        site.build(1, logs={"web2": f"{site.get_log_path('web2')}*"})
    assert not site.dest.exists()
    site.serve(make_hit(1))
    with pytest.raises(RunError, match=r"--logs web2 .* matches no file"):
        site.build(1)
    site.check(1)


@pytest.mark.parametrize("is_repaired", [True, False])
def test_a_truncated_log_stops_only_itself_until_it_is_repaired_or_removed(site, is_repaired):
    compressed = gzip.compress(make_hit(1, url="/news").format_line().encode())
    path = site.get_log_path(suffix=".2.gz")
    path.write_bytes(compressed[:-10])
    site.serve(make_hit(1), make_hit(1, server="web2"))
    for _ in range(2):
        with pytest.raises(RunError, match=r"Cannot read .*access\.log\.2\.gz"):
            site.build(1)
        site.check(1)
    if is_repaired:
        path.write_bytes(compressed)
        site.hits.append(make_hit(1, url="/news"))
    else:
        path.unlink()
    site.build(1)
    site.check(1)


def test_rejected_lines_are_numbered_across_chunks_without_being_held_in_memory(site, monkeypatch):
    monkeypatch.setattr("tasks.formats.blocks.BLOCK_BYTES", 1000)
    run_job, results = NightlyIngest.run_job, []
    monkeypatch.setattr(
        NightlyIngest, "run_job", lambda *a: results.append(run_job(*a)) or results[0]
    )
    site.serve(make_hit(1))
    site.append("x\n" * 2000)
    with pytest.raises(RunError, match="2,000 unreadable lines"):
        site.build(1)
    line_numbers = [int(row[2]) for row in site.read_table("windows/2026-10-01", "rejected")]
    assert line_numbers == list(range(2, 2002))
    assert len(results[0].line_stats) > 3
    assert sum(len(stats.samples) for stats in results[0].line_stats) < 200


def test_formulas_stay_text_in_the_tables(site):
    site.serve(make_hit(1, url="=1+1"))
    site.append("@SUM(1)\n")
    site.build(1)
    assert site.read_table("days/2026-10-01", "urls") == [("'=1+1", "1", "5")]
    assert site.read_table("days/2026-10-01", "rejected")[0][3] == "'@SUM(1)"


def test_logs_are_ingested_although_the_topics_are_missing(site):
    site.serve(make_hit(1))
    with pytest.raises(RunError, match=r"--topics .*absent\.tsv matches no file"):
        site.build(1, topics=site.directory / "absent.tsv")
    site.get_log_path().write_text("")
    site.build(1)
    site.check(1)


@pytest.mark.parametrize("name", ["index.html", "days/notes.txt", "_history/notes.txt"])
def test_a_foreign_directory_is_refused_untouched(site, name):
    (site.dest / name).parent.mkdir(parents=True)
    (site.dest / name).write_text("mine")
    before = sorted(site.dest.rglob("*"))
    with pytest.raises(RunError, match="which Nightly did not write"):
        site.build(1)
    assert sorted(site.dest.rglob("*")) == before


@pytest.mark.parametrize("logs", ["", "**/*", "*/*.html"])
def test_a_destination_among_the_logs_is_refused(site, logs):
    with pytest.raises(RunError, match="would read its own output"):
        site.build(1, logs={"web1": site.directory / logs})
    assert not site.dest.exists()


def test_an_incompatible_history_is_refused_unchanged(site):
    site.serve(make_hit(1))
    site.build(1)
    path = site.dest / "_history/history.json"
    stored = path.read_text()

    def assert_refused(message, **changes):
        before = read_files(path.parent)
        with pytest.raises(RunError, match=message):
            site.build(1, **changes)
        assert read_files(path.parent) == before

    assert_refused("divides days in UTC, not Asia/Tokyo", timezone="Asia/Tokyo")
    assert_refused(
        "The logs of www have been read as those of web1", logs={"www": site.get_log_path()}
    )
    path.write_text(json.dumps(json.loads(stored) | {"format": 3}))
    assert_refused("has format 3, and this Nightmill reads format 2")
    path.write_text(stored[:50])
    assert_refused("is damaged")
    path.unlink()
    assert_refused("is missing, or older than the batches")
    path.write_text(stored)
    shutil.copytree(path.parent / "batches/000001", path.parent / "batches/000003")
    site.serve(make_hit(1))
    assert_refused("is missing, or older than the batches")


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(("logs", logs) for logs in ("/var/log", "{}", '["ab"]', '"ab"', '{"a": 1}', '{"": "x"}')),
        ("logs", '{"a": "x", "a": "y"}'),
        ("logs", '{"tie": "x"}'),
        ("timezone", "Berlin"),
        ("timezone", "Europe"),
        ("date", "2026-02-30"),
        ("window_days", "0"),
    ],
)
def test_a_bad_option_is_named(site, option, value):
    with pytest.raises(NightmillError, match=f"^--{option.replace('_', '-')} "):
        Nightly(**site.get_options(**{option: value}))
