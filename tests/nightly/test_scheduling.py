"""Nightly under cron, under RangeDaily, and beside another run."""

import json
import re
import subprocess
from datetime import date

import pytest
from luigi.tools.range import RangeDaily

from pipelines import Nightly
from tasks.nightly.history import History
from tasks.nightly.publish import NightlyReport
from tasks.runtime.context import RunContext, use_run_context
from tests import support
from tests.nightly.sites import make_hit

RANGE = {"start": date(2026, 10, 1), "days_back": 100_000, "days_forward": 100_000}


def run_crontab_line(site):
    """Run the manual's crontab line as cron does, with this site's paths in place of its own."""
    manual = (support.ROOT / "docs/nightly.md").read_text()
    [line] = re.findall(r"^\d+ \d+ \* \* \* (.*)", manual, re.MULTILINE)
    assert "%" not in line  # Cron takes it for a line break.
    line = line.replace("/opt/nightmill/.venv/bin", str(support.BIN))
    line = line.replace("/srv/", f"{site.directory}/")
    command = ["env", "-i", "PATH=/usr/bin:/bin", "/bin/sh", "-c", line]
    return subprocess.run(command, cwd="/", capture_output=True, text=True)


def test_the_crontab_line_is_quiet_until_something_is_wrong(site):
    site.serve(make_hit(1, url="/café"), make_hit(1, server="web2"))
    process = run_crontab_line(site)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
    assert site.read_summary("days/2026-10-01")["servers"] == {"web1": 1, "web2": 1}

    site.get_log_path("web2").unlink()
    process = run_crontab_line(site)
    assert process.returncode != 0
    cause, _ = process.stderr.splitlines()
    assert "--logs web2" in cause


def test_a_run_with_nothing_new_is_brief_and_imports_nothing_heavy(site):
    site.serve(make_hit(1), make_hit(2))
    site.build(2)
    process = site.run(date="2026-10-02", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert process.returncode == 0
    assert [line.split()[:3] for line in process.stdout.splitlines()[1:]] == [
        ["Ingest", "fresh", "2"],
        ["Nightly", "2026-10-02", "fresh"],
    ]
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "luigi" in imported
    assert not imported & {"polars", "jinja2", "mrjob", "sqlalchemy"}


def test_range_daily_with_two_workers_shares_one_ingest(site):
    site.serve(make_hit(1), make_hit(1, server="web2"))
    options = json.dumps(site.get_options(window_days=2))
    process = support.run_luigi(
        *("RangeDaily", "--of=Nightly", f"--of-params={options}", "--workers=2"),
        *("--start=2026-10-01", "--stop=2026-10-03", "--days-back=100000", "--days-forward=100000"),
        cwd=site.directory,
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert site.list_reports("windows") == ["2026-10-01", "2026-10-02"]
    for day in (1, 2):
        site.check(day, window_days=2)
        assert f"windows/2026-10-0{day}/" in site.read_page(".")
    assert len(History(str(site.dest)).load_catalog().batches) == 1


def test_range_daily_is_starved_neither_by_empty_days_nor_by_growing_logs(site, monkeypatch):
    monkeypatch.setattr("pipelines.nightly.OPEN_DATE_COUNT", 2)

    def run_range(
        now,
    ):  # Luigi remembers what a range lacked, so each run needs a range of its own.
        options = site.get_options(window_days=1)
        stop = date(2026, 10, 7)
        days = RangeDaily(Nightly, options, stop=stop, task_limit=3, now=now, **RANGE)
        site.serve(make_hit(6))
        return support.build(days)

    run_range(1)
    assert len(site.list_reports("windows")) == 3
    run_range(2)
    assert len(site.list_reports("windows")) == 6
    assert "Report 2026-10-06" in run_range(3)
    assert site.read_summary("days/2026-10-06")["hits"] == 3


def test_a_second_writer_is_refused(site, monkeypatch):
    monkeypatch.setattr("tasks.filesystems.locks.LOCK_TIMEOUT_SECONDS", 0)
    site.serve(make_hit(1))
    with (
        History(str(site.dest)).lock_for_writing(),
        pytest.raises(support.RunError, match="nother run"),
    ):
        site.build(1)
    site.build(1)
    site.check(1)


def test_a_report_is_not_published_from_an_aggregate_that_another_run_outdated(site, monkeypatch):
    site.serve(make_hit(1))
    build, calls = NightlyReport.build, []

    def ingest_and_build(report, staging):
        calls.append(report)
        if len(calls) == 1:
            site.serve(make_hit(1))
            with use_run_context(RunContext()):
                Nightly(**site.get_options()).ingest.run()
        return build(report, staging)

    monkeypatch.setattr(NightlyReport, "build", ingest_and_build)
    with pytest.raises(support.RunError, match="Another run"):
        site.build(1)
    assert calls
    site.build(1)
    site.check(1)


def test_overlapping_runs_count_each_record_once(site):
    site.serve(*(make_hit(day) for day in (1, 2, 2, 3)))
    commands = [
        support.make_luigi_command("Nightly", *site.get_arguments(date=f"2026-10-0{d}"))
        for d in (2, 3)
    ]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    for process in [subprocess.Popen(command, **streams) for command in commands]:
        _, errors = process.communicate()
        assert process.returncode == 0 or "nother run" in errors
        assert "Traceback" not in errors
    site.build(3)
    site.check(3)
