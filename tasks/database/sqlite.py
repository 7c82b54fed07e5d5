"""SQLite. It has no bulk copy, so many rows share a statement, and SQL formats exported rows."""

import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, override
lazy from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import Connection, Integer, Table
lazy import polars as pl

from tasks.database.interface import Database, join_identifiers, quote_identifier
from tasks.filesystems import get_file_system
from tasks.filesystems.permissions import Permissions
from tasks.filesystems.urls import is_url
from tasks.formats.escapes import ESCAPES, NULL
from tasks.formats.files import FileRange
lazy from tasks.database.columns import read_frames
lazy from tasks.formats.rows import Rows

VALUES_PER_INSERT = 1000
INSERTS_PER_SLICE = 50
FETCH_BYTES = 1 << 20
LOCK_TIMEOUT_SECONDS = 600


class Sqlite(Database):
    """A SQLite file, through the standard library's driver."""

    driver = "sqlite+pysqlite"
    driver_error = sqlite3.Error
    connect_defaults: ClassVar[dict[str, Any]] = {"timeout": LOCK_TIMEOUT_SECONDS}

    @property
    def path(self) -> str:
        """The absolute path of the file."""
        return self._url.database or ""

    @override
    def exists(self) -> bool:
        return os.path.exists(self.path)

    @override
    def create(self, permissions: Permissions) -> None:
        path = os.path.realpath(self.path)
        with suppress(FileExistsError):
            get_file_system(path).create_file(path, permissions).close()

    @override
    def get_permissions(self) -> Permissions:
        return get_file_system(self.path).stat(self.path).permissions

    @override
    def get_portable_path(self, path: str) -> str:
        directory = os.path.dirname(os.path.realpath(self.path))
        return path if is_url(path) else os.path.relpath(path, directory)

    @override
    def begin(self, connection: Connection, locked_table: str | None) -> None:
        connection.exec_driver_sql("BEGIN" if locked_table is None else "BEGIN IMMEDIATE")

    @override
    def lock(self, connection: Connection, name: str) -> None:
        """A writing transaction already locks the whole file."""

    @override
    def normalize_name(self, name: str) -> str:
        return name.encode().lower().decode()  # SQLite ignores the case of ASCII letters only.

    @override
    def load_tsv(self, connection: Connection, table: Table, parts: Sequence[Path]) -> None:
        types = {c.name: pl.Int64 if isinstance(c.type, Integer) else pl.String for c in table.c}
        frames = read_frames(Rows(**types), [FileRange(str(part), 0) for part in parts], "sqlite")
        self.load_frames(connection, table.name, list(types), frames, {})

    @override
    def load_frames(
        self,
        connection: Connection,
        table: str,
        names: Sequence[str],
        frames: Iterable[pl.DataFrame],
        constants: Mapping[str, int],
    ) -> None:
        columns, width = join_identifiers([*names, *constants]), len(names)
        # OR FAIL needs no statement journal. An error rolls back the whole transaction anyway.
        insert = f"INSERT OR FAIL INTO {quote_identifier(table)} ({columns}) VALUES "
        row = f"({','.join([*'?' * width, *map(str, constants.values())])})"
        rows_per_insert = max(1, VALUES_PER_INSERT // width)
        cursor = connection.connection.cursor()
        for frame in frames:
            for rows in frame.iter_slices(INSERTS_PER_SLICE * rows_per_insert):
                values: list[Any] = [None] * (rows.height * width)
                for index, column in enumerate(rows):
                    values[index::width] = column.to_list()
                for start in range(0, len(values), rows_per_insert * width):
                    batch = values[start : start + rows_per_insert * width]
                    cursor.execute(insert + ",".join([row] * (len(batch) // width)), batch)

    @override
    def dump(self, connection: Connection, table: str, columns: Sequence[str]) -> Iterator[bytes]:
        # Escaping in SQL is slow, so random markers stand for separators until a batch is escaped.
        tab, null, line_end = (f"\x1f{secrets.token_urlsafe(6)}" for _ in range(3))
        replacements = ESCAPES | {tab: "\t", null: NULL, line_end: "\n"}

        def convert_to_tsv(marked: bytes) -> bytes:
            text = pl.Series([marked.decode(errors="backslashreplace")])
            return bytes(text.str.replace_many(replacements, leftmost=True).cast(pl.Binary).item())

        terms = [term for name in columns for term in (f"'{tab}'", _make_text_sql(name, null))]
        query = f"SELECT {_make_concat_sql(terms)} FROM {quote_identifier(table)}"
        batches = _fetch_batches(connection, query, line_end.encode())
        with ThreadPoolExecutor(1) as pool:
            yield from pool.map(convert_to_tsv, batches, buffersize=2)


def _fetch_batches(connection: Connection, query: str, terminator: bytes) -> Iterator[bytes]:
    """Yield the values of the one-column `query`, each with `terminator`, in bounded batches."""
    driver: Any = connection.connection.driver_connection
    driver.text_factory = bytes
    cursor = driver.execute(query)
    row_count = 1
    while rows := cursor.fetchmany(row_count):
        text = terminator.join([*chain.from_iterable(rows), b""])
        row_count = min(2 * row_count, 1 + FETCH_BYTES * len(rows) // len(text))
        yield text


def _make_text_sql(name: str, null: str) -> str:
    column = quote_identifier(name)
    return (
        f"CASE typeof({column}) WHEN 'text' THEN {column} WHEN 'null' THEN '{null}' "
        f"WHEN 'blob' THEN '\\x' || lower(hex({column})) ELSE quote({column}) END"
    )


def _make_concat_sql(terms: Sequence[str]) -> str:
    """Return SQL that concatenates `terms`, within SQLite's limits on arguments and depth."""
    if len(terms) <= 100 and sqlite3.sqlite_version_info >= (3, 44):
        return f"concat({', '.join(terms)})"
    half = len(terms) // 2
    if not half:
        return terms[0]
    return f"({_make_concat_sql(terms[:half])}) || ({_make_concat_sql(terms[half:])})"
