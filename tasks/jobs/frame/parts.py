"""The part files of one task, and the report that names them."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import IO, Self

import polars as pl

from tasks.filesystems import get_file_system
from tasks.formats.files import StoredSchema
from tasks.formats.interface import OutputChunk
from tasks.formats.line_stats import LineStats
from tasks.formats.schema import dump_schema
from tasks.jobs.map_output import MapOutput, link_or_copy


@dataclass
class TaskReport:
    """The result of one map or reduce task."""

    index: int = 0  # Orders the parts of different tasks.
    paths: list[str] = field(default_factory=list)
    schemas: list[StoredSchema] = field(default_factory=list)  # Of the rows written, distinct.
    empty_schema: StoredSchema | None = None  # Of a result without rows.
    counters: dict[str, int] = field(default_factory=dict)
    line_stats: list[LineStats] = field(default_factory=list)
    map_outputs: list[MapOutput] = field(default_factory=list)

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def loads(cls, line: str | bytes) -> Self:
        fields = json.loads(line)
        for owner in (fields, *fields["map_outputs"]):
            owner["line_stats"] = [LineStats(**stats) for stats in owner["line_stats"]]
        return cls(
            **fields | {"map_outputs": [MapOutput(**item) for item in fields["map_outputs"]]}
        )

    def list_files(self) -> list[str]:
        """Return the paths of all files that the task wrote."""
        kept = (path for output in self.map_outputs for path in output.files or ())
        return list(dict.fromkeys([*self.paths, *kept]))

    def update_paths(self, get_new_path: Callable[[str], str]) -> None:
        """Record that each file of `list_files` has been moved to `get_new_path(path)`."""
        self.paths = [get_new_path(path) for path in self.paths]
        for output in self.map_outputs:
            if output.files:
                output.files = {get_new_path(path): text for path, text in output.files.items()}


class PartWriter:
    """Writes the files `<prefix>-<number>`, and records their paths and schemas in `report`."""

    def __init__(self, prefix: str, index: int) -> None:
        self.report = TaskReport(index)
        self.prefix = prefix
        self._file_system = get_file_system(prefix)
        self._file: IO[bytes] | None = None
        self._header = b""

    def write(self, rows: pl.DataFrame, chunks: Iterable[OutputChunk]) -> None:
        """Write `chunks`, the encoding of `rows`. A new header starts a new file."""
        schema, paths = dump_schema(rows.schema), self.report.paths
        if rows.is_empty():
            self.report.empty_schema = schema
        else:
            self._add_schema(schema)
        for chunk in chunks:
            if self._file is None or chunk.whole or chunk.header != self._header:
                self.close()
                paths.append(f"{self.prefix}-{len(paths)}")
                self._file, self._header = self._file_system.open(paths[-1], "wb"), chunk.header
                self._file.write(chunk.header)
            self._file.write(chunk.data)
            self._file_system.start_writeback(self._file, len(chunk.data))

    def reuse(self, path: str, schemas: Iterable[StoredSchema]) -> None:
        """Add the part `path` of an earlier run, whose rows have `schemas`."""
        self.close()
        self.report.paths.append(f"{self.prefix}-{len(self.report.paths)}")
        link_or_copy(path, self.report.paths[-1])
        for schema in schemas:
            self._add_schema(schema)

    def close(self) -> None:
        """Close the current file. The next chunk starts a new one."""
        if self._file:
            self._file.close()
        self._file = None

    def _add_schema(self, schema: StoredSchema) -> None:
        if not any(is_same_schema(schema, other) for other in self.report.schemas):
            self.report.schemas.append(schema)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def is_same_schema(first: StoredSchema, second: StoredSchema) -> bool:
    """Compare two schemas, including the order of their columns."""
    return list(first.items()) == list(second.items())
