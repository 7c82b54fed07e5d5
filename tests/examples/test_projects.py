"""The projects in examples/, run by the commands that their README gives."""

import json
import shutil

import pytest

from tests.support import (
    ROOT,
    list_code_blocks,
    read_counters,
    read_manifest_json,
    read_output_text,
    read_rows,
    run_shell,
)

COMMANDS = list_code_blocks("examples/README.md", "sh")


@pytest.fixture
def examples(tmp_path):
    ignore = shutil.ignore_patterns("out", "__pycache__")
    return shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=ignore)


def test_shop_reruns_only_the_job_that_was_edited(examples):
    best, spending = examples / "shop/out/best", examples / "shop/out/best.steps/spending"
    run_shell(COMMANDS[0], examples.parent)
    assert read_rows(best) == [
        ("DE", "emmy", "900"),
        ("GB", "ada", "3350"),
        ("US", "dennis", "1500"),
    ]
    assert read_counters(spending)["orders.cancelled"] == 1

    before = read_manifest_json(spending)
    job = examples / "shop/best_customers.py"
    job.write_text(job.read_text().replace("[True, False]", "[True, True]"))
    run_shell(COMMANDS[0], examples.parent)
    assert ("US", "grace", "1500") in read_rows(best)
    assert read_manifest_json(spending) == before


def test_shop_job_runs_alone_and_passes_its_own_tests(examples):
    run_shell(COMMANDS[1] + "pytest -q test_shop.py", examples / "shop")
    assert ("GB", "alan", "3000") in read_rows(examples / "shop/out/spending")


def test_profiles(examples):
    run_shell(COMMANDS[2], examples.parent)
    dest = examples / "profiles/out/profiles"
    assert [json.loads(line) for line in read_output_text(dest).splitlines()] == [
        {"id": 1, "region": "Europe", "age": "35 to 64", "academic": False},
        {"id": 2, "region": "South America", "age": "under 18", "academic": True},
        {"id": 3, "region": "Asia", "age": "65 or over", "academic": False},
        {"id": 4, "region": None, "age": None, "academic": False},
    ]
    assert read_counters(dest)["users.without_region"] == 1
