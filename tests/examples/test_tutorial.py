"""The commands of docs/tutorial.md, compared with plain Python."""

import csv
import gzip
import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing, suppress

from tests.support import ROOT, list_code_blocks, read_manifest_json, run_shell

EXAMPLE = ROOT / "examples/nightly_sales"


def sum_weekly_sales(project, last_day):
    """Return the expected table rows of the week that ends on `last_day` of October."""
    with open(project / "users.csv") as users:
        countries = {int(user["id"]): user["country"].upper() for user in csv.DictReader(users)}
    orders, cents = Counter(), Counter()
    for day in range(last_day - 6, last_day + 1):
        for path in project.glob(f"events/2026-10-{day:02}/*"):
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            for line in data.splitlines():
                with suppress(json.JSONDecodeError):
                    event = json.loads(line)
                    if event["type"].lower() == "purchase" and event["cents"] > 0:
                        country = countries.get(event["user_id"], "unknown")
                        orders[country] += 1
                        cents[country] += event["cents"]
    return sorted((f"2026-10-{last_day:02}", name, orders[name], cents[name]) for name in orders)


def assert_weeks(project, last_days):
    weeks = {day: sum_weekly_sales(project, day) for day in last_days}
    with closing(sqlite3.connect(project / "sales.db")) as database:
        loaded = database.execute("SELECT date, country, orders, cents FROM weekly_sales")
        assert sorted(loaded) == [row for week in weeks.values() for row in week]
    for week in weeks.values():
        date, country, _, cents = max(week, key=lambda row: row[-1])
        digest = (project / f"out/digest/{date}.txt").read_text()
        assert digest == f"Best week to {date}: {country}, {cents} cents\n"


def get_build_ids(project):
    outputs = (path.parent for path in project.glob("out/**/_manifest.json"))
    return {
        (str(path.relative_to(project / "out")), read_manifest_json(path)["build"])
        for path in outputs
    }


def test_the_tutorial(tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "project", ignore=shutil.ignore_patterns("out"))
    samples, night, backfill, late_file, expired_day = list_code_blocks("docs/tutorial.md", "sh")

    def run_commands(script):
        return run_shell(script, project, {"PYTHONPATH": "."})

    assert "rejected 1 unreadable line" in run_commands(samples + night)
    assert_weeks(project, [7])
    run_commands(backfill)
    assert_weeks(project, [7, 8, 9])

    earlier_builds = get_build_ids(project)
    assert "late.jsonl is new" in run_commands(late_file)
    assert_weeks(project, [7, 8, 9])
    assert {name for name, _ in get_build_ids(project) - earlier_builds} == {
        *(f"{name}/2026-10-02" for name in ("purchases", "orders", "daily")),
        *("weekly/2026-10-07", "weekly/2026-10-08"),
    }

    shutil.copytree(project / "events/2026-10-03", tmp_path / "expired")
    assert "events/2026-10-03 has expired" in run_commands(expired_day)
    shutil.copytree(tmp_path / "expired", project / "events/2026-10-03")
    assert_weeks(project, [7, 8, 9])


def test_the_tutorial_quotes_the_example():
    source = "".join(path.read_text() for path in EXAMPLE.glob("*.py"))
    assert [
        code for code in list_code_blocks("docs/tutorial.md", "python") if code not in source
    ] == []
