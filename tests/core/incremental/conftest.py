import pytest

from tasks.core.incremental import job, plan


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    """Let small files be split and reused as large ones are."""
    monkeypatch.setattr(job, "MIN_INPUT_BYTES", 1)
    monkeypatch.setattr(job, "MIN_SPLIT_BYTES", 1)
    monkeypatch.setattr(plan, "LINE_SEARCH_BYTES", 200)
