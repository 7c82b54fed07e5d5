"""Empty databases for tests: SQLite files, and a real PostgreSQL on loopback."""

import atexit
import os
import shutil
import sqlite3
import subprocess
import tempfile
import uuid
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psycopg
import pytest

from tasks.database.url import DatabaseUrl
from tests.support import find_free_port, require

PASSWORD = "hush-Zq7"


@dataclass(frozen=True)
class SqlClient:
    """The database at `url`."""

    url: str

    @property
    def is_sqlite(self):
        return self.url.startswith("sqlite")

    def get_database(self):
        return DatabaseUrl.parse(self.url).get_database()

    def connect(self):
        """Connect with the bare driver, so that tests check Nightmill from outside."""
        if self.is_sqlite:
            return closing(sqlite3.connect(self.url.removeprefix("sqlite:///"), autocommit=True))
        return psycopg.connect(self.url, autocommit=True)

    def execute(self, *statements):
        """Execute `statements`, and return the rows of the last."""
        with self.connect() as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


@pytest.fixture
def sqlite(tmp_path):
    return SqlClient(f"sqlite:///{tmp_path}/logs.db")


@pytest.fixture
def postgres():
    """One database for the session, with its schemas emptied for each test."""
    client = SqlClient(f"{_start_postgres()}/postgres")
    client.execute("DROP SCHEMA IF EXISTS public, a, b CASCADE", "CREATE SCHEMA public")
    return client


@pytest.fixture
def latin1_postgres():
    server, name = _start_postgres(), f"test_{uuid.uuid4().hex}"
    statement = f"CREATE DATABASE {name} ENCODING LATIN1 TEMPLATE template0"
    SqlClient(f"{server}/postgres").execute(statement)
    return SqlClient(f"{server}/{name}")


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    return request.getfixturevalue(request.param)


@cache
def _start_postgres():
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    require(initdb, "PostgreSQL is not installed: apt-get install postgresql")
    directory, port = Path(tempfile.mkdtemp(prefix="nightmill-postgres-")), find_free_port()
    atexit.register(shutil.rmtree, directory)
    (directory / "password").write_text(PASSWORD)
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    if user:
        shutil.chown(directory, user)
        shutil.chown(directory / "password", user)

    def run_program(program, *args):
        command = [initdb.parent / program, "-D", "data", *args]
        subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

    run_program("initdb", "-Uada", "--pwfile=password", "-Amd5", "-EUTF8", "--no-locale", "-N")
    # A time zone other than UTC shows up any reliance on the server's.
    options = f"-h 127.0.0.1 -p {port} -k '' -F -c TimeZone=Asia/Tokyo"
    run_program("pg_ctl", "start", "-l", "log", "-o", options)
    atexit.register(run_program, "pg_ctl", "stop", "-m", "immediate")
    return f"postgresql://ada:{PASSWORD}@127.0.0.1:{port}"
