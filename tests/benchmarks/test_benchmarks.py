"""The benchmark harness, at sizes where only the comparison of rows is meaningful."""

import os
import re
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from luigi.cmdline_parser import CmdlineParser

from benchmarks import incremental, runner
from benchmarks.__main__ import main
from benchmarks.candidates import Candidate, Case
from benchmarks.comparison import RowDigest
from benchmarks.data import Text, dataset
from benchmarks.measurement import Measurement
from benchmarks.outputs import read_lines
from benchmarks.paths import PROJECT_DIRECTORY
from benchmarks.peers import run_duckdb
from benchmarks.sizes import KB, MB
from benchmarks.suites import SUITES
from tests.support import build, read_counters

# The size of each suite's test. 3 MB of log has every edge case of the combined format.
SUITE_SIZES = {
    "pipelines": 3 * MB,
    "formats": 100 * KB,
    "readers": 100 * KB,
    "databases": 100 * KB,
    "history": 2,
}


@pytest.fixture(autouse=True)
def bench_directory(tmp_path_factory, monkeypatch):
    """Share generated inputs among the tests, outside the user's cache."""
    directory = tmp_path_factory.getbasetemp() / "bench"
    monkeypatch.setattr(dataset, "BENCH_DIRECTORY", directory)
    monkeypatch.setattr(runner, "BENCH_DIRECTORY", directory)
    monkeypatch.delenv("NIGHTMILL_BASELINE_DIR", raising=False)
    return directory


@pytest.fixture
def in_process_commands(monkeypatch):
    """Run Nightmill and DuckDB in this process, because start-up is most of a small run."""

    def run_command(command, directory, checkout=None):
        arguments = [os.fspath(argument) for argument in command]
        with chdir(directory):
            if arguments[0] == "luigi":
                with CmdlineParser.global_instance(arguments[1:]) as parser:
                    task = parser.get_task_obj()
                build(task)
            elif arguments[1].endswith("run_duckdb.py"):
                run_duckdb.main(arguments[2:])
        return Measurement(1, 1, 1)

    monkeypatch.syspath_prepend(PROJECT_DIRECTORY)
    monkeypatch.setattr(runner, "measure_command", run_command)
    monkeypatch.setattr(incremental, "measure_command", run_command)


def build_shell_candidate(name, command):
    """Return a candidate whose output is the stdout of `command`."""
    return Candidate(name, ["sh", "-c", f"mkdir -p out && ({command}) >> out/part-0"])


@pytest.mark.usefixtures("in_process_commands")
@pytest.mark.parametrize(("suite", "size"), SUITE_SIZES.items())
def test_nightmill_and_duckdb_give_the_same_rows(suite, size):
    for last_case in SUITES[suite].build_cases(size):
        results = runner.run_benchmark(last_case.list_sequence(), repeat_count=1)
        assert [result.errors for result in results] == [{}] * len(results), last_case.name
        assert results[0].row_counts["DuckDB"] > 0


@pytest.mark.usefixtures("in_process_commands")
def test_incremental_cases_reuse_segments_and_leave_the_cached_input_unchanged(monkeypatch):
    text, reused_bytes = Text(200 * KB, keys="few", copy_count=3), []
    content = text.list_files()[-1].read_bytes()

    def read_rows(directory):
        reused_bytes.append(read_counters(directory / "out")["reused_input_bytes"])
        return read_lines(directory)

    monkeypatch.setattr(incremental, "RERUN_COUNT", 3)
    for last_case in (incremental.build_word_count(text), incremental.build_repeated_reruns(text)):
        *previous, case = last_case.list_sequence()
        case = replace(case, nightmill=replace(case.nightmill, read_rows=read_rows))
        # The peer of a cold run would turn `is_incremental` off in this process.
        previous = [replace(cold_run, peers=[]) for cold_run in previous]
        results = runner.run_benchmark([*previous, case], repeat_count=1)
        assert [result.errors for result in results] == [{}] * len(results)
    assert 3 * len(content) == reused_bytes[0] < reused_bytes[1]
    assert text.list_files()[-1].read_bytes() == content


def test_the_command_measures_the_selected_case(capsys):
    options = ["--suites", "pipelines", "--cases", "Drop", "--sizes", "1KB", "--repeats", "1"]
    assert main(options) == 0
    *_, delimiter_row, row = capsys.readouterr().out.splitlines()
    assert delimiter_row.startswith("| ---")
    assert re.fullmatch(r"\| DropColumn +\| +1 KB \|.* DuckDB .* \d+ rows match +\|", row)


@pytest.mark.parametrize(
    ("command", "expected_error"),
    [("echo a", None), ("echo b", "MISMATCH"), ("true", "MISMATCH"), ("exit 3", "FAILED")],
)
def test_a_peer_must_succeed_with_the_same_rows(command, expected_error):
    peer = build_shell_candidate("peer", command)
    case = Case("case", build_shell_candidate("Nightmill", "echo a"), [peer])
    (result,) = runner.run_benchmark([case], repeat_count=1)
    categories = {name: error.splitlines()[0] for name, error in result.errors.items()}
    assert categories == ({"peer": expected_error} if expected_error else {})


def test_a_sequence_shares_a_directory_within_each_repetition():
    first = Case("first", build_shell_candidate("Nightmill", "echo a"), [])
    cases = replace(first, name="second", previous=first).list_sequence()
    results = runner.run_benchmark(cases, repeat_count=2)
    assert [result.row_counts for result in results] == [{"Nightmill": 1}, {"Nightmill": 2}]


def test_the_baseline_uses_its_own_checkout_and_a_private_run_history(tmp_path, bench_directory):
    script = tmp_path / "checkout/.venv/bin/luigi"
    script.parent.mkdir(parents=True)
    script.write_text(f'#!/bin/sh\necho "$PYTHONPATH" "$XDG_STATE_HOME" > {tmp_path}/environment\n')
    script.chmod(0o755)
    case = Case("case", Candidate("Nightmill", ["luigi"], read_rows=None), [])
    baseline = case.build_baseline(tmp_path / "checkout")
    runner.run_benchmark([replace(case, nightmill=baseline)], repeat_count=1)
    python_path, state_directory = (tmp_path / "environment").read_text().split()
    assert python_path.split(os.pathsep)[0] == str(tmp_path / "checkout")
    assert Path(state_directory).is_relative_to(bench_directory)


@pytest.mark.parametrize("suite", SUITES.values(), ids=SUITES)
def test_case_names_are_unique_within_a_suite(suite):
    sequences = [case.list_sequence() for case in suite.build_cases(suite.sizes[0])]
    names = [case.name for cases in sequences for case in cases]
    assert len(set(names)) == len(names) > 0


@pytest.mark.parametrize(
    ("rows", "expected_examples"),
    [("baa", None), ("ab", "['a']"), ("abb", "['b']"), ("aabc", "['c']"), ("", "['a', 'b']")],
)
def test_digests_compare_rows_as_multisets(rows, expected_examples):
    left, right = (
        RowDigest("name", pl.LazyFrame({"row": list(letters)}, {"row": pl.String}))
        for letters in ("aab", rows)
    )
    difference = left.describe_difference(right)
    assert expected_examples in difference if expected_examples else difference is None
