"""Parses a server's stored rejected lines again when its --log-format or --client-field changes.

The checkpoints have passed these lines, so the logs will not supply them again. Lines that are now
records move to the history's records, and the others stay rejected, in one commit.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from tasks.formats.blocks import InputChunk
from tasks.formats.escapes import UNESCAPES, escape
from tasks.formats.files import FileRange
from tasks.jobs.nightly.ingest import IngestJob, add_days_and_servers
from tasks.nightly.batch import BatchWriter
from tasks.nightly.catalog import LogFormats
from tasks.nightly.history import History
from tasks.nightly.rejects import read_reject_blocks, write_reject_rows
from tasks.runtime.context import get_run_context
from tasks.runtime.run_record import RunRecord


def reparse_rejects(history: History, changed: LogFormats, workspace: Path) -> None:
    """Store the `changed` options of some servers, and apply them. Hold the writer's lock."""
    start_time, catalog = time.monotonic(), history.load_catalog()
    catalog = replace(catalog, log_formats=catalog.log_formats | changed)
    writer, zone = BatchWriter(workspace / "reparsed", catalog), ZoneInfo(catalog.timezone)
    damaged, replaced = history.find_damaged_files(catalog), set()
    for is_dated, files in ((True, catalog.rejects), (False, catalog.undated_rejects)):
        for day, name in ((d, n) for d, names in files.items() for n in names if n not in damaged):
            record_count = 0
            with (remaining_path := workspace / "remaining").open("wb") as remaining:
                for rows in read_reject_blocks(history.path / name):
                    for records, rejected in _parse_rows(rows, changed, workspace / "lines"):
                        writer.write_records(add_days_and_servers(records, zone))
                        write_reject_rows(rejected, remaining)
                        record_count += records.height
            if record_count:
                replaced.add(name)
                if remaining_path.stat().st_size:
                    remaining_path.rename(
                        writer.add_reject_file(day, is_dated, f".{len(replaced)}")
                    )
    if replaced:
        seconds = round(time.monotonic() - start_time, 3)
        catalog = writer.finish(RunRecord(get_run_context().id, seconds)).remove_files(replaced)
    history.commit(catalog, writer.directory if replaced else None)


def _parse_rows(
    rows: pl.DataFrame, changed: LogFormats, path: Path
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield each server's new records, and those of its `rows` that stay rejected."""
    reader, servers = IngestJob.reads, {escape(server): server for server in changed}
    for (escaped_name,), server_rows in rows.partition_by("server", as_dict=True).items():
        if (server := servers.get(escaped_name)) is None:
            yield reader.scan([InputChunk(FileRange("", 0), b"", 0)], "utf-8").records, server_rows
            continue
        lines = server_rows["text"].str.replace_many(UNESCAPES) + "\n"
        path.write_bytes(data := lines.str.join().item().encode())  # The reader may reopen it.
        log_format, client_field = changed[server]
        source = FileRange(
            str(path), len(data), label=server, log_format=log_format, client_field=client_field
        )
        scan = reader.scan([InputChunk(source, data, 0)], "utf-8")
        yield scan.records, server_rows[scan.rejected["index"]]
