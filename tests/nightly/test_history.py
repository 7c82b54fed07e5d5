"""The history: migration from release 0.1.0, damage, and who can read it."""

import json
import shlex
import stat
import tarfile
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from pipelines import Nightly
from tasks.nightly.history import History
from tests.nightly.sites import Hit, Site, make_hit, read_files
from tests.support import RunError
from tests.support.web import web_server as web_server

# Release 0.1.0 wrote this for America/Vancouver, where Polars' rules are an hour behind zoneinfo's
# from November 2026. It stored /midnight and /alone, both at 07:30 UTC, under the previous day.
ARCHIVE = Path(__file__).with_name("release-0.1.0-vancouver.tar.gz")


@pytest.fixture
def release_site(tmp_path):
    site = Site(tmp_path, ("web1",), "America/Vancouver", topics={})
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "logs/access.log").replace(site.get_log_path())
    return site


def read_urls_by_day(site):
    return {day: site.read_table(f"days/{day}", "urls") for day in site.list_reports("days")}


@pytest.mark.parametrize(
    "kill_pattern",
    ["/batches/000002$", "/history.json$", r"11-30\.0\.parquet$", "/2026-12-03$"],
)
def test_records_that_the_release_stored_under_the_wrong_day_are_moved(release_site, kill_pattern):
    site, last_day = release_site, date(2026, 12, 4)
    site.kill(kill_pattern, last_day)
    site.build(last_day, window_days=7)
    assert read_urls_by_day(site) == {
        "2026-11-30": [("/noon", "1", "5")],
        "2026-12-01": [("/next", "2", str(2**64 - 2)), ("/midnight", "1", "7")],
        "2026-12-04": [("/alone", "1", "1")],
    }
    summary = site.read_summary("windows/2026-12-04")
    assert (summary["hits"], summary["bytes"], summary["rejected"]) == (5, 2**64 + 11, 1)
    assert "Not recorded for the records that" in site.read_page("days/2026-12-04")
    history = History(str(site.dest))
    stored = {str(path.relative_to(history.path)) for path in history.path.glob("batches/*/*")}
    assert stored == set(history.load_catalog().list_files())
    assert site.build(last_day, window_days=7) == []


def test_new_records_get_their_day_from_zoneinfo(tmp_path):
    site = Site(tmp_path, timezone="America/Vancouver", topics={})
    site.serve(*(Hit(datetime(2026, 12, 1, hour, 30, tzinfo=UTC)) for hour in (6, 7)))
    site.build(date(2026, 12, 1))
    site.check(date(2026, 12, 1))


def test_days_are_corrected_when_the_rules_of_the_time_zone_change(site):
    site.serve(make_hit(1, 23))
    site.build(2)
    path = site.dest / "_history/history.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"timezone": "Europe/Berlin"}))
    site.timezone = "Europe/Berlin"
    site.build(2)
    assert site.list_reports("days") == ["2026-10-02"]
    site.check(2)


def overwrite_file(path):
    path.write_bytes(b"x" * path.stat().st_size)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(b""), "has 0 bytes"),
        (Path.unlink, "is missing"),
        (overwrite_file, "was modified"),
    ],
)
def test_a_damaged_history_file_fails_each_run_until_it_is_restored(site, damage, cause):
    site.serve(make_hit(1))
    site.build(1)
    [path] = site.dest.glob("_history/batches/*/*.parquet")
    backup = path.read_bytes()
    damage(path)
    with pytest.raises(RunError, match=f"(?s){path.name} {cause}.*from a backup"):
        site.build(1)
    site.serve(make_hit(2))
    with pytest.raises(RunError, match=cause):
        site.build(2)
    site.check(2)  # The damaged day's aggregate is intact, so the window is complete.
    path.write_bytes(backup)
    site.build(2)
    site.check(2)


def test_a_damaged_history_file_without_a_backup_can_be_discarded(site, run_cli):
    site.serve(make_hit(1), make_hit(2))
    site.build(date(2026, 9, 30))
    next(site.dest.glob("_history/batches/*/2026-10-01.*")).write_bytes(b"")
    with pytest.raises(RunError, match="nightmill prune") as error:
        site.build(2)
    assert site.list_reports("days") == ["2026-10-02"]
    assert site.list_reports("windows") == ["2026-09-30"]
    run_cli(*shlex.split(str(error.value).rpartition("nightmill ")[2]))
    site.hits.pop(0)
    site.build(2)
    site.check(2)


def test_a_damaged_file_of_the_release_is_migrated_once_it_is_restored(release_site):
    site, last_day = release_site, date(2026, 12, 4)
    path = site.dest / "_history/batches/000001/2026-12-03.2.parquet"
    backup = path.read_bytes()
    overwrite_file(path)
    with pytest.raises(RunError, match=f"{path.name} is unreadable"):
        site.build(last_day)
    path.write_bytes(backup)
    site.build(last_day)
    assert site.list_reports("days") == ["2026-11-30", "2026-12-01", "2026-12-04"]


@pytest.mark.parametrize("exists", [False, True])
def test_data_from_private_logs_is_private(site, exists):
    site.get_log_path().chmod(0o640)
    site.serve(make_hit(1))
    if exists:
        site.dest.mkdir()
        site.dest.chmod(0o755)
    site.build(1)

    def is_public(name):
        return bool((site.dest / name).stat().st_mode & stat.S_IRWXO)

    assert [is_public(name) for name in (".", "_history", "_steps/days/2026-10-01/tally")] == [
        exists,
        False,
        False,
    ]


def test_the_secrets_of_urls_are_sent_but_not_stored(site, web_server):
    site.hits.append(make_hit(1))
    site.topics = {"/cars": "auto"}
    site.write_topics()
    (web_server.directory / "a.log").write_text(f"{make_hit(1).format_line()}junk\nmore junk\n")
    (site.directory / "topics.tsv").copy_into(web_server.directory)
    logs = {"web1": f"{web_server.url}/a.log?token=s3cret", "web2": site.get_log_path("web2")}
    options = {"logs": logs, "topics": f"{web_server.url}/topics.tsv?token=s3cret"}
    with pytest.raises(RunError, match="2 unreadable lines") as error:
        site.build(1, **options)
    site.check(1)
    assert all("token=s3cret" in str(request) for request in web_server.requests)
    assert "s3cret" not in f"{error.value} {Nightly(**site.get_options(**options)).to_str_params()}"
    assert not [path for path, content in read_files(site.dest).items() if b"s3cret" in content]
