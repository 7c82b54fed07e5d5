import sys

import pytest

from tasks.engines.record import runner
from tasks.engines.task_environment import unload_scratch_modules


@pytest.fixture(autouse=True)
def isolate_imports(tmp_path, monkeypatch):
    """Restore `sys.path`, and unload the modules that the test imported from `tmp_path`."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    unload_scratch_modules(tmp_path)


@pytest.fixture
def use_pool(monkeypatch):
    """Make the embedded engine run even small tasks in worker processes."""
    monkeypatch.setattr(runner, "IN_PROCESS_SECONDS", 0)
