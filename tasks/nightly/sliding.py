"""Computes a window's aggregate incrementally, from that of an overlapping window.

Sums are invertible, so last night's window needs one day added and one subtracted, where a full
merge reads thirty. The rows are the same. A full merge is used if a day to subtract has been
aggregated again since, or if many days differ.
"""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tasks.formats.files import FileRange
from tasks.nightly.layout import AGGREGATE
from tasks.targets.directory import OutputDirectory
from tasks.targets.manifest import BuildSpec
from tasks.targets.sources import SourceFile


@dataclass(frozen=True)
class SignedPart(SourceFile):
    """A part file of an aggregate, which the merge job adds or subtracts according to `sign`."""

    sign: str = "+"

    def to_range(self, encoding: str) -> FileRange:
        return replace(super().to_range(encoding), label=self.sign)


class _Operand(NamedTuple):
    sign: str
    directory: str
    build_id: str


def plan_incremental_merge(window: OutputDirectory, build_spec: BuildSpec) -> list[SourceFile]:
    """Return parts whose signed sum is what `build_spec` describes, or [] for a full merge.

    The caller must hold the lock of `window`.
    """
    if (manifest := window.read_manifest()) and manifest.reset:
        return []
    for index, operands in enumerate(sorted(_list_plans(window, build_spec), key=len)):
        with suppress(OSError):
            return _hard_link_parts(operands, Path(window.workspace, f"operands-{index}"))
    return []


def _list_plans(window: OutputDirectory, build_spec: BuildSpec) -> Iterator[list[_Operand]]:
    """Yield a plan for each window that shares most of its days with `build_spec`."""
    required = build_spec.upstream.items()
    for path in Path(window.path).parent.parent.glob(f"*/{AGGREGATE}"):
        base = OutputDirectory(str(path)).read_manifest()
        if base and not base.reset and base.build_spec.code == build_spec.code:
            included = base.build_spec.upstream.items()
            changes = [
                _Operand(sign, posixpath.normpath(f"{window.path}/{relative_path}"), build_id)
                for sign, days in (("+", required - included), ("-", included - required))
                for relative_path, build_id in days
            ]
            if 2 * len(changes) < len(required):
                yield sorted([_Operand("+", str(path), base.build_id), *changes])


def _hard_link_parts(operands: list[_Operand], link_directory: Path) -> list[SourceFile]:
    """Link the operands' parts into `link_directory`, where no other task can replace them."""
    link_directory.mkdir()
    parts: list[SourceFile] = []
    for sign, directory, build_id in operands:
        output = OutputDirectory(directory)
        manifest = output.read_manifest()
        if not manifest or manifest.build_id != build_id or output.find_integrity_error(manifest):
            raise FileNotFoundError(directory)
        for part in output.list_parts():
            os.link(part.path, link := link_directory / str(len(parts)))
            parts.append(SignedPart(str(link), part.size, build_id, sign=sign))
        if output.read_manifest() != manifest:
            raise FileNotFoundError(directory)
    return parts
