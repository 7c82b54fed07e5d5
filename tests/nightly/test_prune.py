"""`nightmill prune --before`."""

import gzip
from datetime import UTC, date, datetime

import polars as pl
import pytest

from tests.nightly.fault_injection import kill_at
from tests.nightly.sites import Hit, Site, read_files

OLD_CLIENT = "203.0.113.99"


def make_old_hit(day, **fields):
    return Hit(datetime(2024, 3, day, 12, tzinfo=UTC), **fields)


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, topics={})
    site.serve(make_old_hit(1, client=OLD_CLIENT))
    site.append(f"junk from {OLD_CLIENT}\n")
    site.serve(make_old_hit(2))
    site.build(date(2024, 3, 2))
    return site


def list_files_with_old_client(site):
    return [
        path
        for path, content in read_files(site.dest).items()
        if OLD_CLIENT.encode() in content
        or (content.startswith(b"PAR1") and OLD_CLIENT in pl.read_parquet(content).write_csv())
    ]


def test_pruned_days_are_gone_and_are_not_ingested_again(site, run_cli):
    before, command = read_files(site.dest), ("prune", site.dest, "--before", "2024-03-02")
    listing = run_cli(*command)
    assert f"Would delete {site.dest}/days/2024-03-01\n" in listing
    assert f"Would delete {site.dest}/windows/2024-03-02\n" in listing
    assert read_files(site.dest) == before
    assert list_files_with_old_client(site)

    run_cli(*command, "--yes")
    assert list_files_with_old_client(site) == []
    assert "2024-03-01" not in site.read_page(".") + site.read_page("days/2024-03-02")

    old_hit = site.hits.pop(0)
    site.rotate()
    site.get_log_path("web2", ".9.gz").write_bytes(gzip.compress(old_hit.format_line().encode()))
    site.build(date(2024, 3, 2))
    site.check(date(2024, 3, 2))
    assert list_files_with_old_client(site) == []
    assert "before 2024-03-02 have been pruned" in site.read_page("windows/2024-03-02")
    assert run_cli(*command, "--yes") == "There is nothing to delete.\n"


@pytest.mark.parametrize(
    ("kill_pattern", "is_committed"),
    [("/history.json$", False), (r"\.parquet$", True), ("/windows/2024-03-02$", True)],
)
def test_a_killed_prune_did_nothing_or_is_finished_by_the_next_run(
    site, run_cli, kill_pattern, is_committed
):
    kill_at(
        kill_pattern, site.dest, lambda: run_cli("prune", site.dest, "--before=2024-03-02", "--yes")
    )
    site.build(date(2024, 3, 2))
    assert site.read_summary("windows/2024-03-02")["hits"] == (1 if is_committed else 2)
    assert bool(list_files_with_old_client(site)) != is_committed


def test_bad_arguments_delete_nothing(site, run_cli):
    before = read_files(site.directory)
    for arguments, message in [
        ((site.dest,), "needs --before DATE or --damaged"),
        ((site.dest, "--before=March"), "--before takes a date"),
        ((site.dest, "--before=9000-01-01"), "is in the future"),
        ((site.directory, "--before=2024-03-02"), "is not a Nightly destination"),
    ]:
        assert message in run_cli("prune", *arguments, "--yes", status=1)
    assert read_files(site.directory) == before
