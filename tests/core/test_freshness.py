"""Freshness costs a constant number of checks for each task, and checking changes nothing."""

from collections import Counter
from pathlib import Path

import luigi
import pytest

import pipelines
from pipelines.cli import main
from tasks.core.output_task import OutputTask
from tasks.mapreduce import MapReduceTask
from tests.support import RunError, build, read_rows, write_file
from tests.support.jobs import CopyLines, SumLines


class Fibonacci(MapReduceTask):
    job = SumLines
    index = luigi.IntParameter()

    def requires(self):
        indexes = (self.index - 1, self.index - 2) if self.index > 2 else ()
        return [self.step(Fibonacci, f"step-{index}", index=index) for index in indexes]


class Cyclic(MapReduceTask):
    job = CopyLines

    def requires(self):
        return self.clone()


@pytest.fixture
def check_counts(monkeypatch):
    counts, get_stale_reason = Counter(), OutputTask.get_stale_reason

    def count_check(task):
        counts[task] += 1
        return get_stale_reason(task)

    monkeypatch.setattr(OutputTask, "get_stale_reason", count_check)
    return counts


def test_each_task_is_checked_once_when_each_needs_the_previous_two(check_counts):
    write_file("in", "1\n")
    task = Fibonacci(index=30, source="in", dest="out")
    assert len(build(task)) <= 31
    assert read_rows("out") == [("832040",)]
    assert max(check_counts.values()) <= 3

    plan_arguments = "plan", "Fibonacci", "--index=30", "--source=in", "--dest=out"
    for check in (lambda: not build(task), task.complete, lambda: main(plan_arguments) == 0):
        check_counts.clear()
        assert check()
        assert set(check_counts.values()) == {1}


def test_a_chain_may_be_longer_than_the_default_recursion_limit(capsys):
    write_file("in", "1\n")
    assert main(["plan", "Fibonacci", "--index=1200", "--source=in", "--dest=out"]) == 0
    assert "out.steps/step-1~" in capsys.readouterr().out


def test_a_cycle_is_refused():
    with pytest.raises(RunError, match="Cyclic requires itself"):
        build(Cyclic(dest="out"))


def test_complete_has_no_side_effects_but_a_run_removes_leftover_files():
    write_file("in", "a\n")
    task = pipelines.WordCount(source="in", dest="out")
    build(task)
    write_file(".out.nightmill/new/part-00000", "left by a killed run")
    assert task.complete()
    assert Path(".out.nightmill").exists()
    assert build(task) == []
    assert not Path(".out.nightmill").exists()
