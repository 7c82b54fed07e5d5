"""Exit status, messages and the summary, with no luigi.cfg unless a test writes one."""

import configparser
import os
import pty
import subprocess

import pytest

from tasks.runtime.defaults import DEFAULTS
from tests.support import ROOT, find_free_port, make_luigi_command, read_rows, run_luigi, wait_until

LOCATION_OPTIONS = "--source", "in", "--dest", "out"


@pytest.fixture(autouse=True)
def source(tmp_path):
    (tmp_path / "in").write_text("a a a b\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("WordCount --source nope --dest out", "nope matches no file"),
        ("IntervalHistogram --source nope --dest out --workers 2", "nope matches no file"),
        ("WordCount --dest out", "WordCount needs --source."),
        ("WordCount --source in", "WordCount needs --dest."),
        ("WordCount --source in --dest in", "is a file"),
        ("WordCount --source in --dest out --engine flink", "--engine takes one of embedded,"),
        ("WordCount --source in --dest out --encoding zip", "--encoding takes a text encoding"),
        ("WordCount --source https://u:secret@127.0.0.1/x --dest out", "--source has a password"),
        ("IntervalHistogram --source in --dest out --width 0", "--width takes a whole number"),
        ("FilterLog --source in --dest out --ip 192.0.2", "--ip takes an address"),
        ("WordCont", "Did you mean"),
    ],
)
def test_a_user_error_is_one_message_and_a_failure(tmp_path, arguments, message):
    result = run_luigi(*arguments.split(), cwd=tmp_path)
    assert result.returncode != 0
    assert result.stderr.count(message) == 1
    assert "Traceback" not in result.stderr
    assert "secret" not in result.stdout + result.stderr


def test_a_mapper_that_raises_fails_the_run(start, tmp_path):
    (tmp_path / "in").write_text("raise\n")
    process = start()
    output, errors = process.communicate()
    assert process.returncode == 30
    assert "gated.py" in errors
    assert output.count("not done") == 2


def test_the_summary_and_a_rerun_without_polars(tmp_path):
    first = run_luigi("IntervalHistogram", *LOCATION_OPTIONS, cwd=tmp_path)
    again = run_luigi(
        "IntervalHistogram", *LOCATION_OPTIONS, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    for result, state in ((first, "ran"), (again, "fresh")):
        assert [row[:4] + row[5:] for row in map(str.split, result.stdout.splitlines()[1:])] == [
            ["WordIntervals", state, "1", "2", "out.steps/word-intervals"],
            ["IntervalHistogram", state, "2", "1", "out"],
        ]
    assert "luigi" in again.stderr
    assert "polars" not in again.stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_a_users_settings_win_and_reach_the_workers(tmp_path, workers):
    settings = (
        "[retcode]\ntask-failed = 7\n[core]\nlog_level = INFO\n[IntervalHistogram]\nwidth = 2"
    )
    (tmp_path / "luigi.cfg").write_text(settings)
    result = run_luigi("IntervalHistogram", *LOCATION_OPTIONS, "--workers", workers, cwd=tmp_path)
    assert "Luigi Execution Summary" in result.stderr
    assert read_rows(tmp_path / "out") == [("1", "2", "1"), ("3", "4", "1")]
    assert run_luigi("WordCount", "--source", "nope", "--dest", "x", cwd=tmp_path).returncode == 7


def test_the_shipped_configuration_repeats_the_defaults():
    shipped = configparser.ConfigParser()
    shipped.read(ROOT / "luigi.cfg")
    assert shipped.sections() == list(DEFAULTS)
    for section in shipped.sections():
        assert all(str(DEFAULTS[section][name]) == value for name, value in shipped.items(section))


def test_an_absent_scheduler_says_how_to_do_without(start):
    process = start(scheduler=f"http://127.0.0.1:{find_free_port()}")
    [message] = process.communicate(timeout=50)[1].splitlines()
    assert "`nightmill scheduler`, or add --local-scheduler" in message
    assert process.returncode != 0


def test_a_long_job_shows_progress_in_a_terminal(start, tmp_path):
    (tmp_path / "hold-First").touch()
    screen, terminal = pty.openpty()
    environment = os.environ | {"PYTHONPATH": ".", "TERM": "xterm"}
    arguments = make_luigi_command("First", *LOCATION_OPTIONS, module="gated")
    (tmp_path / "in").write_text("wait\n")
    with subprocess.Popen(arguments, cwd=tmp_path, env=environment, stderr=terminal) as process:
        os.set_blocking(screen, False)
        with open(screen, "rb") as terminal_output:
            wait_until(lambda: b"0%" in (terminal_output.read() or b""))
            (tmp_path / "hold-First").unlink()
            assert process.wait() == 0
    os.close(terminal)


def test_help_shows_each_option_once_with_its_default(tmp_path):
    (tmp_path / "luigi.cfg").write_text("[IntervalHistogram]\nwidth = 7")
    text = " ".join(run_luigi("IntervalHistogram", "--help", cwd=tmp_path).stdout.split())
    assert "each interval spans. (default: 7)" in text
    assert "The output directory. (required)" in text
    assert "--IntervalHistogram-width" not in text


def test_a_toml_configuration(tmp_path):
    (tmp_path / "luigi.toml").write_text("[IntervalHistogram]\nwidth = 2\n")
    env = {"LUIGI_CONFIG_PARSER": "toml"}
    result = run_luigi("IntervalHistogram", *LOCATION_OPTIONS, cwd=tmp_path, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    assert read_rows(tmp_path / "out") == [("1", "2", "1"), ("3", "4", "1")]


def test_terminal_escapes_in_a_file_name_are_escaped(tmp_path):
    (tmp_path / "a\x1b[2J.gz").write_text("not gzip")
    result = run_luigi("WordCount", "--source", "a\x1b[2J.gz", "--dest", "b\x1b[2J", cwd=tmp_path)
    assert r"a\x1b[2J.gz" in result.stderr
    assert "\x1b" not in result.stdout + result.stderr
