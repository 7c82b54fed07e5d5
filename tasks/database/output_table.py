"""A table of the rows of Nightmill outputs, each of which can be replaced on its own.

The indexed column `_nightmill_output` says which output a row came from. `nightmill_loads` says
which build of each output is loaded. Both change in one transaction.
"""

import json
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import sqlalchemy as sql
from xxhash import xxh3_64_intdigest
lazy import polars as pl

from tasks.database.interface import LOAD_TABLE, Database, UnstorableValueError, quote_identifier
from tasks.errors import NightmillError
from tasks.runtime.run_record import RunRecord
from tasks.targets.directory import OutputDirectory
from tasks.targets.manifest import Manifest, read_manifest
from tasks.targets.sources import get_source_permissions
lazy from tasks.database.columns import INTEGER, get_sql_type, read_frames
lazy from tasks.formats.rows import Rows
lazy from tasks.formats.schema import load_schema

OUTPUT_COLUMN = "_nightmill_output"
LOADS = sql.Table(
    LOAD_TABLE,
    sql.MetaData(),
    sql.Column("table_name", sql.Text, primary_key=True),
    sql.Column("output_id", sql.BigInteger, primary_key=True, autoincrement=False),
    sql.Column("output", sql.Text, nullable=False),
    sql.Column("portable_path", sql.Text, nullable=False),
    sql.Column("build_id", sql.Text, nullable=False),
    sql.Column("first_build_id", sql.Text, nullable=False),
    sql.Column("row_count", sql.BigInteger, nullable=False),
    sql.Column("run_record", sql.Text, nullable=False),
)
# The Python types of the column types that would alter or refuse a value of another type, each
# with the types that it stores unaltered.
STORABLE_TYPES: dict[type, tuple[type, ...]] = {
    bool: (bool,),
    int: (int, bool),
    float: (float, int),
    Decimal: (Decimal, float, int),
    date: (date,),
}


class OutputRebuiltError(NightmillError):
    """Another run rebuilt an output while it was being loaded. Nothing was committed."""


@dataclass(frozen=True)
class LoadedBuild:
    """The build of an output whose rows a table has, and the run that loaded them."""

    build_id: str
    run_record: RunRecord


class OutputTable:
    """The table `name`, as a destination for outputs."""

    def __init__(self, database: Database, name: str) -> None:
        database.validate_table_name(name)
        self._database, self._name = database, name
        self._table = sql.Table(
            name, sql.MetaData(), sql.Column(OUTPUT_COLUMN, sql.BigInteger), quote=True
        )

    def find_loaded(self, outputs: Sequence[OutputDirectory]) -> list[LoadedBuild | None]:
        """Return what the table has of each of `outputs`. Does not create the database."""
        if not self._database.exists():
            return [None] * len(outputs)
        with self._database.transaction() as connection:
            return [self._find_loaded(connection, output) for output in outputs]

    def load(self, outputs: Sequence[OutputDirectory], run_id: str) -> int:
        """Replace the rows of each of `outputs` that was rebuilt, all in one transaction.

        Returns:
            The number of rows inserted.

        Raises:
            OutputRebuiltError: An output changed while it was being read.
        """
        for output in outputs:  # Before the database is created.
            read_loadable_manifest(output)
        parts = [part for output in outputs for part in output.list_parts()]
        self._database.create(get_source_permissions(parts))
        with self._database.transaction(self._name) as connection:
            self._database.create_metadata_table(connection, LOADS)
            # Manifests are read under the lock, so an older build never replaces a newer one.
            builds = {}
            for output in outputs:
                manifest = read_loadable_manifest(output)
                loaded = self._find_loaded(connection, output)
                if not loaded or loaded.build_id != manifest.build_id:
                    builds[_get_output_id(output)] = output, manifest
            had_entries = [self._delete_rows(connection, *build) for build in builds.values()]
            row_count = 0
            for output, manifest in builds.values():
                self._prepare_table(connection, output, manifest, can_retype=any(had_entries))
                row_count += self._insert_rows(connection, output, manifest, run_id)
            self._create_index(connection)
        return row_count

    def _get_key(self, connection: sql.Connection) -> str:
        return self._database.get_table_key(connection, self._name, LOAD_TABLE)

    def _get_column_types(self, connection: sql.Connection) -> dict[str, Any]:
        """Return the type of each column by normalized name, or nothing if there is no table."""
        inspector = sql.inspect(connection)
        columns = inspector.get_columns(self._name) if inspector.has_table(self._name) else []
        return {self._database.normalize_name(c["name"]): c["type"] for c in columns}

    def _find_loaded(
        self, connection: sql.Connection, output: OutputDirectory
    ) -> LoadedBuild | None:
        if not sql.inspect(connection).has_table(LOAD_TABLE):
            return None
        output_id = _get_output_id(output)
        query = LOADS.select().filter_by(table_name=self._get_key(connection), output_id=output_id)
        entry = connection.execute(query).first()
        if entry is None or OUTPUT_COLUMN not in self._get_column_types(connection):
            return None
        has_rows = sql.exists().where(self._table.c[OUTPUT_COLUMN] == output_id)
        if entry.row_count and not connection.scalar(sql.select(has_rows)):
            return None
        return LoadedBuild(entry.build_id, RunRecord.from_json(json.loads(entry.run_record)))

    def _delete_rows(
        self, connection: sql.Connection, output: OutputDirectory, manifest: Manifest
    ) -> bool:
        """Delete what was loaded from `output`, also at an earlier path. Return whether any was."""
        is_in_table = LOADS.c.table_name == self._get_key(connection)
        has_same_origin = LOADS.c.first_build_id == manifest.first_build_id
        paths = connection.scalars(sql.select(LOADS.c.output).where(is_in_table, has_same_origin))
        # An output that is still at its path was copied, not moved.
        moved_paths = [p for p in paths if _get_first_build_id(p) != manifest.first_build_id]
        is_same_output = (
            (LOADS.c.output_id == _get_output_id(output))
            | (LOADS.c.portable_path == self._database.get_portable_path(_resolve_path(output)))
            | (LOADS.c.build_id == manifest.build_id)
            | LOADS.c.output.in_(moved_paths)
        )
        condition = is_same_output & is_in_table
        output_ids = list(connection.scalars(sql.select(LOADS.c.output_id).where(condition)))
        connection.execute(LOADS.delete().where(condition))
        if OUTPUT_COLUMN in self._get_column_types(connection):
            is_earlier = self._table.c[OUTPUT_COLUMN].in_([*output_ids, _get_output_id(output)])
            connection.execute(self._table.delete().where(is_earlier))
        return bool(output_ids)

    def _prepare_table(
        self,
        connection: sql.Connection,
        output: OutputDirectory,
        manifest: Manifest,
        can_retype: bool,
    ) -> None:
        """Create the table, or add the columns that it lacks.

        If `can_retype` and the table is empty, a column whose type differs is replaced.
        """
        schema = load_schema(manifest.schema or {})
        types = {name: get_sql_type(dtype) for name, dtype in schema.items()}
        if OUTPUT_COLUMN in types:
            raise NightmillError(f"{output} has the reserved column {OUTPUT_COLUMN}. Rename it.")
        types[OUTPUT_COLUMN] = INTEGER
        keys = {name: self._database.normalize_name(name) for name in types}
        existing = self._get_column_types(connection)
        if not existing:
            columns = (sql.Column(name, type_, quote=True) for name, type_ in types.items())
            sql.Table(self._name, sql.MetaData(), *columns, quote=True).create(connection)
            return
        can_retype &= not connection.scalar(sql.select(sql.exists().select_from(self._table)))
        cursor, dialect = connection.connection.cursor(), connection.dialect
        alter = f"ALTER TABLE {quote_identifier(self._name)}"
        for name, new_type in types.items():
            declaration = new_type.compile(dialect)
            if (old_type := existing.get(keys[name])) is not None:
                old, new = old_type.python_type, new_type.dialect_impl(dialect).python_type
                if old is new or (not can_retype and new in STORABLE_TYPES.get(old, (new,))):
                    continue
                if not can_retype:
                    raise NightmillError(
                        f"The column {name!r} of {output} is {schema[name]}, but in the table "
                        f"{self._name!r} it is {old_type}. Change that to {declaration}, or drop "
                        "the table so that each output is loaded again on its next run."
                    )
                cursor.execute(f"{alter} DROP COLUMN {quote_identifier(name)}")
            cursor.execute(f"{alter} ADD COLUMN {quote_identifier(name)} {declaration}")

    def _insert_rows(
        self, connection: sql.Connection, output: OutputDirectory, manifest: Manifest, run_id: str
    ) -> int:
        start_time, row_count = time.monotonic(), 0
        output_id, path = _get_output_id(output), _resolve_path(output)

        def count_rows(frame: pl.DataFrame) -> pl.DataFrame:
            nonlocal row_count
            row_count += frame.height
            return frame

        ranges = [part.to_range("utf-8") for part in output.list_parts()]
        frames = map(count_rows, read_frames(Rows(), ranges, connection.dialect.name))
        names = list(manifest.schema or {})
        try:
            self._database.load_frames(
                connection, self._name, names, frames, {OUTPUT_COLUMN: output_id}
            )
        except UnstorableValueError as error:
            row = f"row {error.row_number}" if error.row_number else "a row"
            raise NightmillError(
                f"{self._database.name} cannot store {row} of {output}: {error}."
            ) from None
        finally:
            # A rebuild with equal rows keeps `build_id`, but can move rows between parts.
            current = output.read_manifest()
            if current is None or _identify_parts(current) != _identify_parts(manifest):
                raise OutputRebuiltError(f"{output} was rebuilt during the load. Run again.")
        seconds = round(time.monotonic() - start_time, 3)
        run_record = RunRecord(run_id, seconds, {"loaded_rows": row_count})
        entry: Mapping[str, object] = {
            "table_name": self._get_key(connection),
            "output_id": output_id,
            "output": path,
            "portable_path": self._database.get_portable_path(path),
            "build_id": manifest.build_id,
            "first_build_id": manifest.first_build_id,
            "row_count": row_count,
            "run_record": json.dumps(run_record.to_json()),
        }
        connection.execute(LOADS.insert(), entry)
        return row_count

    def _create_index(self, connection: sql.Connection) -> None:
        """Index OUTPUT_COLUMN. On the first load, that is faster after the rows are inserted."""
        indexes = sql.inspect(connection).get_indexes(self._name)
        if all(index["column_names"][0] != OUTPUT_COLUMN for index in indexes):
            # A renamed table keeps its index, so the name cannot depend on the table's alone.
            name = f"nightmill_output_{uuid.uuid4().hex[:16]}"
            table = quote_identifier(self._name)
            connection.connection.cursor().execute(
                f"CREATE INDEX {name} ON {table} ({OUTPUT_COLUMN})"
            )


def read_loadable_manifest(output: OutputDirectory) -> Manifest:
    """Return the manifest of `output`, or raise `NightmillError` if it cannot be loaded."""
    manifest = output.require_intact_output()
    if not manifest.schema:
        raise NightmillError(
            f"{output} has no schema, so it cannot be loaded. Only a frame job that writes Tsv() "
            "or Parquet() stores one. If an earlier release built it, build it again."
        )
    return manifest


def _get_first_build_id(path: str) -> str | None:
    manifest = read_manifest(path)
    return manifest.first_build_id if manifest else None


def _identify_parts(manifest: Manifest) -> tuple[str, str]:
    return manifest.build_id, manifest.run_id


def _resolve_path(output: OutputDirectory) -> str:
    return output.file_system.resolve(output.path)


def _get_output_id(output: OutputDirectory) -> int:
    """Hash the path, so that rows are replaced even if their entry in LOADS is lost."""
    return xxh3_64_intdigest(_resolve_path(output).encode(errors="surrogateescape")) >> 1
