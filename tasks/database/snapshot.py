"""One consistent state of a table, and a digest that changes whenever its content does.

Neither database records when a table last changed, so the digest is of the rows themselves.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import sqlalchemy as sql
from xxhash import xxh3_128

from tasks.database.interface import Database, quote_identifier
from tasks.errors import NightmillError

MAX_NAMES_SHOWN = 50


@dataclass(frozen=True)
class Snapshot:
    """A table's column names, and the size in bytes and digest of its rows as TSV."""

    columns: list[str]
    size: int
    digest: str


def take_snapshot(database: Database, table: str, output: IO[bytes] | None = None) -> Snapshot:
    """Read the table or view `table`, and write the result of `Database.dump` to `output`."""
    with _open_table(database, table) as connection:
        cursor = connection.connection.cursor()
        # This also waits for a TRUNCATE in progress, and blocks any later one.
        cursor.execute(f"SELECT * FROM {quote_identifier(table)} LIMIT 0")
        columns = [column[0] for column in cursor.description]
        digest = xxh3_128(repr(columns).encode())
        size = 0
        for rows in database.dump(connection, table, columns):
            digest.update(rows)
            size += len(rows)
            if output:
                output.write(rows)
    return Snapshot(columns, size, digest.hexdigest())


def validate_table(database: Database, table: str) -> None:
    """Raise a `NightmillError` unless `database` has the table or view `table`."""
    with _open_table(database, table):
        pass


@contextmanager
def _open_table(database: Database, table: str) -> Iterator[sql.Connection]:
    if not database.exists():
        raise NightmillError(f"There is no database at {database.name}. Check --database.")
    with database.transaction() as connection:
        if not sql.inspect(connection).has_table(table):
            raise _make_missing_table_error(connection, database, table)
        yield connection


def _make_missing_table_error(
    connection: sql.Connection, database: Database, table: str
) -> NightmillError:
    inspector = sql.inspect(connection)
    names = sorted(inspector.get_table_names() + inspector.get_view_names())
    listed = ", ".join(names[:MAX_NAMES_SHOWN]) + ", ..." * (len(names) > MAX_NAMES_SHOWN)
    hint = f"Give --table one of: {listed}." if names else "It has no tables. Check --database."
    return NightmillError(f"There is no table {table!r} in {database.name}. {hint}")
