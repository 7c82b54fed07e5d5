"""What the pages derive from the history: health, calendars and the DAG's layout."""

from datetime import date

import pytest

from tasks.monitoring.health import PipelineHealth
from tasks.monitoring.model import PartitionResult, Status, TaskEntry
from tasks.monitoring.web.calendars import build_calendars
from tasks.monitoring.web.dag import lay_out_dag
from tests.monitoring.entries import DAY, HOUR, make_run

WEEKDAYS = [day * 24 for day in range(26) if day % 7 < 5]  # Hours before a Friday's run.


@pytest.mark.parametrize(
    ("ages_in_hours", "expected"),
    [
        ([25, 49, 73, 97], "ok"),
        ([31, 55, 79, 103], "overdue"),
        ([31, 55, 55.1, 79, 103, 127], "overdue"),  # With one manual rerun.
        ([900, 900.1, 901, 905, 930], "ok"),  # Started by hand, on no schedule.
        ([70 + age for age in WEEKDAYS], "ok"),
        ([80 + age for age in WEEKDAYS], "overdue"),
    ],
)
def test_a_pipeline_is_overdue_only_by_its_own_schedule(ages_in_hours, expected):
    assert PipelineHealth([make_run(age * HOUR) for age in ages_in_hours]).state == expected


def test_a_pipeline_fails_until_a_run_ends_well():
    failed = make_run(DAY, Status.KILLED)
    assert PipelineHealth([make_run(0, Status.RUNNING), failed]).state == "failing"
    assert PipelineHealth([make_run(HOUR), failed]).state == "ok"
    assert PipelineHealth([failed, make_run(DAY + HOUR, seconds=2 * HOUR)]).state == "ok"


def test_a_calendar_shows_the_latest_run_and_the_worst_task_of_each_date():
    results = [
        ("2020-01-01", Status.SUCCEEDED, "a"),
        ("2026-10-01", Status.FAILED, "a"),
        ("2026-10-03 01:00", Status.KILLED, "a"),
        ("2026-10-01", Status.FRESH, "b"),
        ("2026-10-03 02:00", Status.SUCCEEDED, "b"),
    ]
    (calendar,) = build_calendars([PartitionResult("Daily", *r) for r in results], overdue_days=1)
    assert [(day.state, day.run_id) for day in calendar.days.values()][-4:] == [
        ("built", "b"),
        ("missing", None),
        ("failed", "a"),
        ("missing", None),
    ]
    assert min(calendar.days) == date(2025, 11, 1)


def test_requirements_are_left_of_their_dependents_and_nodes_do_not_overlap():
    requirements = [[], [0], [0], [0, 1, 2]]
    layout = lay_out_dag([TaskEntry(i, "", "", requirements=r) for i, r in enumerate(requirements)])
    source, first, second, root = layout.nodes
    assert source.x < first.x == second.x < root.x
    assert (first.y != second.y, len(layout.edges)) == (True, 5)


def test_a_large_dag_is_grouped_by_family_and_status():
    chain = [TaskEntry(i, "", "AB"[i % 2], requirements=[i - 1] * bool(i)) for i in range(5000)]
    chain[7].status = Status.FAILED
    assert sorted(len(node.tasks) for node in lay_out_dag(chain).nodes) == [1, 2499, 2500]
