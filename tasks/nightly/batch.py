"""Assembles the history's next batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from tasks.errors import NightmillError
from tasks.filesystems import get_file_system
from tasks.filesystems.urls import redact_secrets
from tasks.formats.blocks import count_lines_before
from tasks.formats.line_stats import LineStats
from tasks.formats.rows import Tsv
from tasks.nightly.catalog import Catalog, FilesByDay
from tasks.nightly.history import compute_checksum, format_batch_name
from tasks.nightly.layout import get_day_bounds
from tasks.runtime.run_record import RunRecord
from tasks.targets.rejects import Rejects


class BatchWriter:
    """Fills the new directory `directory` with the batch that follows those of `catalog`."""

    def __init__(self, directory: Path, catalog: Catalog) -> None:
        directory.mkdir()
        self.directory, self._catalog = directory, catalog
        self._zone = ZoneInfo(catalog.timezone)
        self._today = str(datetime.now(self._zone).date())
        self.pruned_count = 0  # Of the job's records that were discarded as too old.
        # File names in `directory`, with their days.
        self._records: dict[str, str] = {}
        self._rejects: dict[str, str] = {}
        self._undated_rejects: dict[str, str] = {}

    def add_reject_file(self, day: str, is_dated: bool, suffix: str = "") -> Path:
        """Return the path for rejected lines of `day`, or for undated ones read on `day`."""
        name = f"{day if is_dated else 'undated'}{suffix}.rejected.tsv"
        (self._rejects if is_dated else self._undated_rejects)[name] = day
        return self.directory / name

    def write_records(self, records: pl.DataFrame) -> None:
        """Add `records`, which may be of any days."""
        for partition in records.partition_by("day"):
            if (day := str(partition["day"][0])) >= self._catalog.pruned_before:
                partition.write_parquet(self._add_record_file(day))

    def add_job_output(
        self, parts: Iterable[Path], line_stats: Sequence[LineStats], encoding: str
    ) -> None:
        """Move the ingest job's `parts` into the batch. `line_stats` number the rejected lines."""
        line_offsets = _count_preceding_lines(line_stats, encoding)
        for part in sorted(parts, key=lambda path: (len(path.name), path.name)):
            rows = pl.scan_parquet(part, glob=False, hive_partitioning=False)
            day = rows.select("day").head(1).collect().item()
            is_rejected = "text" in rows.collect_schema()
            if day and str(day) < self._catalog.pruned_before:
                self.pruned_count += 0 if is_rejected else rows.select(pl.len()).collect().item()
            elif is_rejected:
                self._append_rejects(day and str(day), rows.collect(), line_offsets)
            else:
                part.rename(self._add_record_file(str(day)))

    def finish(self, run_record: RunRecord) -> Catalog:
        """Return the catalog that includes this batch."""
        previous, checksums = self._catalog, dict(self._catalog.checksums)
        prefix = format_batch_name(len(previous.batches) + 1)

        def register_files(files: FilesByDay, days_by_name: dict[str, str]) -> FilesByDay:
            files = {day: dict(sizes) for day, sizes in files.items()}
            for name, day in days_by_name.items():
                file = get_file_system(path := str(self.directory / name)).stat(path)
                files.setdefault(day, {})[f"{prefix}/{name}"] = file.size
                checksums[f"{prefix}/{name}"] = compute_checksum(file)
            return files

        new_days = set(self._records.values()) - previous.records.keys()
        return replace(
            previous,
            records=register_files(previous.records, self._records),
            rejects=register_files(previous.rejects, self._rejects),
            undated_rejects=register_files(previous.undated_rejects, self._undated_rejects),
            checksums=checksums,
            day_bounds=previous.day_bounds | {d: get_day_bounds(d, self._zone) for d in new_days},
            batches=[*previous.batches, run_record],
        )

    def _add_record_file(self, day: str) -> Path:
        name = f"{day}.{len(self._records)}.parquet"
        self._records[name] = day
        return self.directory / name

    def _append_rejects(
        self, day: str | None, rows: pl.DataFrame, line_offsets: dict[tuple[str, int], int]
    ) -> None:
        chunks = rows.partition_by("file", "offset", as_dict=True)
        with self.add_reject_file(day or self._today, bool(day)).open("ab") as file:
            for (path, offset), lines in chunks.items():
                line_number = lines["index"] + line_offsets[path, offset] + 1
                table = pl.DataFrame([lines["server"], lines["file"], line_number, lines["text"]])
                file.writelines(chunk.data for chunk in Tsv().encode(table))


def list_reject_errors(
    line_stats: Sequence[LineStats], encoding: str, max_rejected: float
) -> Iterator[str]:
    """Yield a message for each file whose new lines would fail a job with `max_rejected`."""
    for file_stats in _group_by_file(line_stats).values():
        # One bad line appended to a known log is not a file of only bad lines.
        if file_stats[0].offset == 0 or sum(stats.rejected for stats in file_stats) > 1:
            try:
                Rejects(file_stats, encoding).check(max_rejected)
            except NightmillError as error:
                yield redact_secrets(str(error))


def _group_by_file(line_stats: Sequence[LineStats]) -> dict[str, list[LineStats]]:
    """Return the chunks of each file that has rejected lines, in order."""
    paths = {stats.path for stats in line_stats if stats.rejected}
    groups: dict[str, dict[int, LineStats]] = defaultdict(dict)
    for stats in sorted(line_stats, key=lambda stats: stats.offset):
        if stats.path in paths:
            groups[stats.path][stats.offset] = stats  # Two servers may share a file.
    return {path: list(chunks.values()) for path, chunks in groups.items()}


def _count_preceding_lines(
    line_stats: Sequence[LineStats], encoding: str
) -> dict[tuple[str, int], int]:
    """Return how many lines precede each chunk, by file name and offset."""
    counts: dict[tuple[str, int], int] = {}
    for path, file_stats in _group_by_file(line_stats).items():
        name = redact_secrets(path)
        for stats in file_stats:
            if (name, stats.offset) not in counts:
                counts[name, stats.offset] = count_lines_before(path, stats.offset, encoding)
            end_count = counts[name, stats.offset] + stats.lines
            counts[name, stats.offset + stats.size] = end_count
    return counts
