"""Source listings, output directories and their manifests."""

import os

lazy import polars as pl

from tasks.filesystems.urls import normalize_path
lazy from tasks.targets.directory import OutputDirectory


def scan_output(dest: str | os.PathLike[str]) -> pl.LazyFrame:
    """Return the typed rows of the output directory `dest`, a local path or an `hdfs://` URL.

    See `OutputDirectory.scan`.
    """
    return OutputDirectory(normalize_path(dest)).scan()
