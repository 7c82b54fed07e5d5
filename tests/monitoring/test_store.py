import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tasks.errors import NightmillError
from tasks.monitoring.model import Attempt, Status, TaskEntry
from tasks.monitoring.store import Retention, RunFilter, RunStore
from tests.monitoring.entries import DAY, make_run


@pytest.fixture
def store():
    with RunStore() as store:
        yield store


def test_entries_are_read_as_they_were_saved(store):
    run = make_run(cause="why", date="2026-10-02", command="true", input_records=2**40)
    attempts = [Attempt(1.0, 2.0, Status.FAILED, "error", "traceback")]
    task = TaskEntry(
        0, "name", "family", Status.FAILED, "new", [1], "/out", None, attempts, {"n": 1}
    )
    store.save(run, [task])
    assert (store.get_run(run.id[:4]), store.list_tasks(run)) == (run, [task])
    with pytest.raises(NightmillError, match="No run has"):
        store.get_run("%")


def test_concurrent_writers_create_one_database_and_lose_nothing():
    barrier = threading.Barrier(8)

    def record(_):
        barrier.wait()
        with RunStore(timeout=60) as store:
            for _ in range(10):
                store.save(make_run(), [TaskEntry(0, "name", "family")])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(record, range(8)))
    with RunStore() as store:
        assert [len(store.list_tasks(run)) for run in store.list_runs(RunFilter())] == [1] * 80


def test_pruning_deletes_old_runs_with_their_tasks_but_no_running_run(store):
    old, running, new = make_run(3 * DAY), make_run(4 * DAY, Status.RUNNING), make_run(DAY)
    for day, run in enumerate((old, running, new), 1):
        store.save(run, [TaskEntry(0, "name", "family", date=f"2026-10-0{day}")])
    store.prune(Retention(days=2))
    assert store.list_runs(RunFilter()) == [new, running]
    assert [result.date for result in store.list_partitions("daily")] == [
        "2026-10-02",
        "2026-10-03",
    ]


def test_a_date_has_its_latest_result_from_any_pipeline(store):
    def save(run, date, status):
        store.save(run, [TaskEntry(0, "Daily", "Daily", status, output=f"/{date}", date=date)])

    save(make_run(30, Status.FAILED), "2026-10-01", Status.PENDING)
    save(make_run(20, pipeline_id="other"), "2026-10-01", Status.SUCCEEDED)
    save(make_run(10, pipeline_id="other"), "2026-10-02", Status.SUCCEEDED)
    assert [result.status for result in store.list_partitions("daily")] == ["failed", "succeeded"]


def test_a_received_run_is_killed_while_its_heartbeat_is_missing(store):
    silent, alive = make_run(100, Status.RUNNING), make_run(11, Status.RUNNING)
    for run in (silent, alive):
        assert store.save(run, [], is_received=True)
    store.mark_killed_runs()
    assert [run.status for run in store.list_runs(RunFilter())] == ["running", "killed"]
    store.save(replace(silent, status=Status.SUCCEEDED), [], is_received=True)
    assert (store.get_run(silent.id).status, store.get_run(silent.id).cause) == ("succeeded", None)


def test_a_received_run_does_not_replace_a_local_one(store):
    store.save(run := make_run(), [])
    assert not store.save(replace(run, task="Other"), [TaskEntry(0, "a", "b")], is_received=True)
    assert (store.get_run(run.id), store.list_tasks(run)) == (run, [])
