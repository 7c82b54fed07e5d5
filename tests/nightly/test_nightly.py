"""What Nightly builds, and what it builds again."""

import json
import os
import shutil
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from pipelines import Nightly
from tasks.nightly import publish
from tasks.nightly.steps import NightlyMerge
from tasks.targets.directory import OutputDirectory
from tests import support
from tests.nightly.sites import Hit, Site, make_hit, read_files


def select_reports(titles):
    return sorted(title.removeprefix("Report ") for title in titles if title.startswith("Report"))


def test_engines_give_these_tables(tmp_path, engine):
    site = Site(tmp_path, ("web1", "web2", "web3"))
    site.serve(
        make_hit(1, 9, client="192.0.2.1", server="web3", url="/news"),
        make_hit(1, 9, client="192.0.2.1", server="web3", url="/cars?page=2", size=10),
        make_hit(1, 10, client="192.0.2.1", url="/news?page=1", status=404),
        make_hit(1, 10, client="192.0.2.2", url="/about"),
        make_hit(1, 10, client="192.0.2.2", server="web3", url="/about"),
    )
    site.append("junk\n")
    if engine == "local":  # Its jobs are slow to start, so it runs one per reader and writer.
        nightly = Nightly(date="2026-10-01", engine=engine, **site.get_options())
        support.build(nightly.ingest)
        merge = nightly.clone(NightlyMerge, root=site.dest, last_day="2026-10-01")
        assert len(support.build(merge)) == 2
        engine = "embedded"
    site.build(1, engine=engine, width=2, mappers=1 + (engine == "inline"))

    for report in ("days/2026-10-01", "windows/2026-10-01"):
        assert site.read_table(report, "clients") == [
            ("192.0.2.1", "3", "20", "web3", "news"),
            ("192.0.2.2", "2", "10", "tie", r"\N"),
        ]
        assert site.read_table(report, "servers") == [
            ("web1", "2", "10", "0"),
            ("web2", "0", "0", "0"),
            ("web3", "3", "20", "1"),
        ]
        assert site.read_table(report, "hours") == [
            ("2026-10-01T09:00+00:00", "web3", "2", "15"),
            ("2026-10-01T10:00+00:00", "web1", "2", "10"),
            ("2026-10-01T10:00+00:00", "web3", "1", "5"),
        ]
        assert site.read_table(report, "topics") == [
            ("news", "2", "10", "1"),
            ("auto", "1", "10", "0"),
        ]
        assert site.read_table(report, "statuses") == [("200", "4", "25"), ("404", "1", "5")]
        assert site.read_table(report, "urls")[0] == ("/about", "2", "10")
        assert site.read_table(report, "histogram") == [("1", "2", "1"), ("3", "4", "1")]
        assert site.read_table(report, "rejected") == [
            ("web1", str(site.get_log_path()), "3", "junk")
        ]


def test_a_night_parses_and_builds_only_what_is_new(site):
    site.serve(make_hit(1), make_hit(2), make_hit(3), make_hit(4))
    assert select_reports(site.build(2)) == ["2026-10-01", "2026-10-02", "30 days to 2026-10-02"]
    assert site.build(2) == []

    ran = site.build(3)  # Its records were stored with the others.
    assert "Ingest" not in ran
    assert select_reports(ran) == ["2026-10-03", "30 days to 2026-10-03"]

    site.rotate()
    site.serve(make_hit(2, server="web2"))
    ran = site.build(3)
    # The next day is compared with it.
    assert select_reports(ran) == ["2026-10-02", "2026-10-03", "30 days to 2026-10-03"]
    assert [title for title in ran if title.startswith("Aggregate")] == ["Aggregate 2026-10-02"]
    batches = json.loads((site.dest / "_history/history.json").read_text())["batches"]
    assert [batch["counters"]["read_records"] for batch in batches] == [4, 1]

    site.rotate()
    assert site.build(3) == ["Ingest", "Nightly 2026-10-03"]
    site.check(3)


def test_a_window_slides_from_its_neighbour_when_that_gives_the_same_rows(site):
    def count_merged_rows(day):
        site.build(day, window_days=6)
        site.check(day, window_days=6)
        merge = site.dest / f"_steps/windows/2026-10-{day:02}/tally"
        return support.read_counters(merge)["map_input_records"]

    site.serve(
        make_hit(1, client="192.0.2.1", url="/news"), *(make_hit(day) for day in range(2, 9))
    )
    day_rows = 4  # A quarter, a status, a URL and a visit.
    assert count_merged_rows(6) == 6 * day_rows
    assert count_merged_rows(7) == (6 + 1 + 2 + 2) + day_rows + day_rows
    site.serve(
        make_hit(2)
    )  # What the earlier windows hold of this day can no longer be subtracted.
    assert count_merged_rows(8) == 6 * day_rows


def test_all_is_rebuilt_from_history_when_the_logs_have_gone(site, monkeypatch):
    site.topics = {"/cars": "auto"}
    site.write_topics()
    site.serve(make_hit(1), make_hit(2, url="/about"))
    site.build(2)
    site.get_log_path().write_text("")
    site.build(2)
    history = read_files(site.dest / "_history")
    everything = ["2026-10-01", "2026-10-02", "30 days to 2026-10-02"]

    site.topics = {"/about": "us"}
    site.write_topics()
    assert select_reports(site.build(2)) == everything
    site.check(2)

    OutputDirectory(str(site.dest / "days/2026-10-02")).reset()
    assert select_reports(site.build(2)) == ["2026-10-02"]
    OutputDirectory(str(site.dest / "_steps/days/2026-10-01/tally")).reset()
    assert select_reports(site.build(2)) == everything
    (site.dest / "days/2026-10-01/urls.tsv").unlink()
    assert select_reports(site.build(2)) == ["2026-10-01"]
    (site.dest / "index.html").unlink()
    assert site.build(2) == ["Nightly 2026-10-02"]

    monkeypatch.setattr(publish, "_compute_code_digest", lambda: "other code")
    assert select_reports(site.build(2)) == everything

    for name in ("days", "windows", "_steps"):
        shutil.rmtree(site.dest / name)
    site.build(2)
    site.check(2)
    assert read_files(site.dest / "_history") == history


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", date(2026, 3, 29), 23),
        ("Europe/Berlin", date(2026, 10, 25), 25),
        ("Asia/Kathmandu", date(2026, 10, 25), 24),
    ],
)
def test_a_day_is_as_long_as_its_time_zone_makes_it(tmp_path, zone, day, hours):
    site = Site(tmp_path, timezone=zone, topics={})
    start = datetime(day.year, day.month, day.day, tzinfo=UTC) - timedelta(1)
    site.serve(*(Hit(start + timedelta(minutes=10 * number)) for number in range(6 * 48)))
    site.build(day)
    assert [row[2] for row in site.read_table(f"days/{day}", "hours")] == ["6"] * hours
    assert site.read_page(f"days/{day}").count("&#10;web1: 6") == hours
    site.check(day)


def test_the_date_is_yesterday_in_the_time_zone(site):
    for zone in ("Pacific/Kiritimati", "Pacific/Pago_Pago"):
        before = datetime.now(ZoneInfo(zone)).date()
        task = Nightly(**site.get_options(timezone=zone))
        assert task.date + timedelta(1) in (before, datetime.now(ZoneInfo(zone)).date())


@pytest.mark.parametrize("server_count", [9, 200])
def test_any_number_of_servers_is_reported(tmp_path, server_count):
    site = Site(tmp_path, [f"web{number}" for number in range(server_count)], topics={})
    site.serve(*(make_hit(1, server=server) for server in site.servers))
    site.build(1)
    site.check(1)


def test_empty_logs_give_an_empty_window(site):
    site.build(1)
    summary = site.read_summary("windows/2026-10-01")
    assert (summary["hits"], summary["servers"]) == (0, {"web1": 0, "web2": 0})
    assert "windows/2026-10-01/index.html" in site.read_page(".")
    assert site.build(1) == []


def test_records_that_lack_fields_or_have_extreme_times_are_kept(site):
    site.append(
        "1790856000\t192.0.2.1\t/cars\n"
        '192.0.2.2 - - [01/Oct/2026:10:00:04 +0000] "-" 408 -\n'
        '192.0.2.3 - - [01/Jan/0000:00:00:00 +0000] "GET / HTTP/1.1" 200 5\n'
        '192.0.2.3 - - [31/Dec/9999:23:59:59 -1200] "GET / HTTP/1.1" 200 5\n'
    )
    site.build(1, timezone="America/New_York")
    assert site.list_reports("days") == ["1000-01-02", "2026-10-01"]
    assert site.read_table("days/2026-10-01", "statuses") == [("408", "1", "0"), (r"\N", "1", "0")]
    assert site.read_table("days/2026-10-01", "urls") == [("/cars", "1", "0")]


def test_expired_steps_are_removed_and_not_rebuilt(site):
    site.serve(make_hit(1))
    site.build(1)
    for directory in site.dest.glob("_steps/*/*"):
        os.utime(directory, (0, 0))
    site.build(2)
    kept = {str(path.relative_to(site.dest / "_steps")) for path in site.dest.glob("_steps/*/*/*")}
    assert {name for name in kept if "10-01" in name} == {"days/2026-10-01/tally"}
    assert site.build(1) == []
    site.serve(make_hit(1))
    site.build(1)
    site.check(1)


def test_backfill_from_two_years_ago_with_a_day_missing(site, monkeypatch):
    monkeypatch.setattr("pipelines.nightly.REPORTS_PER_BATCH", 2)
    days = [datetime(2024, 11, 1, 12, tzinfo=UTC) + timedelta(12 * n) for n in range(6)]
    for day in days[:2] + days[3:]:
        site.hits.append(Hit(day))
        site.get_log_path(suffix=f"-{day:%Y%m%d}").write_text(Hit(day).format_line())
    site.build(days[-1].date())
    assert len(site.list_reports("days")) == 5
    site.check(days[-1].date())


def test_the_whole_destination_can_be_shown_and_reset(site, run_cli):
    site.serve(make_hit(1))
    site.append("junk\n")
    everything = site.build(1)
    history = read_files(site.dest / "_history")
    assert "windows/2026-10-01: the output of NightlyReport" in run_cli("show", site.dest)
    run_cli("reset", site.dest)
    assert {*everything} - {*site.build(1)} == {"Ingest"}
    assert read_files(site.dest / "_history") == history


def test_editing_comments_rebuilds_nothing(site, tmp_path, monkeypatch):
    package = publish.REPORT_PACKAGE.copy(tmp_path / "package")
    site.serve(make_hit(1))
    site.build(1)
    monkeypatch.setattr(publish, "REPORT_PACKAGE", package)
    for name, comment in (
        ("pages.py", "# A comment."),
        ("templates/page.html", "{# A comment. #}"),
    ):
        (package / name).write_text(f"{(package / name).read_text()[:-1]}\n{comment}\n")
    assert site.build(1) == []
    (package / "pages.py").write_text("TOP_ROWS = 3")
    assert select_reports(site.build(1)) == ["2026-10-01", "30 days to 2026-10-01"]


def test_a_plan_changes_nothing_and_names_the_stale_reports(site, run_cli):
    site.serve(make_hit(1), make_hit(2))
    site.build(1)
    before = read_files(site.dest)
    plan = run_cli("plan", "Nightly", *site.get_arguments(date="2026-10-02"))
    assert "Aggregate 2026-10-02" in plan
    assert "Report 2026-10-01" not in plan
    assert read_files(site.dest) == before


def test_a_kill_just_after_the_commit_leaves_no_directory_behind(site):
    site.serve(make_hit(1, 9))
    site.kill("/incoming/nightmill-[^/]+$", 1)
    incoming = site.dest / "_history/incoming"
    assert list(incoming.glob("nightmill-*"))

    assert "Ingest" not in site.build(1)

    assert not list(incoming.glob("nightmill-*"))
    site.check(1)
