import pytest

from pipelines.cli import main
from tests.nightly.sites import Site


@pytest.fixture(autouse=True)
def disable_fsync(monkeypatch):
    """A report makes dozens of calls, and these tests simulate no power cut."""
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, topics={})


@pytest.fixture
def run_cli(capsys):
    """A function that runs the `nightmill` command, and returns its output."""

    def run_cli(*arguments, status=0):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == status
        return "".join(capsys.readouterr())

    return run_cli
