"""The directories of steps, and DAGs that are refused before any job runs."""

from pathlib import Path

import luigi
import pytest

import pipelines
from pipelines.cli import main
from tasks.mapreduce import MapReduceTask
from tests.support import RunError, build, read_rows, write_file
from tests.support.jobs import CopyLines


class TwoHistograms(MapReduceTask):
    job = CopyLines
    width = luigi.IntParameter(default=2)
    second_name = luigi.Parameter(default="b")

    def requires(self):
        return [
            self.step(pipelines.IntervalHistogram, "a", source="a.txt"),
            self.step(pipelines.IntervalHistogram, self.second_name, source="b.txt"),
        ]


class CopyWords(MapReduceTask):
    job = CopyLines

    def requires(self):
        return pipelines.WordCount(source="texts", dest="words")


@pytest.fixture(autouse=True)
def sources():
    write_file("a.txt", "x y z\n")
    write_file("b.txt", "w w w\n")


@pytest.mark.parametrize("workers", [1, 3])
def test_nested_steps_with_different_sources_have_their_own_directories(workers):
    build(TwoHistograms(dest="out"), workers=workers)
    assert read_rows("out.steps/a") == [("1", "2", "3")]
    assert read_rows("out.steps/b") == [("3", "4", "1")]
    assert len(list(Path("out.steps").glob("word-intervals~*"))) == 2
    assert build(TwoHistograms(dest="out")) == []


def test_nested_steps_of_earlier_parameters_are_removed():
    build(TwoHistograms(dest="out"))
    write_file("out.steps/notes~12345678/notes.txt", "not an output")
    earlier = set(Path("out.steps").glob("word-intervals~*"))
    build(TwoHistograms(dest="out", width=5))
    current = set(Path("out.steps").glob("word-intervals~*"))
    assert len(current) == 2
    assert not current & earlier
    assert Path("out.steps/notes~12345678/notes.txt").exists()


def test_two_tasks_with_one_destination_are_refused_before_any_job_runs(capsys):
    with pytest.raises(RunError, match=r"Two different tasks write .*/out.steps/a: .*b\.txt"):
        build(TwoHistograms(dest="out", second_name="a"))
    assert main(["plan", "TwoHistograms", "--dest=out", "--second-name=a"]) == 1
    assert "Two different tasks write" in capsys.readouterr().out
    assert sorted(path.name for path in Path().iterdir()) == ["a.txt", "b.txt"]


def test_two_roots_with_one_destination_are_refused():
    roots = [pipelines.WordCount(source=name, dest="out") for name in ("a.txt", "b.txt")]
    with pytest.raises(RunError, match="Two different tasks write"):
        build(*roots)
    assert not Path("out").exists()


def test_a_destination_inside_an_upstream_source_is_refused():
    write_file("texts/a.txt", "x\n")
    with pytest.raises(RunError, match=r"overlaps --source .*/texts"):
        build(CopyWords(dest="texts/copy"))
    assert not Path("words").exists()


def test_a_destination_inside_another_is_refused():
    roots = [pipelines.WordCount(source="a.txt", dest=dest) for dest in ("out", "out/inner")]
    with pytest.raises(RunError, match="one is inside the other"):
        build(*roots)
    assert not Path("out").exists()
