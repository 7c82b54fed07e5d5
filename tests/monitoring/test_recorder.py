"""What real runs leave in the history."""

import datetime
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import luigi
import pytest
from luigi.configuration import get_config
from luigi.tools.range import RangeDaily

from tasks.monitoring import writer
from tasks.monitoring.store import RunFilter, RunStore
from tests.monitoring import sample_tasks as samples
from tests.support import RunError, build, wait_until


def get_statuses(run):
    return [(task["name"], task["status"]) for task in run["tasks"]]


@pytest.fixture
def configure():
    """Return a function that sets an option of Luigi's configuration until the test ends."""
    config, changed = get_config(), []

    def configure(section, option, value):
        changed.append((section, option))
        config.set(section, option, value)

    yield configure
    for section, option in changed:
        config.remove_option(section, option)


def test_a_run_records_jobs_and_ordinary_tasks(list_runs, tmp_path):
    Path("in").write_text("a\nb\nc\n")
    build(samples.AfterJob())
    Path("marker").unlink()
    build(samples.AfterJob())
    second, first = list_runs()
    assert (first["task"], first["status"], first["cause"]) == ("AfterJob", "succeeded", None)
    job, marker = first["tasks"]
    assert (job["status"], job["reason"], job["error"]) == ("succeeded", "not built yet", None)
    assert (job["output"], marker["output"]) == (str(tmp_path / "out"), "marker")
    assert (job["counters"]["map_input_records"], job["counters"]["<i>own</i>"]) == (3, 1)
    assert 0 < job["seconds"] <= first["seconds"]
    assert get_statuses(second) == [("GatedJob", "fresh"), ("AfterJob", "succeeded")]
    assert list_runs(first["id"][:8]) == first
    assert list_runs("--failed") == list_runs("--since", "0s") == []
    with RunStore() as store:
        entry = store.get_run(first["id"])
    assert (entry.input_records, entry.output_records, entry.built_count) == (3, 3, 2)


def test_a_failure_has_its_cause_and_traceback(list_runs):
    Path("in").write_text("raise\n")
    with pytest.raises(RunError):
        build(samples.AfterJob())
    (run,) = list_runs("--failed", "--since", "7d")
    assert get_statuses(run) == [("GatedJob", "failed"), ("AfterJob", "not run")]
    assert run["cause"].startswith("GatedJob: ValueError: <b>bad</b> line\nGatedCopy.map")
    assert run["tasks"][0]["error"].startswith("ValueError: <b>bad</b> line")
    assert 'sample_tasks.py", line' in run["tasks"][0]["traceback"]


def test_missing_external_data_fails_the_run(list_runs):
    with pytest.raises(RunError):
        build(samples.AfterAbsentInput())
    (run,) = list_runs("--failed")
    assert get_statuses(run) == [("AbsentInput", "missing"), ("AfterAbsentInput", "not run")]
    assert "AbsentInput" in run["cause"]


def test_each_attempt_is_recorded(list_runs, configure):
    configure("scheduler", "retry_delay", "0")
    luigi.build([samples.FlakyMarker("flaky"), samples.YieldingMarker()], local_scheduler=True)
    (run,) = list_runs()
    assert {
        t["name"]: [(a["status"], a["error"]) for a in t["attempts"]] for t in run["tasks"]
    } == {
        "FlakyMarker": [("failed", "ConnectionError: first attempt"), ("succeeded", None)],
        "YieldingMarker": [("suspended", None), ("succeeded", None)],
        "Marker": [("succeeded", None)],
    }
    assert (run["status"], run["tasks"][0]["error"]) == ("succeeded", None)


def test_a_backfill_and_a_single_date_are_one_pipeline():
    today = datetime.date.today()
    build(RangeDaily(of=samples.DatedMarker, start=today - datetime.timedelta(3), stop=today))
    build(samples.DatedMarker(today))
    with RunStore() as store:
        (pipeline_id,) = store.list_pipeline_ids(10)
        assert {run.pipeline_name for run in store.list_runs(RunFilter())} == {"DatedMarker"}
        assert {"DatedMarker"} == {result.family for result in store.list_partitions(pipeline_id)}
        assert str(today) in {result.date for result in store.list_partitions(pipeline_id)}


def test_a_task_process_reports_progress_and_a_killed_run_shows_as_killed(start_run, list_runs):
    process = start_run("AfterGate", "--workers", "2", gated=True)
    wait_until(lambda: list_runs()[0]["tasks"][1]["tracking_url"] == samples.TRACKING_URL)
    assert list_runs()[0]["status"] == "running"

    blocked = start_run("AfterGate", "--workers", "2")
    assert "earlier run" in blocked.communicate()[1]
    assert blocked.returncode == 10

    process.kill()
    process.wait()
    refused, killed = list_runs("--failed")
    assert (refused["task"], refused["status"], refused["tasks"]) == ("AfterGate", "failed", [])
    assert "earlier run" in refused["cause"]
    assert killed["status"] == "killed"
    assert [status for _, status in get_statuses(killed)] == ["succeeded", "killed", "not run"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--dest", "out", "--source", "in", "--mappers", "none"], "--mappers takes"),
        (["--dest", "out", "--pasword", "hunter22"], "unrecognized arguments: --pasword ***"),
    ],
)
def test_a_run_with_invalid_options_is_recorded(start_run, list_runs, options, cause):
    assert start_run("GatedJob", *options).wait() != 0
    (run,) = list_runs()
    assert (run["task"], run["status"]) == ("GatedJob", "failed")
    assert cause in run["cause"]
    assert "hunter22" not in str(run)


def test_secrets_are_not_stored_and_the_command_reruns(
    start_run, list_runs, history_directory, tmp_path, monkeypatch
):
    secrets = {
        "SECRET_URL_QUERY": "sig=QUERYVALUE&x=1",
        "SECRET_URL_PASSWORD": "PASS%40WORD",
        "SECRET_PHRASE": "it's PRIVATE",
    }
    (directory := tmp_path / "it's $here").mkdir()
    monkeypatch.chdir(directory)
    process = start_run(
        "SecretEcho",
        "--no-lock",  # Luigi's lock cannot read a command line that is not UTF-8.
        *("--text", "a 'b' \"c\" $HOME *\n\x1b\udcff"),
        *("--url", f"http://127.0.0.1:1/a?{secrets['SECRET_URL_QUERY']}"),
        f"--database=postgresql://ada:{secrets['SECRET_URL_PASSWORD']}@db/x?sslmode=require",
        *("--phra", secrets["SECRET_PHRASE"]),
    )
    assert process.wait() == 30
    expected = Path("echo").read_bytes()
    Path("echo").unlink()
    rerun = ["/bin/sh", "-c", list_runs()[0]["command"]]
    environment = {"XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]}
    unset = subprocess.run(rerun, cwd="/", env=environment, capture_output=True, text=True)
    assert "SECRET_URL_QUERY" in unset.stderr
    assert subprocess.run(rerun, cwd="/", env=environment | secrets).returncode == 30
    assert Path("echo").read_bytes() == expected

    assert "ValueError: a 'b'" in list_runs()[0]["cause"]
    files = [path for path in history_directory.rglob("*") if path.is_file()]
    stored = b"".join(path.read_bytes() for path in files)
    assert [word for word in (b"QUERYVALUE", b"WORD@", b"PRIVATE") if word in stored] == []
    assert (history_directory / "runs.sqlite3").stat().st_mode & 0o777 == 0o600
    assert history_directory.stat().st_mode & 0o777 == 0o700


def test_the_command_pins_a_default_date(start_run, list_runs):
    assert start_run("DatedMarker").wait() == 0
    assert list_runs()[0]["command"].endswith("DatedMarker --local-scheduler --date 2026-10-02")


@pytest.mark.parametrize("fault", ["corrupt", "newer", "locked", "not a directory", "setting"])
def test_a_failure_to_record_is_one_warning(
    fault, history_directory, capsys, monkeypatch, configure
):
    monkeypatch.setattr(writer, "BUSY_TIMEOUT_SECONDS", 0.01)
    RunStore().close()
    path = history_directory / "runs.sqlite3"
    with closing(sqlite3.connect(path)) as connection:
        match fault:
            case "corrupt":
                path.write_text("not a database" * 100)
            case "newer":
                connection.execute("PRAGMA user_version = 99")
            case "locked":
                connection.execute("BEGIN IMMEDIATE")
            case "not a directory":
                monkeypatch.setenv("XDG_STATE_HOME", str(path))
            case "setting":
                configure("history", "max_runs", "many")
        assert build(samples.AfterGate()) == ["Marker", "GatedMarker", "AfterGate"]
    assert capsys.readouterr().err.count("This run is not recorded in full") == 1


def test_retention_bounds_the_history(list_runs, configure, history_directory):
    configure("history", "retention_days", "0")
    build(samples.Marker())
    assert not history_directory.exists()
    configure("history", "retention_days", "1")
    configure("history", "max_runs", "2")
    for name in "abcd":
        build(samples.Marker(name))
    assert [run["tasks"][0]["output"] for run in list_runs()] == ["d", "c"]
