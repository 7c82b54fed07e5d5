"""Per-chunk statistics of the lines that a reader parsed, skipped and rejected."""

from collections.abc import Sequence
from dataclasses import dataclass, field

MAX_SAMPLES = 20  # Of each chunk's rejected lines.
MAX_SAMPLE_LENGTH = 500


@dataclass
class LineStats:
    """The line counts of one chunk. A CSV record counts once, however many lines it spans."""

    path: str
    offset: int  # Of the chunk in the file.
    size: int
    lines: int
    skipped: int = 0
    rejected: int = 0
    samples: list[tuple[int, str]] = field(default_factory=list)  # Line index in the chunk, text.
    reason: str = ""  # Why the first sample was rejected. Empty for a log.
    lines_before: int | None = None  # In the file, where it is not the sum of earlier `lines`.

    @property
    def record_count(self) -> int:
        return self.lines - self.skipped - self.rejected


def get_line_counters(line_stats: Sequence[LineStats]) -> dict[str, int]:
    """Return the manifest's counters of the lines in `line_stats`."""
    return {
        "read_records": sum(stats.lines for stats in line_stats),
        "skipped_records": sum(stats.skipped for stats in line_stats),
        "rejected_records": sum(stats.rejected for stats in line_stats),
    }
