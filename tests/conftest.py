import logging
import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests.support import LOCAL_ENGINES, ROOT  # noqa: E402

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")
# Tests start many Python processes, which would each compile Nightmill anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(scope="session", autouse=True)
def state_directory(tmp_path_factory):
    """Keep the runs of tests out of the user's run history and cache."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def luigi_log(caplog):
    """`caplog` for Luigi's logger, which does not propagate."""
    logger = logging.getLogger("luigi-interface")
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)


@pytest.fixture(params=LOCAL_ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def carol():
    path = ROOT.parent / "shared/data/christmas-carol.txt"
    if not path.exists():
        pytest.skip("the reference text, ../shared/data/christmas-carol.txt, is absent")
    return path
