"""`nightmill status`: the outputs under a directory."""

import json
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

lazy from rich.filesize import decimal as format_size

from tasks.errors import NightmillError
from tasks.filesystems import get_file_system
from tasks.filesystems.urls import normalize_path
from tasks.monitoring.formatting import format_time
from tasks.monitoring.model import count_output_records
from tasks.runtime.messages import sanitize_message
from tasks.runtime.terminal import format_table, shorten_path
from tasks.targets.directory import OutputDirectory
from tasks.targets.manifest import MANIFEST


@dataclass
class OutputStatus:
    """One output. The field names are the keys of `--json`."""

    path: str
    task: str | None = None
    built: str | None = None  # In ISO 8601.
    rows: int | None = None
    bytes: int | None = None
    segment_bytes: int | None = None  # Of the map output that is kept for reruns.
    integrity: str = "ok"  # Or what is wrong.
    reset: bool = False


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("status", help="list the outputs under a directory")
    parser.add_argument("directory", nargs="?", default=".", help="default: the current one")
    parser.add_argument("--json", action="store_true", help="print a JSON array")


def run(options: Namespace) -> int:
    root = normalize_path(options.directory)
    file_system = get_file_system(root)
    if not file_system.exists(root) or file_system.stat(root).type != "directory":
        raise NightmillError(f"{options.directory} is not a directory.")
    outputs = sorted(_find_outputs(root), key=lambda output: output.path)
    if options.json:
        print(json.dumps([asdict(output) for output in outputs], indent=2))
    elif outputs:
        header = ("output", "task", "built", "rows", "size", "segments", "integrity")
        print(format_table([header, *map(_get_row, outputs)]))
    else:
        print(sanitize_message(f"{options.directory} holds no Nightmill output."))
    return 0


def _find_outputs(root: str) -> Iterator[OutputStatus]:
    """Search `root`, except for hidden directories, which hold unpublished work."""
    file_system = get_file_system(root)
    pending, visited = [root], set()
    while pending:
        path = pending.pop()
        if (resolved := file_system.resolve(path)) in visited:
            continue
        visited.add(resolved)
        try:
            entries = file_system.list_directory(path, lambda name: not name.startswith("."))
            if any(entry.name == MANIFEST for entry in entries):
                yield from _inspect_output(path)
            else:
                pending += [entry.path for entry in entries if entry.type == "directory"]
        except FileNotFoundError:  # A run has removed it since its parent was listed.
            continue
        except (NightmillError, OSError) as error:
            yield OutputStatus(path, integrity=f"unreadable: {error}")


def _inspect_output(path: str) -> Iterator[OutputStatus]:
    """Yield the status of `path`, unless its `_manifest.json` belongs to another program."""
    directory = OutputDirectory(path)
    size = sum(entry.size for entry in directory.file_system.walk(path))
    if manifest := directory.read_manifest():
        yield OutputStatus(
            path,
            manifest.build_spec.task,
            manifest.timings["started"],
            count_output_records(manifest.counters),
            size,
            sum(directory.file_system.list_file_sizes(directory.segment_directory).values()),
            directory.find_integrity_error(manifest) or "ok",
            manifest.reset,
        )
    elif directory.is_manifest_damaged():
        yield OutputStatus(path, bytes=size, integrity=f"{MANIFEST} is damaged")


def _get_row(output: OutputStatus) -> tuple[object, ...]:
    return (
        shorten_path(output.path),
        output.task,
        output.built and format_time(datetime.fromisoformat(output.built).timestamp()),
        output.rows,
        None if output.bytes is None else format_size(output.bytes),
        format_size(output.segment_bytes) if output.segment_bytes else None,
        output.integrity + (", reset" if output.reset else ""),
    )
