"""Matching a changed file with the known logs. The rules are in `checkpoint`."""

from collections.abc import Collection, Iterator, Mapping
from heapq import nlargest
from itertools import islice

from xxhash import xxh3_64_hexdigest

from tasks.checkpoints.derived_files import DerivedFileDetector, LogFile
from tasks.checkpoints.fingerprints import CHECKSUM_BYTES, Fingerprint
from tasks.checkpoints.known_logs import RECENT_LOG_COUNT, KnownLogs
from tasks.checkpoints.overlaps import OverlapSearch, read_lines
from tasks.checkpoints.scanning import EDGE_BYTES, FileScan, is_record, parse_time, scan_file
from tasks.errors import NightmillError
from tasks.filesystems.urls import redact_secrets

MIN_LEADING_LINES = 12
MAX_SHORT_FILE_LINES = 1000  # The probes of a file can miss a known log that is this short.

type Interval = tuple[int, int]


class RotationMatcher:
    """Finds the unread bytes of changed files, shortest first, and adds each file to `logs`.

    Args:
        scans: The changed files.
        previous_digests: The digest that each path had when it was last read to its end.
        resume_after: For the id of a refused file, the number of lines to skip.
    """

    def __init__(
        self,
        logs: KnownLogs,
        scans: Collection[FileScan],
        previous_digests: Mapping[str, str],
        resume_after: Mapping[str, int],
    ) -> None:
        self._logs = logs
        files = [LogFile(scan.path, scan.fingerprint) for scan in scans]
        self._longest_files = nlargest(RECENT_LOG_COUNT, files, key=lambda file: file.log.length)
        self._detector = DerivedFileDetector([file.log for file in files], logs.encoding)
        self._previous_digests, self._resume_after = previous_digests, resume_after
        self._format_1_logs = [log for log in logs.list_recent() if not log.has_record_hashes]

    def is_copy(self, scan: FileScan) -> bool:
        """Whether the scanned file is empty, a known log, or a prefix of one."""
        own = scan.fingerprint
        if not own.length or own.digest in self._logs.by_digest:
            return True
        longer = list(self._logs.find_longer({own.index_key, own.first_line_digest}, own.length))
        if not own.first_record:
            longer += (log for log in self._logs.list_recent() if log.length > own.length)
        return any(self._is_prefix(scan, log) for log in longer)

    def is_short_excerpt(self, scan: FileScan) -> bool:
        """Whether the file is a short excerpt of changed files, which must be matched first."""
        file = LogFile(scan.path, scan.fingerprint)
        if (file.log.line_count or 0) > MAX_SHORT_FILE_LINES:
            return False
        if self._logs.get_logs(scan.digests.values()):
            return False
        return self._detector.is_excerpt(file, self._longest_files)

    def match_file(self, scan: FileScan, end: int, is_live: bool) -> list[Interval]:
        """Return the unread intervals before `end` of a file that is not a copy.

        Raises:
            NightmillError: The file repeats stored records whose extent cannot be determined.
        """
        own = scan.fingerprint
        lengths = self._logs.get_lengths([own.index_key, own.first_line_digest, ""])
        if any(length < own.length and length not in scan.digests for length in lengths):
            scan = scan_file(scan.path, self._logs.encoding, own.length, lambda keys: lengths)
        prefixes = self._logs.get_logs(scan.digests.values())
        continued = max(prefixes, key=lambda log: log.length, default=None)
        start = continued.length if continued else 0
        if start >= end:
            return []
        if not continued and self._is_excerpt(scan):
            known = [(0, end)]
        else:
            known = self._find_known_intervals(scan, continued, end, is_live)
        unread = list(_subtract_intervals((start, end), known))
        # A log that another log directly follows was concatenated, and may still grow elsewhere.
        if continued and unread and unread[0][0] == start:
            self._logs.remove(continued)
        self._logs.add(log := scan.get_fingerprint(end))
        self._logs.paths[log.digest] = scan.path
        return unread

    def _is_excerpt(self, scan: FileScan) -> bool:
        file, paths = LogFile(scan.path, scan.fingerprint), self._logs.paths
        logs = filter(self._logs.has_file, self._logs.list_recent())
        return self._detector.is_excerpt(file, (LogFile(paths[log.digest], log) for log in logs))

    def _is_prefix(self, scan: FileScan, log: Fingerprint) -> bool:
        if not self._logs.has_file(log):
            return scan.may_be_prefix_of(log)
        # Where the fingerprint has the checksums, they avoid reading the log's file.
        if scan.terminated_length and log.line_end_checksums and not scan.may_be_prefix_of(log):
            return False
        return self._logs.has_prefix(log, scan.fingerprint.length, scan.fingerprint.digest)

    def _find_known_intervals(
        self, scan: FileScan, continued: Fingerprint | None, end: int, is_live: bool
    ) -> list[Interval]:
        def search(limit: int) -> OverlapSearch:
            return OverlapSearch(scan.path, limit, self._logs, continued, suspects)

        start = continued.length if continued else 0
        suspects = [] if continued else list(self._find_suspects(scan))
        hit_offsets = [
            offset
            for offset, line_hash in scan.list_probes(start)
            if any(log is not continued for log in self._logs.find_by_record(line_hash))
        ]
        # Probes cannot find a log of format 1, so only a growing live log is spared the search.
        if not suspects and not (self._format_1_logs and not (continued and is_live)):
            if not hit_offsets:
                return []
            # On a busy server, a log often begins with lines identical to the previous log's last.
            if (limit := hit_offsets[-1] + 4 * EDGE_BYTES) < end:
                partial = search(limit)
                if not partial.unresolved and all(s.end.offset <= start for s in partial.spans):
                    return []
        result = search(end)
        if result.unresolved:
            return [(0, self._get_resume_offset(scan, result, end))]
        return [(span.start.offset, span.end.offset) for span in result.spans]

    def _find_suspects(self, scan: FileScan) -> Iterator[Fingerprint]:
        """Yield the logs of which the file is an edited version, by other signs than records."""
        own = scan.fingerprint
        for log in self._logs.find_by_record(own.first_record):
            if _has_same_start(own, log):
                yield log
        for log in self._logs.list_recent() if own.first_time else ():
            if log.first_time == own.first_time and self._is_rewritten_as(log, scan):
                yield log
        previous_digest = self._previous_digests.get(redact_secrets(scan.path))
        for log in self._format_1_logs:
            if log.digest not in self._logs.by_digest:
                continue
            has_same_first_record = log.first_line_digest == own.first_line_digest and is_record(
                scan.prefix.partition(b"\n")[0]
            )
            if has_same_first_record or log.digest == previous_digest or _has_same_start(own, log):
                yield log

    def _is_rewritten_as(self, log: Fingerprint, scan: FileScan) -> bool:
        """Whether the file has the times and URLs of `log` or, if that is gone, its last time."""
        if log.last_time in ("", log.first_time):
            return False
        if path := self._logs.paths.get(log.digest):
            file = LogFile(scan.path, scan.fingerprint)
            return self._detector.is_rewritten_copy(file, LogFile(path, log))
        lines = read_lines(scan.path, self._logs.encoding, scan.fingerprint.length)
        return log.last_time in map(parse_time, lines)

    def _get_resume_offset(self, scan: FileScan, search: OverlapSearch, end: int) -> int:
        """Return the offset that `resume_after` gives for the file, or else refuse the file."""
        # Once the file is read it is a known log too, so a later refusal has another id.
        digests = sorted(match.log.digest for match in search.unresolved)
        digests += sorted(span.log.digest for span in search.spans)
        identity = "".join([*digests, scan.fingerprint.first_line_digest])
        file_id = xxh3_64_hexdigest(identity.encode())[:8]
        if file_id in self._resume_after:
            lines = read_lines(scan.path, self._logs.encoding, end)
            return sum(map(len, islice(lines, self._resume_after[file_id])))
        overlap = max(search.unresolved, key=lambda overlap: overlap.lines[-1:])
        if overlap.lines:
            detail = f"Line {overlap.lines[-1].end.line_index} is the last that is recognised."
        elif overlap.log.has_record_hashes:
            detail = f"The stored version had {overlap.log.line_count} lines."
        else:
            detail = f"The stored version had {overlap.log.length:,} bytes."
        raise NightmillError(
            f"{redact_secrets(scan.path)} appears to be an edited version of a log that is already "
            f"stored, and its new records cannot be told from the stored ones: {overlap.cause}. "
            f"{detail} Undo the edit, remove the file, or run once with --resume-after "
            f"{file_id}:LINE to read only the lines after line LINE (0 reads them all)."
        )


def _has_same_start(first: Fingerprint, second: Fingerprint) -> bool:
    """Whether two logs have the same first MIN_LEADING_LINES lines, or first 64 KiB."""
    size = MIN_LEADING_LINES * CHECKSUM_BYTES
    if len(leading := first.line_end_checksums[:size]) == size and second.line_end_checksums:
        return second.line_end_checksums.startswith(leading)
    checksum = first.prefix_checksums[: 2 * CHECKSUM_BYTES]
    return bool(checksum) and second.prefix_checksums.startswith(checksum)


def _subtract_intervals(whole: Interval, removed: list[Interval]) -> Iterator[Interval]:
    """
    >>> list(_subtract_intervals((2, 9), [(5, 7), (0, 3), (6, 7)]))
    [(3, 5), (7, 9)]
    """
    position, end = whole
    for start, stop in [*sorted(removed), (end, end)]:
        if position < start:
            yield position, start
        position = max(position, stop)
