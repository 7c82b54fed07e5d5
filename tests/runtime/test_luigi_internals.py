"""The private names of Luigi that the core uses. mypy cannot check them, since Luigi is untyped."""

import inspect

import luigi
import pytest
from luigi.cmdline_parser import CmdlineParser
from luigi.scheduler import Scheduler
from luigi.tools.range import RangeDaily

from tasks.core.worker import NightmillWorker
from tasks.runtime.parameters import ValidatedParameter


@pytest.mark.parametrize("subclass", [NightmillWorker, ValidatedParameter])
def test_each_override_replaces_a_method(subclass):
    names = [name for name, value in vars(subclass).items() if hasattr(value, "__override__")]
    assert names
    assert [name for name in names if not hasattr(subclass.__base__, name)] == []


def test_the_hooks_replace_what_luigi_calls():
    assert luigi.worker.Worker is NightmillWorker
    assert "worker.Worker(" in inspect.getsource(luigi.interface._WorkerSchedulerFactory)
    assert "_schedule_and_run(" in inspect.getsource(luigi.interface._run)
    assert "_schedule_and_run(" in inspect.getsource(luigi.build)
    assert "self._possibly_exit_with_help(parser, known_args)" in inspect.getsource(CmdlineParser)
    assert "self._build_parser(root_task=" in inspect.getsource(CmdlineParser)
    assert "_instance" in vars(CmdlineParser)


def test_the_worker_has_the_members_that_its_subclass_uses():
    worker = NightmillWorker(Scheduler())
    names = "_add _assistant _id _running_tasks _scheduled_tasks _scheduler _task_completion_cache"
    assert [name for name in [*names.split(), "_validate_task"] if not hasattr(worker, name)] == []
    assert "new_deps=new_deps" in inspect.getsource(worker._handle_next_task)
    categories = luigi.execution_summary._summary_dict(worker)
    expected = {"failed", "not_run", "run_by_other_worker", "scheduling_error", "still_pending_ext"}
    assert expected <= categories.keys()


def test_a_range_caches_its_requirements():
    assert "return self._cached_requires" in inspect.getsource(RangeDaily.requires)
