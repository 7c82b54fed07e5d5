"""The run context under several workers, retries and assistants."""

import subprocess
import sys
from pathlib import Path

import luigi
import pytest
from luigi.scheduler import Scheduler

from tasks.core.worker import NightmillWorker
from tasks.mapreduce import MapReduceTask
from tests.support import build, read_output_text, run_luigi, write_file
from tests.support.jobs import CopyLines


class FirstCopy(MapReduceTask):
    job = CopyLines
    source = "in"
    dest = "first"


class SecondCopy(MapReduceTask):
    job = CopyLines
    dest = "second"

    def requires(self):
        return FirstCopy()


@pytest.fixture
def on_event():
    """Registers a handler for an event of `FirstCopy`, and checks that it was called."""
    handlers, calls = [], []

    def register(event, handler):
        handlers.append((event, lambda *_: calls.append(handler())))
        FirstCopy.event_handler(event)(handlers[-1][1])

    yield register
    for event, handler in handlers:
        FirstCopy.remove_event_handler(event, handler)
    assert calls


def append_line():
    with open("in/log", "a") as log:
        log.write("more\n")


def test_a_retry_lists_the_source_again(on_event):
    on_event(luigi.Event.FAILURE, lambda: write_file("in/log", "arrived\n"))
    scheduler = Scheduler(retry_delay=0, prune_on_get_work=True)
    with NightmillWorker(scheduler, keep_alive=True, wait_interval=0.01, wait_jitter=0) as worker:
        worker.add(SecondCopy())
        worker.run()
    assert read_output_text("second") == "arrived\n"


def test_an_assistant_lists_the_source_for_each_task(on_event):
    write_file("in/log", "first\n")
    on_event(luigi.Event.SUCCESS, append_line)  # The log grows between the assistant's tasks.
    scheduler = Scheduler(stable_done_cooldown_secs=0)
    with NightmillWorker(scheduler, assistant=True) as assistant:
        for expected in ("first\n", "first\nmore\n"):
            for task, dependencies in ((FirstCopy(), []), (SecondCopy(), [FirstCopy().task_id])):
                options = {"family": task.task_family, "params": task.to_str_params()}
                scheduler.add_task(worker="w", task_id=task.task_id, deps=dependencies, **options)
            assert assistant.run()
            assert read_output_text("second") == expected


def test_a_requirement_that_another_worker_built_from_a_later_listing_is_accepted():
    write_file("in/log", "first\n")
    scheduler = Scheduler()
    with NightmillWorker(scheduler) as worker:
        worker.add(SecondCopy())
        append_line()
        build(FirstCopy())
        scheduler.add_task(worker="other", task_id=FirstCopy().task_id, status="DONE")
        assert worker.run()
    assert read_output_text("second") == "first\nmore\n"


def test_parallel_scheduling_on_a_growing_log(on_event):
    write_file("in/log", "first\n")
    on_event(luigi.Event.START, append_line)
    assert build(SecondCopy(), parallel_scheduling=True) == ["FirstCopy", "SecondCopy"]
    assert read_output_text("second") == "first\n"
    assert not SecondCopy().complete()


PIPELINE = """
import luigi
from pipelines import WordCount
from tasks.mapreduce import MapReduceTask

class Settings(luigi.Config):
    word = luigi.Parameter(default="default")

class Write(luigi.Task):
    def output(self):
        return luigi.LocalTarget("word")

    def run(self):
        with self.output().open("w") as file:
            file.write(Settings().word)
"""


def test_task_processes_get_the_command_line_options(tmp_path):
    write_file("pipeline.py", PIPELINE)
    arguments = "--Settings-word", "given", "--workers", 2
    run_luigi("Write", *arguments, module="pipeline", cwd=tmp_path, env={"PYTHONPATH": "."})
    assert Path("word").read_text() == "given"


def test_a_script_without_a_main_guard_runs_once_with_several_workers():
    call = "print('started'); luigi.build([Write()], workers=2, local_scheduler=True)"
    write_file("script.py", PIPELINE + call)
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert result.stdout == "started\n"
    assert "Running one task at a time" in result.stderr
    assert Path("word").read_text() == "default"
