"""Recognising an excerpt or a rewritten copy by reading its original, which must be listed.

A fingerprint samples too few records to recognise either. Health checks put equal lines into
different logs, so a match counts only if it has MIN_DISTINCT_URLS different URLs.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from tasks.checkpoints.fingerprints import Fingerprint
from tasks.checkpoints.overlaps import MIN_RUN_LENGTH, read_lines
from tasks.checkpoints.scanning import hash_line, is_record, parse_time

MIN_DISTINCT_URLS = 3
TIME_CHECK_INTERVAL_LINES = 256
COARSE = slice(-4)  # Rounds a time down to ten minutes, or a Unix time to 10,000 seconds.
URL_PATH_PATTERN = re.compile(rb'[\s"](/[^\s"?]*)')


class LogFile(NamedTuple):
    """The file at `path`, which begins with `log`."""

    path: str
    log: Fingerprint


class DerivedFileDetector:
    """Compares the files whose fingerprints are `candidates` with possible originals."""

    def __init__(self, candidates: Collection[Fingerprint], encoding: str) -> None:
        self._encoding = encoding
        self._first_times = {log.first_record: log.first_time for log in candidates}
        self._find_first_records = cache(self._search_first_records)

    def is_rewritten_copy(self, file: LogFile, original: LogFile) -> bool:
        """Whether both have the same sequence of times and URLs, until either ends."""
        urls: set[bytes] = set()
        record_count = 0
        for pair in zip(self._read_records(file), self._read_records(original), strict=False):
            own, other = ((parse_time(line), _find_url(line)) for line in pair)
            if own != other:
                return False
            record_count += 1
            if len(urls) < MIN_DISTINCT_URLS:
                urls.add(own[1])
        return record_count >= MIN_RUN_LENGTH and len(urls) == MIN_DISTINCT_URLS

    def is_excerpt(self, file: LogFile, originals: Iterable[LogFile]) -> bool:
        """Whether each record of `file` is in one of `originals`, as after `grep` on them."""
        unused = [original for original in originals if original.path != file.path]
        if not any(self._has_first_record(original, file.log) for original in unused):
            return False
        lines: Iterator[bytes] = iter(())
        urls: set[bytes] = set()
        for record in self._read_records(file):
            time, record_hash = parse_time(record), hash_line(record)
            while record_hash not in map(hash_line, _take_until(lines, time)):
                original = next((o for o in unused if _spans(o.log, time)), None)
                if original is None:
                    return False
                unused.remove(original)
                lines = self._read_lines(original)
            if len(urls) < MIN_DISTINCT_URLS:
                urls.add(_find_url(record))
        return len(urls) == MIN_DISTINCT_URLS

    def _has_first_record(self, original: LogFile, log: Fingerprint) -> bool:
        # The last second of `original` can have lines equal to the first of the next log.
        return (
            log.length < original.log.length
            and "" < original.log.first_time <= log.first_time < original.log.last_time
            and log.first_record in self._find_first_records(original)
        )

    def _search_first_records(self, original: LogFile) -> set[bytes]:
        """Return the candidates' first records that `original` has. One pass serves them all."""
        times = (time for time in self._first_times.values() if time < original.log.last_time)
        lines = _take_until(self._read_lines(original), max(times))
        return self._first_times.keys() & map(hash_line, lines)

    def _read_lines(self, file: LogFile) -> Iterator[bytes]:
        return read_lines(file.path, self._encoding, file.log.length)

    def _read_records(self, file: LogFile) -> Iterator[bytes]:
        return filter(is_record, self._read_lines(file))


def _spans(log: Fingerprint, time: str) -> bool:
    return log.first_time <= time <= log.last_time


def _take_until(lines: Iterator[bytes], time: str) -> Iterator[bytes]:
    """Yield `lines` until they are well past `time`, since a log is only roughly in order."""
    for index, line in enumerate(lines, 1):
        yield line
        if index % TIME_CHECK_INTERVAL_LINES == 0 and parse_time(line)[COARSE] > time[COARSE]:
            return


def _find_url(line: bytes) -> bytes:
    match = URL_PATH_PATTERN.search(line)
    return match[1] if match else b""
