import json
import re
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import pipelines
from pipelines.cli import main
from tasks.formats.parquet import Parquet
from tasks.jobs.frame import FrameJob
from tasks.mapreduce import MapReduceTask
from tests.support import RunError, build, read_rows


class TypedRows(FrameJob):
    writes = Parquet()

    def map(self, records):
        return records.select(
            size=pl.lit(12345), day=date(2026, 10, 2), parts=pl.col("line").str.split("\t")
        )


class ShownParquet(MapReduceTask):
    job = TypedRows


@pytest.fixture
def nightmill(tmp_path, monkeypatch, capsys):
    """Return a function that runs a subcommand, and gives its lines with single spaces."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    Path("first.log").write_text("1\ta\t/\nbad\x1b[2J\n")
    Path("second.log").write_text("1\tb\t/\n")

    def call(*arguments, status=0):
        capsys.readouterr()
        assert main(arguments) == status
        return [" ".join(line.split()) for line in "".join(capsys.readouterr()).splitlines()]

    return call


def build_join():
    return build(pipelines.ReduceJoin(first="first.log", second="second.log", dest="out"))


def test_show(nightmill, tmp_path):
    build_join()
    assert {
        "out.steps/tag-first: the output of TagClients",
        "first.log 14 bytes",
        "rejected_records 1",
        rf"{tmp_path}/first.log 2 bad\x1b[2J",
        "a first 1",
    } < {*nightmill("show", "out.steps/tag-first")}
    assert "out.steps/tag-second an output" in nightmill("show", "out")


def test_show_prints_the_schema_and_rows_of_parquet(nightmill):
    build(ShownParquet(source="first.log", dest="out"))
    lines = nightmill("show", "out", "--rows", "1")
    assert {"day Date", "parts List(String)"} < {*lines}
    assert lines[-2:] == ["size day parts", "12345 2026-10-02 ['1', 'a', '/']"]


def test_reset(nightmill, tmp_path):
    build_join()
    nightmill("reset", "out.steps/tag-second")
    assert read_rows(tmp_path / "out.steps/tag-second") == [("b", "second", "1")]
    assert build_join() == ["TagClients second", "ReduceJoin"]
    assert "is not a Nightmill output" in nightmill("reset", ".", status=1)[0]


def test_status_lists_outputs_with_their_integrity(nightmill, tmp_path):
    assert nightmill("status") == [". holds no Nightmill output."]
    build_join()
    Path("loop").symlink_to(".")
    Path("out.steps/tag-first/part-00000").write_text("edited")
    Path("out.steps/tag-second/_manifest.json").write_text("")
    intact, edited, damaged = json.loads("".join(nightmill("status", ".", "--json")))
    assert (intact["task"], intact["rows"], intact["integrity"]) == (
        "ReduceJoin",
        len(read_rows("out")),
        "ok",
    )
    assert intact["bytes"] == sum(path.stat().st_size for path in Path("out").iterdir())
    assert "part-00000" in edited["integrity"]
    assert damaged["integrity"] == "_manifest.json is damaged"
    assert re.fullmatch(
        r"out ReduceJoin [-\d]+ [:\d]+ \d .*(kB|bytes) - ok", nightmill("status", "out")[1]
    )
    assert nightmill("status", "absent", status=1) == ["absent is not a directory."]


def test_runs_lists_runs_and_shows_one(nightmill):
    assert nightmill("runs") == ["No runs."]
    build_join()
    with pytest.raises(RunError):
        build(pipelines.WordCount(source="absent\x1b[2J", dest="words"))
    _, failed, succeeded = nightmill("runs")
    assert re.fullmatch(r"\w{8} [-\d]+ [:\d]+ ReduceJoin succeeded [.\d]+ out", succeeded)
    assert "WordCount failed" in failed
    assert nightmill("runs", "--failed")[1:] == [failed]
    assert "older runs" in nightmill("runs", "--limit", "1")[2]
    assert {"Counters of TagClients first", "rejected_records 1"} < {
        *nightmill("runs", succeeded[:8])
    }
    assert r"absent\x1b[2J" in "".join(nightmill("runs", failed[:8]))
    assert "--since takes" in nightmill("runs", "--since", "soon", status=1)[0]
    assert "No run has" in nightmill("runs", "none", status=1)[0]


def test_list_gives_summaries_options_and_defaults(nightmill):
    text = "\n".join(nightmill("list"))
    assert re.search(r"\nIntervalHistogram: .+\n(--.*\n)*--width default: \d+ ", text)
    assert "\n--dest required " in text
    assert text.count("--engine default: embedded") == 1
    own = nightmill("list", "--module", "tests.monitoring.sample_tasks")
    index = own.index("Marker: An ordinary task that writes the file `name`.")
    assert own[index + 1] == "--name default: marker The file to write."
    assert not any(line.startswith("MapReduceTask") for line in own)
    assert "PYTHONPATH" in nightmill("list", "--module", "absent", status=1)[0]
