import pytest

import pipelines
from pipelines.cli import main
from tests.support import build

JOIN = ["ReduceJoin", "--first", "first.log", "--second", "second.log", "--dest", "out"]


@pytest.fixture
def plan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "first.log").write_text("1\ta\t/\n")
    (tmp_path / "second.log").write_text("1\tb\t/\n")

    def get_plan_lines(*arguments, status=0):
        capsys.readouterr()
        assert main(["plan", *arguments]) == status
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return get_plan_lines


def test_plan_changes_nothing_and_gives_reasons(plan, tmp_path):
    assert plan(*JOIN)[1] == "ReduceJoin run out not built yet"
    assert len(list(tmp_path.iterdir())) == 2
    build(pipelines.ReduceJoin(first="first.log", second="second.log", dest="out"))
    (tmp_path / "second.log").write_text("1\tb\t/\n2\tb\t/\n")
    assert plan(*JOIN)[1:] == [
        "ReduceJoin run out TagClients second must run first",
        "├── TagClients first fresh out.steps/tag-first",
        "└── TagClients second run out.steps/tag-second second.log grew",
    ]
    expected = {"flowchart LR", 't1["TagClients second<br>second.log grew"]:::run', "t1 --> t2"}
    assert expected < {*plan(*JOIN, "--mermaid")}


def test_plan_names_a_changed_option_and_a_missing_source(plan):
    build(pipelines.IntervalHistogram(source="first.log", dest="h"))
    options = "IntervalHistogram", "--dest", "h", "--source"
    assert plan(*options, "first.log", "--width", "5")[2].endswith(" width changed")
    assert "matches no file" in plan(*options, "nope", status=1)[2]
