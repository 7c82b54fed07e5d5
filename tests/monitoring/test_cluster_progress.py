"""A cluster job's progress and tracking URL reach luigid and the history's pages."""

from pathlib import Path

import pytest

from tasks.monitoring.store import RunFilter, RunStore
from tests.cluster.conftest import (  # noqa: F401
    cluster,
    hadoop,
    hadoop_running,
    spark,
    spark_running,
)
from tests.support import wait_until
from tests.support.scheduler import SchedulerProcess, open_url

pytestmark = pytest.mark.cluster


def test_progress_and_the_tracking_url_reach_the_scheduler(cluster, start_run, tmp_path):  # noqa: F811
    Path("in").write_text("some words\n" * 100)
    Path("gate").touch()
    with SchedulerProcess(tmp_path / "scheduler") as scheduler:
        options = [
            "--source=in",
            "--dest=out",
            f"--engine={cluster}",
            "--mappers=1",
            "--reducers=1",
        ]
        process = start_run("GatedReducerJob", *options, scheduler=scheduler)

        def has_progress():
            assert process.poll() is None, process.stderr.read()
            tasks = scheduler.call("task_list", status="RUNNING").values()
            return any((task["progress_percentage"] or 0) > 1 for task in tasks)

        wait_until(has_progress, 300)
        (running,) = scheduler.call("task_list").values()
        assert 1 < running["progress_percentage"] < 100
        assert running["tracking_url"].startswith("http://")
        Path("gate").unlink()
        assert process.wait() == 0
        with RunStore(scheduler.state_home / "nightmill") as store:
            (run,) = store.list_runs(RunFilter())
        with open_url(f"{scheduler.url}/runs/{run.id}") as response:
            assert f'href="{running["tracking_url"]}"' in response.read().decode()
