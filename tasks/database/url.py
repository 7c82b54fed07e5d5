"""A database URL whose printed form has no password."""

import os
import re
from dataclasses import dataclass, field
from typing import Self

lazy import sqlalchemy as sql

from tasks.errors import NightmillError
lazy from tasks.database.interface import Database
lazy from tasks.database.postgres import Postgres
lazy from tasks.database.sqlite import Sqlite

EXAMPLES = "such as sqlite:///logs.db or postgresql://user@host/name"
SQLITE_SCHEMES = ("sqlite", "sqlite+pysqlite")
POSTGRES_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg", "postgresql+psycopg2")
SECRET_OPTION = re.compile("pas+w|pwd|secret|token", re.IGNORECASE)

type FullUrl = sql.URL  # `dataclass` evaluates annotations, but not an alias's value.


@dataclass(frozen=True)
class DatabaseUrl:
    """Prints as the same URL without its password, which still identifies the database.

    >>> print(DatabaseUrl.parse("postgres://ada:hush@db/logs?sslpassword=hush&sslmode=require"))
    postgresql://ada@db/logs?sslmode=require
    """

    redacted: str
    _url: FullUrl = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `text`. No error repeats it: a malformed URL can have a password anywhere."""
        try:
            url = sql.make_url(text)
        except sql.exc.ArgumentError, ValueError:
            raise NightmillError(f"--database must be a URL, {EXAMPLES}.") from None
        if url.drivername in SQLITE_SCHEMES:
            url = url.set(drivername="sqlite", database=_get_sqlite_path(url))
        elif url.drivername not in POSTGRES_SCHEMES:
            raise NightmillError(f"--database must name SQLite or PostgreSQL, {EXAMPLES}.")
        elif text.count("@") > 1 or re.search(r"\?.*=.*@", text):
            raise NightmillError("--database has an @ in a password or option. Write it as %40.")
        else:
            url = url.set(drivername="postgresql")
        query = {key: value for key, value in url.query.items() if not SECRET_OPTION.search(key)}
        redacted = sql.URL.create(
            url.drivername, url.username, None, url.host, url.port, url.database, query
        )
        return cls(redacted.render_as_string(), url)

    def get_database(self) -> Database:
        """Return the database at this URL, without connecting to it."""
        if self._url.drivername == "sqlite":
            return Sqlite(self._url, self.redacted)
        try:
            return Postgres(self._url, self.redacted)
        except ImportError as error:
            raise NightmillError(
                f"PostgreSQL needs psycopg ({error}). Run: pip install 'nightmill[postgres]'"
            ) from None

    def __str__(self) -> str:
        return self.redacted


def _get_sqlite_path(url: sql.URL) -> str:
    if url.host or url.username or url.database in (None, "", ":memory:") or "uri" in url.query:
        raise NightmillError(
            "--database must name a file for SQLite: sqlite:///logs.db in the current directory, "
            "or sqlite:////var/lib/logs.db from the root."
        )
    return os.path.abspath(os.path.expanduser(url.database or ""))
