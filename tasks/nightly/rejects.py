"""The history's files of rejected lines: TSV rows of server, file, line number and text."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import polars as pl

from tasks.filesystems.urls import redact_secrets

BLOCK_BYTES = 4 << 20
SCHEMA = dict.fromkeys(("server", "file", "line", "text"), pl.String)


def read_reject_blocks(path: Path) -> Iterator[pl.DataFrame]:
    """Yield the rows of the file `path` in frames of bounded size. Values stay TSV-escaped."""
    for block in _read_blocks(path):
        rows = pl.read_csv(block, has_header=False, separator="\t", quote_char=None, schema=SCHEMA)
        # Release 0.1.0 stored URLs with their secrets.
        names = {name: redact_secrets(name) for name in rows["file"].unique()}
        yield rows.with_columns(pl.col("file").replace(names))


def write_reject_rows(rows: pl.DataFrame, file: IO[bytes]) -> None:
    """Append `rows`, as `read_reject_blocks` gives them, to `file`."""
    rows.write_csv(file, include_header=False, separator="\t", quote_style="never")


def count_rejects(paths: Iterable[Path]) -> int:
    return sum(block.count(b"\n") for path in paths for block in _read_blocks(path))


def _read_blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES) + file.readline():
            yield block
