"""PostgreSQL. The text format of COPY is Nightmill's TSV, so such files are loaded unparsed."""

import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, override

import psycopg
from sqlalchemy import Connection, Table, func, select, text
lazy import polars as pl

from tasks.database.interface import (
    Database,
    UnstorableValueError,
    join_identifiers,
    quote_identifier,
)
from tasks.errors import NightmillError
lazy from tasks.formats.text import write_csv

MAX_NAME_BYTES = 63
BATCH_BYTES = 1 << 20
# With these, every server writes values alike, and an unchanged table in the same order.
SETTINGS = """
    SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO';
    SET LOCAL extra_float_digits = 1; SET LOCAL bytea_output = 'hex';
    SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0
"""
COPY_ONLY_ESCAPES = {rb"\b": b"\b", rb"\f": b"\f", rb"\v": b"\v", rb"\\": rb"\\"}
SCHEMA_QUERY = text("""
    SELECT coalesce(
        (SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass(:name)),
        quote_ident(current_schema()), '')
""")
SCHEMAS_QUERY = text("""
    SELECT relnamespace::regnamespace::text FROM pg_class
    WHERE relname = :name AND relkind IN ('r', 'p')
""")


class Postgres(Database):
    """A PostgreSQL database, through psycopg."""

    driver = "postgresql+psycopg"
    driver_error = psycopg.Error
    connect_defaults: ClassVar[dict[str, Any]] = {
        "connect_timeout": 10,
        "client_encoding": "utf8",
        "application_name": "nightmill",
    }

    @override
    def begin(self, connection: Connection, locked_table: str | None) -> None:
        # Each statement must see what was committed while an earlier one waited for a lock. A
        # snapshot from before another transaction's TRUNCATE would see that table as empty.
        mode = "READ COMMITTED, READ ONLY" if locked_table is None else "READ COMMITTED"
        connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL {mode}; {SETTINGS}")
        if locked_table is not None:
            self.lock(connection, locked_table)

    @override
    def lock(self, connection: Connection, name: str) -> None:
        key = func.hashtextextended(f"nightmill {name}", 0)
        connection.execute(select(func.pg_advisory_xact_lock(key)))

    @override
    def normalize_name(self, name: str) -> str:
        if len(name.encode()) > MAX_NAME_BYTES:
            raise NightmillError(
                f"The name {name!r} is longer than PostgreSQL's {MAX_NAME_BYTES} bytes."
            )
        return name

    @override
    def get_encoding(self, connection: Connection) -> str:
        return "utf-8" if connection.scalar(text("SHOW server_encoding")) == "UTF8" else "ascii"

    @override
    def get_schema(self, connection: Connection, table: str) -> str:
        return str(connection.scalar(SCHEMA_QUERY, {"name": quote_identifier(table)}))

    @override
    def list_schemas(self, connection: Connection, table: str) -> set[str]:
        return set(connection.scalars(SCHEMAS_QUERY, {"name": table}))

    @override
    def load_tsv(self, connection: Connection, table: Table, parts: Sequence[Path]) -> None:
        with _copy_into(connection, table.name, table.columns.keys(), "text") as copy:
            for part in parts:
                with part.open("rb") as file:
                    shutil.copyfileobj(file, copy)

    @override
    def load_frames(
        self,
        connection: Connection,
        table: str,
        names: Sequence[str],
        frames: Iterable[pl.DataFrame],
        constants: Mapping[str, int],
    ) -> None:
        with _copy_into(connection, table, [*names, *constants], "csv") as copy:
            for frame in frames:
                copy.write(write_csv(frame.with_columns(**constants)))

    @override
    def dump(self, connection: Connection, table: str, columns: Sequence[str]) -> Iterator[bytes]:
        query = f"SELECT '', {join_identifiers(columns)} FROM {quote_identifier(table)}"
        with _open_cursor(connection).copy(f"COPY ({query}) TO STDOUT") as copy:
            batch = bytearray()
            for row in copy:
                batch += row
                if len(batch) >= BATCH_BYTES:
                    yield _convert_to_tsv(bytes(batch))
                    batch.clear()
            yield _convert_to_tsv(bytes(batch))


def _open_cursor(connection: Connection) -> Any:
    return connection.connection.cursor()


@contextmanager
def _copy_into(
    connection: Connection, table: str, columns: Sequence[str], copy_format: str
) -> Iterator[Any]:
    target = f"{quote_identifier(table)} ({join_identifiers(columns)})"
    statement = f"COPY {target} FROM STDIN (FORMAT {copy_format})"
    try:
        with _open_cursor(connection).copy(statement) as copy:
            yield copy
    except psycopg.DataError as error:
        cause, character = error.diag.message_primary or str(error), ""
        if isinstance(error, psycopg.errors.UntranslatableCharacter):
            character = bytes.fromhex("".join(re.findall(r"0x(\w\w)", cause))).decode()
        row = re.search(r", \w+ (\d+)", error.diag.context or "")
        raise UnstorableValueError(cause, int(row[1]) if row else None, character) from None


def _convert_to_tsv(rows: bytes) -> bytes:
    """Undo the three escapes that COPY has and Nightmill's TSV lacks."""
    if not re.search(rb"\\[bfv]", rows):
        return rows
    return re.sub(rb"\\[bfv\\]", lambda escape: COPY_ONLY_ESCAPES[escape[0]], rows)
