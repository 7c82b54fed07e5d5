"""Lines that a job's reader rejected: the `--max-rejected` check, and `_rejected.tsv`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from tasks.errors import NightmillError
from tasks.filesystems import open_bytes
from tasks.filesystems.urls import redact_secrets
from tasks.formats.blocks import count_lines_before
from tasks.formats.escapes import escape
from tasks.formats.line_stats import LineStats

REJECTED = "_rejected.tsv"
SAMPLES_PER_FILE = 100
LOG_FORMAT_HINT = (
    "If it is an access log, give --log-format the nginx log_format or Apache LogFormat string "
    "from the server's configuration, such as --log-format "
    "'$remote_addr [$time_local] \"$request\" $status $body_bytes_sent'. "
    "docs/logs.md lists the formats that need no option."
)


class Rejects:
    """The rejected lines in a job's `line_stats`, whose files are in `encoding`."""

    def __init__(self, line_stats: Iterable[LineStats], encoding: str) -> None:
        files: dict[str, list[LineStats]] = defaultdict(list)
        for stats in sorted(line_stats, key=lambda stats: (stats.path, stats.offset)):
            files[stats.path].append(stats)
        self._files = {
            path: chunks for path, chunks in files.items() if any(s.rejected for s in chunks)
        }
        self._encoding = encoding

    def check(self, max_rejected: float) -> None:
        """Raise a `NightmillError` for a file with too many rejected lines.

        That is a file with no record, or with several rejected lines whose fraction of all its
        lines exceeds `max_rejected`.
        """
        for path, line_stats in self._files.items():
            line_count = sum(stats.lines for stats in line_stats)
            rejected_count = sum(stats.rejected for stats in line_stats)
            reason = next(stats.reason for stats in line_stats if stats.rejected)
            if not any(stats.record_count for stats in line_stats):
                problem = "has no readable record" if reason else "is not in a known log format"
                hint = "or exclude it from --source"
            elif rejected_count > 1 and rejected_count / line_count > max_rejected:
                problem = f"has {rejected_count:,} unreadable lines in {line_count:,}"
                hint = f"or raise --max-rejected from {max_rejected:g}"
            else:
                continue
            line_number, text = next(self._iter_samples(line_stats))
            advice = (
                f"{reason}\nCorrect the file or the job's `reads`"
                if reason
                else f"{LOG_FORMAT_HINT}\nCheck its format and --encoding"
            )
            raise NightmillError(
                f"{redact_secrets(path)} {problem}. Line {line_number} is:\n  {text[:300]!r}\n"
                f"{advice}, {hint}."
            )

    def rows(self, per_file: int | None = SAMPLES_PER_FILE) -> Iterator[tuple[str, int, str]]:
        """Yield the path (without URL secrets), line number and text of each sampled line."""
        for path, line_stats in self._files.items():
            for line_number, text in islice(self._iter_samples(line_stats), per_file):
                yield redact_secrets(path), line_number, text

    def write(self, directory: str, per_file: int | None = SAMPLES_PER_FILE) -> None:
        """Write `rows(per_file)` to `_rejected.tsv` in `directory`, if any line was rejected."""
        if self._files:
            with open_bytes(f"{directory}/{REJECTED}", "wb") as file:
                for path, line_number, text in self.rows(per_file):
                    row = f"{escape(path)}\t{line_number}\t{escape(text)}\n"
                    file.write(row.encode(errors="backslashreplace"))

    def _iter_samples(self, line_stats: list[LineStats]) -> Iterator[tuple[int, str]]:
        offset = lines_before = 0
        for stats in line_stats:
            if stats.lines_before is not None:
                lines_before = stats.lines_before
            elif stats.offset != offset:  # The job did not read the bytes in between.
                lines_before = count_lines_before(stats.path, stats.offset, self._encoding)
            for index, text in stats.samples:
                yield lines_before + index + 1, text
            offset, lines_before = stats.offset + stats.size, lines_before + stats.lines
