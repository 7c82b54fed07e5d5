"""Map-only: a snapshot of a table becomes CSV parts, each with the header.

NULL is an empty cell and the empty string is `""`, as in PostgreSQL's CSV. The job reads files
and never connects to the database.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import override

import polars as pl

from tasks.formats.files import FileRange
from tasks.formats.interface import Batch, OutputChunk, Writer
from tasks.formats.rows import Rows
from tasks.formats.spreadsheets import escape_formulas
from tasks.formats.text import write_csv
from tasks.jobs.frame import FrameJob


class SnapshotRows(Rows):
    """Ends with an empty batch, so that a table without rows still gets its header."""

    @override
    def read(self, ranges: Iterable[FileRange], encoding: str) -> Iterator[Callable[[], Batch]]:
        yield from super().read(ranges, encoding)
        yield lambda: Batch(pl.DataFrame(schema=self.schema), [])


class TableCsv(Writer):
    """Writes string columns under the header `columns`. Unless `verbatim`, formulas stay text."""

    def __init__(self, columns: Sequence[str], verbatim: bool) -> None:
        self.verbatim = verbatim
        self.header = self._write_rows(pl.DataFrame([columns], orient="row"))

    @override
    def encode(self, rows: pl.DataFrame, separator: str = ",") -> Iterable[OutputChunk]:
        return [OutputChunk(self._write_rows(rows), self.header)]

    def _write_rows(self, rows: pl.DataFrame) -> bytes:
        if not self.verbatim:
            rows = rows.select(escape_formulas(pl.col(name)) for name in rows.columns)
        if rows.width > 1:
            return write_csv(rows)
        # PostgreSQL reads a line of `\.` as the end of the data, and Polars would not quote it.
        value = pl.first()
        quoted = '"' + value.str.replace_all('"', '""', literal=True) + '"'
        needs_quotes = value.str.contains(r'[",\r\n]|^(?:\\\.)?$')
        cells = rows.select(pl.when(needs_quotes).then(quoted).otherwise(value))
        return write_csv(cells, quote_style="never")


class ExportTableJob(FrameJob):
    """Converts the TSV of `Database.dump` to CSV."""

    passes_records = True

    def __init__(self, args: Sequence[str] | None = None) -> None:
        super().__init__(args)
        columns = self.options.columns
        # Columns are named by index, because Polars expands some names as patterns.
        self.reads = SnapshotRows(**{str(index): pl.String for index in range(1 + len(columns))})
        self.writes = TableCsv(columns, self.options.verbatim)

    @override
    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--columns", type=json.loads, default=[""], help="A JSON list.")
        self.add_passthru_arg("--verbatim", action="store_true", help="Do not escape formulas.")

    @override
    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        return records.drop("0")  # The dump's empty first column.


if __name__ == "__main__":
    ExportTableJob.run()
