"""Map output that an engine hands back, so that a later run can reuse it as a segment.

An input range with a `segment` name asks the engine to keep its map output. The engine returns
that as files, each with metadata. A later run passes each file back as a range with
`is_map_output` set, and the metadata as its `label`.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field

from tasks.filesystems import open_bytes
from tasks.filesystems.urls import is_url
from tasks.formats.line_stats import LineStats

MAX_SIZE_FRACTION = 0.5  # Larger map output, relative to its input, is not worth keeping.


@dataclass
class MapOutput:
    """What one map task made of its ranges of the segment `segment`."""

    segment: str
    files: dict[str, str] | None  # Each path and its metadata. None if they were not kept.
    counters: dict[str, int] = field(default_factory=dict)
    line_stats: list[LineStats] = field(default_factory=list)


def link_or_copy(source: str, destination: str) -> None:
    """Make `destination` a hard link to `source`, or a copy if they are on two file systems."""
    if not (is_url(source) or is_url(destination)):
        with suppress(OSError):
            os.link(source, destination)
            return
    with open_bytes(source) as source_file, open_bytes(destination, "wb") as destination_file:
        shutil.copyfileobj(source_file, destination_file)
