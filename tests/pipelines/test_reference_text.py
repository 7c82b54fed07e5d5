"""The figures published for A Christmas Carol."""

import pytest

import pipelines
from tests.support import build, read_counters, read_rows, run_luigi


def test_histogram_from_the_command_line(carol, tmp_path):
    result = run_luigi("IntervalHistogram", "--source", carol, "--dest", "out/carol", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert read_rows(tmp_path / "out/carol") == [("1", "1000", "7655"), ("1001", "2000", "2")]


@pytest.mark.parametrize("engine", ["embedded", "inline"])
def test_each_strategy_has_the_published_record_counts(carol, tmp_path, engine):
    build(pipelines.CompareAggregation(source=carol, dest=tmp_path / "out", engine=engine))
    measured = {step.name: read_counters(step) for step in (tmp_path / "out.steps").iterdir()}
    assert {
        name: (c["map_output_records"], c["shuffle_records"]) for name, c in measured.items()
    } == {
        "none": (31_559, 31_559),
        "per-line": (30_352, 30_352),
        "in-mapper": (7_657, 7_657),
        "combiner": (31_559, 7_657),
    }
    words = carol.read_text(encoding="utf-8-sig").split()
    assert measured["none"]["shuffle_bytes"] == sum(len(f"{word}\t1\n".encode()) for word in words)
    for name in ("combiner", "in-mapper"):
        assert measured[name]["shuffle_bytes"] <= measured["none"]["shuffle_bytes"] / 3
    assert {("the", "1568"), ("and", "1042")} < set(read_rows(tmp_path / "out.steps/combiner"))
    assert [row[0] for row in read_rows(tmp_path / "out")] == sorted(measured)
