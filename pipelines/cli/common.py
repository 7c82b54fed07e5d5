"""What several subcommands share."""

import textwrap
from collections.abc import Sequence

from tasks.errors import NightmillError
from tasks.filesystems.urls import normalize_path
from tasks.nightly import layout
from tasks.runtime.terminal import format_table
from tasks.targets.directory import OutputDirectory
from tasks.targets.manifest import Manifest


def list_output_paths(dest: str) -> list[str]:
    """Return the outputs that `dest` stands for: itself, or Nightly's steps and reports."""
    path = normalize_path(dest)
    return layout.list_outputs(path) or [path]


def open_output(path: str) -> tuple[OutputDirectory, Manifest]:
    """Return the output at `path` and its manifest, or raise NightmillError."""
    directory = OutputDirectory(path)
    if not (manifest := directory.read_manifest()):
        raise NightmillError(f"{path} is not a Nightmill output. Name a task's --dest directory.")
    return directory, manifest


def print_section(title: str, rows: Sequence[Sequence[object]]) -> None:
    """Print `rows` as an indented table under `title`, unless there are none."""
    if rows:
        print(f"\n{title}", textwrap.indent(format_table(rows), "  "), sep="\n")
