"""A frame job's part files as one typed `LazyFrame`."""

import os
from collections.abc import Sequence
from typing import Any

import polars as pl

from tasks.errors import NightmillError
from tasks.filesystems import open_bytes
from tasks.filesystems.urls import is_url
from tasks.formats.files import StoredSchema
from tasks.formats.parquet import is_parquet
from tasks.formats.rows import TSV_OPTIONS, get_scan_types, restore_columns
from tasks.formats.schema import load_schema
from tasks.formats.text import scan_csv


def scan_parts(paths: Sequence[str], stored_schema: StoredSchema | None) -> pl.LazyFrame:
    """Return the rows of the part files at `paths`, in order, typed and unescaped.

    Local parts are read when the frame is collected. Parts at URLs are downloaded now.

    Raises:
        NightmillError: If the parts are text and `stored_schema` is None.
    """
    if paths and all(map(is_parquet, paths)):
        sources: list[Any] = [_read_bytes(path) if is_url(path) else path for path in paths]
        return pl.scan_parquet(sources, glob=False, hive_partitioning=False)
    if stored_schema is None:
        directory = os.path.dirname(paths[0]) if paths else "The output"
        raise NightmillError(
            f"{directory} has no stored schema. Only a frame job that writes Tsv() or Parquet() "
            "stores one. If an earlier release built it, build it again."
        )
    schema = load_schema(stored_schema)
    scans = [_scan_tsv(path, get_scan_types(schema)) for path in paths]
    if not (scans and schema):
        return schema.to_frame(eager=False)
    return restore_columns(pl.concat(scans), schema, has_escapes=True)


def _scan_tsv(path: str, types: dict[str, Any]) -> pl.LazyFrame:
    # Polars would decompress a file that starts with a zlib header, which `scan_csv` prevents.
    if is_url(path) or _read_bytes(path, 2) in (b"x\x01", b"x^", b"x\xda"):
        return scan_csv(_read_bytes(path), types, **TSV_OPTIONS)
    return pl.scan_csv(
        path, schema=types, has_header=False, glob=False, raise_if_empty=False, **TSV_OPTIONS
    )


def _read_bytes(path: str, size: int = -1) -> bytes:
    with open_bytes(path) as file:
        return file.read(size)
