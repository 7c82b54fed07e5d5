"""`nightmill show`: an output's origin, schema, counters and first rows."""

import posixpath
from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pipelines.cli.common import list_output_paths, open_output, print_section
from tasks.filesystems import open_bytes
from tasks.runtime.messages import sanitize_message
from tasks.runtime.terminal import escape_unprintable, shorten_path
from tasks.targets.directory import OutputDirectory
from tasks.targets.manifest import BuildSpec
from tasks.targets.rejects import REJECTED

MAX_SOURCES = 10
MAX_CHARACTERS = 300


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "show", help="print an output's origin, schema, counters and first rows"
    )
    parser.add_argument("dest", help="a task's --dest")
    parser.add_argument("--rows", type=int, default=10, help="how many rows (default: 10)")


def run(options: Namespace) -> int:
    directory, manifest = open_output(list_output_paths(options.dest)[-1])
    build_spec, row_count = manifest.build_spec, max(options.rows, 0)
    print(sanitize_message(f"{shorten_path(directory.path)}: the output of {build_spec.task}"))
    print(f"Built {manifest.timings['started']} in {manifest.timings['seconds']:.2f} s.")
    integrity_error = directory.find_integrity_error(manifest)
    if stale_reason := "it was reset" if manifest.reset else integrity_error:
        print(sanitize_message(f"Stale: {stale_reason}."))
    print_section("Options", list((build_spec.parameters | manifest.settings).items()))
    print_section("Built from", _list_origins(directory, build_spec))
    print_section("Schema", list((manifest.schema or {}).items()))
    print_section("Counters", list(manifest.counters.items()))
    if REJECTED in manifest.files:
        _print_lines("Rejected lines", [f"{directory.path}/{REJECTED}"], row_count)
    paths = [part.path for part in directory.list_parts()]
    if not any(path.endswith(".parquet") for path in paths):
        _print_lines("First rows", paths, row_count)
    elif not integrity_error:
        rows = directory.scan().head(row_count).collect()
        print_section("First rows", [rows.columns, *map(_format_row, rows.iter_rows())])
    return 0


def _list_origins(directory: OutputDirectory, build_spec: BuildSpec) -> list[tuple[str, str]]:
    origins = [
        (shorten_path(path), f"{size:,} bytes") for path, (size, *_) in build_spec.sources.items()
    ]
    for path in build_spec.upstream:
        origins.append((shorten_path(posixpath.normpath(f"{directory.path}/{path}")), "an output"))
    if len(origins) > MAX_SOURCES:
        origins[MAX_SOURCES:] = [(f"and {len(origins) - MAX_SOURCES:,} more", "")]
    return origins


def _format_row(row: Iterable[object]) -> list[str]:
    """Return the values as text, which a table neither rounds nor groups by thousands."""
    return ["null" if value is None else str(value)[:MAX_CHARACTERS] for value in row]


def _print_lines(title: str, paths: Iterable[str], line_count: int) -> None:
    if lines := list(islice(_read_lines(paths), line_count)):
        print(f"\n{title}", *(f"  {escape_unprintable(line)}" for line in lines), sep="\n")


def _read_lines(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        with open_bytes(path) as file:
            for line in file:
                yield line.rstrip(b"\n").decode(errors="backslashreplace")[:MAX_CHARACTERS]
