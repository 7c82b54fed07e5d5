"""Reads the output in a candidate's working directory, as a frame with the string column `row`."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

type RowReader = Callable[[Path], pl.LazyFrame]

DEST = "out"
TABLE = "records"
SQLITE_FILE, DUCKDB_FILE = "database.sqlite", "database.duckdb"
REPORT_TABLES = (
    *("hours", "statuses", "urls", "clients", "servers", "topics", "histogram"),
    *("errors", "referrers"),
)
STRUCT_AS_JSON = pl.struct(pl.all()).struct.json_encode()


def read_lines(directory: Path, pattern: str = "part-*") -> pl.LazyFrame:
    paths = _list_parts(directory, pattern)
    return pl.scan_lines(paths, name="row", glob=False) if paths else _concat_frames([])


def read_partitioned_lines(directory: Path) -> pl.LazyFrame:
    """Read the parts in each subdirectory of `DEST` into memory, prefixed with its name."""
    rows = [
        f"{path.parent.name}\t{line}"
        for path in _list_parts(directory, "*/part-*")
        for line in path.read_text().splitlines()
    ]
    return pl.LazyFrame({"row": rows}, {"row": pl.String})


def read_csv_records(directory: Path) -> pl.LazyFrame:
    """Read each record as JSON, so that differences in quoting are ignored."""
    tables = [pl.scan_csv(path, infer_schema=False, glob=False) for path in _list_parts(directory)]
    return _concat_frames([table.select(row=STRUCT_AS_JSON) for table in tables])


def read_parquet_records(directory: Path) -> pl.LazyFrame:
    return pl.scan_parquet(_list_parts(directory), glob=False).select(row=STRUCT_AS_JSON)


def read_sqlite_table(columns: Sequence[str], directory: Path) -> pl.LazyFrame:
    with closing(sqlite3.connect(directory / SQLITE_FILE)) as connection:
        return _dump_table(connection, columns, directory)


def read_duckdb_table(columns: Sequence[str], directory: Path) -> pl.LazyFrame:
    with duckdb.connect(directory / DUCKDB_FILE) as connection:
        return _dump_table(connection, columns, directory)


def read_nightmill_reports(date: str, directory: Path) -> pl.LazyFrame:
    """Read the tables of the day and the window of `date`, prefixed with table and report name."""
    return _concat_frames(
        [
            _scan_lines(directory / DEST / report / date / f"{table}.tsv", f"{table}\t{report}\t")
            for table in REPORT_TABLES
            for report in ("days", "windows")
        ]
    )


def read_duckdb_reports(directory: Path) -> pl.LazyFrame:
    """Read one file per table, in which the first field is the report name."""
    return _concat_frames(
        [_scan_lines(directory / DEST / f"{table}.tsv", f"{table}\t") for table in REPORT_TABLES]
    )


def _scan_lines(path: Path, prefix: str = "") -> pl.LazyFrame:
    return pl.scan_lines(path, glob=False).select(row=prefix + pl.first())


def _list_parts(directory: Path, pattern: str = "part-*") -> list[Path]:
    return [path for path in sorted((directory / DEST).glob(pattern)) if path.stat().st_size]


def _concat_frames(frames: list[pl.LazyFrame]) -> pl.LazyFrame:
    return pl.concat(frames) if frames else pl.LazyFrame(schema={"row": pl.String})


def _dump_table(connection: Any, columns: Sequence[str], directory: Path) -> pl.LazyFrame:
    row_sql = " || '\t' || ".join(f"""coalesce(CAST("{name}" AS TEXT), '∅')""" for name in columns)
    cursor = connection.execute(f"SELECT {row_sql} FROM {TABLE}")
    dump_path = directory / "rows.txt"
    with dump_path.open("w", encoding="utf-8") as file:
        while rows := cursor.fetchmany(10_000):
            file.writelines(f"{row}\n" for (row,) in rows)
    return _scan_lines(dump_path)
