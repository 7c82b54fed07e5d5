"""A table of log records, and the checkpoint that says which records it has.

Rows and checkpoint change in one transaction, so a killed load has no effect. A load is prepared
without a lock, and commits only if the checkpoint is still the one that it was prepared from. A
checkpoint is valid only while the table has rows of its server, so dropping or emptying the table
makes the next run load everything again.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from tasks.checkpoints.checkpoint import LogCheckpoint
from tasks.database.interface import CHECKPOINT_TABLE, REJECT_TABLE, Database
from tasks.errors import NightmillError
from tasks.filesystems.urls import redact_secrets
from tasks.runtime.run_record import RunRecord

COLUMNS: dict[str, sql.types.TypeEngine[Any]] = {
    "server": sql.Text(),
    "time": sql.DateTime(timezone=True).with_variant(sql.Text(), "sqlite"),
    "client": sql.Text(),
    "method": sql.Text(),
    "url": sql.Text(),
    "status": sql.Integer(),
    "size": sql.BigInteger(),
    "referrer": sql.Text(),
    "agent": sql.Text(),
}
# The column names of these two tables are a stored format.
CHECKPOINTS = sql.Table(
    CHECKPOINT_TABLE,
    sql.MetaData(),
    sql.Column("table_name", sql.Text, primary_key=True),
    sql.Column("server", sql.Text, primary_key=True),
    sql.Column("has_rows", sql.Boolean, nullable=False),
    sql.Column("ledger", sql.Text, key="checkpoint", nullable=False),
    sql.Column("loads", sql.Text, key="run_records", nullable=False),
)
REJECTS = sql.Table(
    REJECT_TABLE,
    sql.MetaData(),
    *(sql.Column(name, sql.Text) for name in ("table_name", "server", "file")),
    sql.Column("line", sql.BigInteger),
    sql.Column("text", sql.Text),
)
MAX_RUN_RECORDS = 10  # A run must find its own record even if other runs have followed it.


@dataclass(frozen=True)
class LogTableState:
    """What a table has of one server's logs. The default is nothing."""

    checkpoint: LogCheckpoint = field(default_factory=LogCheckpoint)
    run_records: Sequence[RunRecord] = ()  # The latest is last.
    has_rows: bool = False
    key: str | None = None  # The `table_name` under which the checkpoint is stored.


class LogTable:
    """The rows of `server` in the table `name`."""

    def __init__(self, database: Database, name: str, server: str) -> None:
        database.validate_table_name(name)
        self._database, self._name, self._server = database, name, server
        columns = [sql.Column(column, column_type) for column, column_type in COLUMNS.items()]
        self._table = sql.Table(name, sql.MetaData(), *columns, quote=True)

    def read_state(self) -> LogTableState:
        """Return the checkpoint for this table and server. Does not create the database.

        Raises:
            NightmillError: The table lacks a column, or has rows that no checkpoint describes.
        """
        if not self._database.exists():
            return LogTableState()
        with self._database.transaction() as connection:
            return self._read_state(connection)

    def append(
        self,
        previous: LogCheckpoint,
        checkpoint: LogCheckpoint,
        parts: Sequence[Path],
        rejects: Iterable[tuple[str, int, str]],
        get_run_record: Callable[[], RunRecord],
    ) -> bool:
        """Load the TSV files `parts`, and store `checkpoint` and the rejected lines with them.

        Returns:
            False, with nothing changed, if the stored checkpoint is no longer `previous`.
        """
        with self._database.transaction(self._name) as connection:
            state = self._read_state(connection)
            if state.checkpoint != previous:
                return False
            for metadata_table in (CHECKPOINTS, REJECTS):
                self._database.create_metadata_table(connection, metadata_table)
            self._table.create(connection, checkfirst=True)
            if parts := [part for part in parts if part.stat().st_size]:
                self._database.load_tsv(connection, self._table, parts)

            owner = {"table_name": self._get_key(connection), "server": self._server}
            if not state.run_records:
                connection.execute(REJECTS.delete().filter_by(**owner))
            encoding = self._database.get_encoding(connection)
            if samples := [
                owner
                | {
                    "file": _escape_unstorable(redact_secrets(path), encoding),
                    "line": line_number,
                    "text": _escape_unstorable(text, encoding),
                }
                for path, line_number, text in rejects
            ]:
                connection.execute(REJECTS.insert(), samples)
            run_records = [*state.run_records, get_run_record()][-MAX_RUN_RECORDS:]
            entry = {
                "has_rows": state.has_rows or bool(parts),
                "checkpoint": json.dumps(checkpoint.to_json()),
                "run_records": json.dumps([record.to_json() for record in run_records]),
            }
            is_replaced = CHECKPOINTS.c.table_name.in_([owner["table_name"], state.key])
            connection.execute(
                CHECKPOINTS.delete().where(is_replaced).filter_by(server=self._server)
            )
            connection.execute(CHECKPOINTS.insert(), owner | entry)
        return True

    def _get_key(self, connection: sql.Connection) -> str:
        return self._database.get_table_key(connection, self._name, CHECKPOINT_TABLE)

    def _read_state(self, connection: sql.Connection) -> LogTableState:
        inspector = sql.inspect(connection)
        if not inspector.has_table(self._name):
            return LogTableState()
        self._validate_columns(inspector)
        server_has_rows = sql.exists().where(self._table.c.server == self._server)
        has_rows = bool(connection.scalar(sql.select(server_has_rows)))
        key = (
            self._find_key(connection, has_rows) if inspector.has_table(CHECKPOINT_TABLE) else None
        )
        if key is None:
            if has_rows:
                raise NightmillError(
                    f"The table {self._name!r} has rows of the server {self._server!r}, but "
                    f"{CHECKPOINT_TABLE} does not say which logs they came from, so loading could "
                    "double them. Delete those rows, or choose another --table or --server."
                )
            return LogTableState()
        columns = (CHECKPOINTS.c.has_rows, CHECKPOINTS.c.checkpoint, CHECKPOINTS.c.run_records)
        query = sql.select(*columns).filter_by(table_name=key, server=self._server)
        had_rows, checkpoint, run_records = connection.execute(query).one()
        if had_rows and not has_rows:
            return LogTableState(key=key)
        return LogTableState(
            LogCheckpoint.from_json(json.loads(checkpoint)),
            [RunRecord.from_json(record) for record in json.loads(run_records)],
            has_rows,
            key,
        )

    def _find_key(self, connection: sql.Connection, has_rows: bool) -> str | None:
        """Return the `table_name` of this table's checkpoint, if it has one."""
        name = self._database.normalize_name(self._name)
        is_format_1 = CHECKPOINTS.c.checkpoint.startswith('{"format": 1,')
        query = sql.select(CHECKPOINTS.c.table_name, is_format_1).filter_by(server=self._server)
        entries = dict(connection.execute(query).all())
        schema = self._database.get_schema(connection, self._name)
        if schema and f"{schema}.{name}" in entries:
            return f"{schema}.{name}"
        if not entries.get(name):
            return name if name in entries and self._get_key(connection) == name else None

        # Format 1 has no schema in its key, so it describes whichever table was loaded last.
        schemas = self._database.list_schemas(connection, self._name) - {schema}
        separate = self._database.list_schemas(connection, CHECKPOINT_TABLE)
        separate.discard(self._database.get_schema(connection, CHECKPOINT_TABLE))
        others = sorted(other for other in schemas - separate if f"{other}.{name}" not in entries)
        if others and has_rows:
            raise NightmillError(
                f"{CHECKPOINT_TABLE} has one checkpoint of the server {self._server!r} for the "
                f"tables named {name!r} in the schemas {', '.join([schema, *others])}. It belongs "
                f"to the one that was loaded last: change its table_name to SCHEMA.{name}. Delete "
                "that server's rows from the other tables to load them again."
            )
        return name if has_rows or (not others and self._get_key(connection) == name) else None

    def _validate_columns(self, inspector: sql.Inspector) -> None:
        names = {
            self._database.normalize_name(c["name"]) for c in inspector.get_columns(self._name)
        }
        if missing := [name for name in COLUMNS if name not in names]:
            raise NightmillError(
                f"The table {self._name!r} in {self._database.name} is not for log records: "
                f"it lacks the columns {', '.join(missing)}. Add them, or choose another --table."
            )


def _escape_unstorable(text: str, encoding: str) -> str:
    return text.replace("\0", r"\x00").encode(encoding, "backslashreplace").decode(encoding)
