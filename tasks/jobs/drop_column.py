"""Map-only: removes a column from CSV files, and leaves the text of every other cell unchanged."""

from collections.abc import Sequence

import polars as pl
import polars.selectors as cs

from tasks.errors import NightmillError
from tasks.formats.csv import Csv, CsvParts
from tasks.jobs.frame import FrameJob


class DropColumnJob(FrameJob):
    writes = CsvParts()
    passes_records = True

    def __init__(self, args: Sequence[str] | None = None) -> None:
        super().__init__(args)
        self.reads = reader = Csv()
        reader.required_names = [self.options.column]

    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--column", required=True)

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        names = [name.rstrip("\0").strip() for name in records.collect_schema()]
        return records.select(cs.by_index(list_kept_indexes(names, self.options.column.strip())))


def list_kept_indexes(names: list[str], dropped: str) -> list[int]:
    """Return the indexes of `names` but `dropped`. Case counts only if one matches exactly."""
    normalize = str if dropped in names else str.casefold
    indexes = [index for index, name in enumerate(names) if normalize(name) != normalize(dropped)]
    if len(indexes) == len(names):
        raise NightmillError(
            f"--column {dropped!r} is not in the header, whose columns are: "
            f"{', '.join(map(repr, names))}."
        )
    if not indexes:
        raise NightmillError(f"--column {dropped!r} is the only column, so nothing would be left.")
    return indexes
