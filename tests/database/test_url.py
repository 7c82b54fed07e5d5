import pickle
import subprocess
import sys
import traceback

import pytest

from tasks.database.url import DatabaseUrl
from tasks.errors import NightmillError
from tests.support.databases import PASSWORD


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://ada:hush@127.0.0.1/logs",
        "postgres://ada:hu%40sh/hush?@127.0.0.1/logs",
        "postgresql+psycopg://ada@127.0.0.1/logs?password=hush",
        "postgresql://ada@127.0.0.1/logs?sslpassword=hush&PWD=hush",
    ],
)
def test_a_url_is_shown_without_its_password(text):
    url = DatabaseUrl.parse(text)
    assert str(url) == "postgresql://ada@127.0.0.1/logs"
    assert "hush" not in repr(url)
    assert pickle.loads(pickle.dumps(url)) == url != DatabaseUrl.parse(str(url))


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("logs.db", "must be a URL"),
        ("host=127.0.0.1 password=hush", "must be a URL"),
        ("postgresql://ada:hush/logs", "must be a URL"),
        ("postgresql://ada:a@hush@127.0.0.1/logs", "%40"),
        ("postgresql://127.0.0.1:5432/logs?password=a@hush", "%40"),
        ("mysql://ada:hush@127.0.0.1/logs", "SQLite or PostgreSQL"),
        ("sqlite://", "must name a file"),
        ("sqlite://logs.db", "must name a file"),
        ("sqlite:///:memory:", "must name a file"),
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(text, hint):
    with pytest.raises(NightmillError, match=hint) as caught:
        DatabaseUrl.parse(text)
    assert "hush" not in "".join(traceback.format_exception(caught.value))


def test_a_sqlite_file_is_named_from_the_root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert str(DatabaseUrl.parse("sqlite:///a.db")) == f"sqlite:///{tmp_path}/a.db"


def test_a_wrong_password_is_reported_but_not_shown(postgres):
    database = DatabaseUrl.parse(postgres.url.replace(PASSWORD, "hush-wrong")).get_database()
    with pytest.raises(NightmillError, match="authentication") as caught, database.transaction():
        pass
    assert "hush" not in str(caught.value)


def test_a_missing_driver_names_the_extra():
    code = (
        "import sys; sys.modules['psycopg'] = None; from tasks.database.url import DatabaseUrl; "
        "DatabaseUrl.parse('postgresql://127.0.0.1/logs').get_database()"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'nightmill[postgres]'" in process.stderr


def test_importing_the_pipelines_does_not_import_sqlalchemy():
    code = "import sys, pipelines; print('sqlalchemy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
