"""Finding the records of known logs in a file that was concatenated or edited.

A whole log is found by its digest, at any offset. An edited log is found by the hashes of its
sampled records, and ends where its last record is. One equal line proves nothing, since two
requests can give identical lines: `_is_overlap` says what does.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from xxhash import xxh3_128, xxh3_128_hexdigest

from tasks.checkpoints.fingerprints import RECORD_HASH_BYTES, Fingerprint, split_hashes
from tasks.checkpoints.known_logs import KnownLogs
from tasks.checkpoints.scanning import HEAD_RECORD_COUNT, TAIL_RECORD_COUNT, hash_line, is_record
from tasks.formats.blocks import MAX_LINE_BYTES
from tasks.formats.files import open_input

MIN_RUN_LENGTH = 8
MIN_SHARED_RECORDS = 3
MAX_OPEN_MATCHES = 4


class LinePosition(NamedTuple):
    """The start of a line: its offset, and the number of lines and of records before it."""

    offset: int
    line_index: int
    record_index: int


class MatchedLine(NamedTuple):
    """A record of the file whose hash is that of a known record."""

    start: LinePosition
    end: LinePosition
    hash: bytes


class KnownSpan(NamedTuple):
    """Lines of the file that were read as part of `log`."""

    start: LinePosition
    end: LinePosition
    log: Fingerprint


@dataclass(frozen=True)
class UnresolvedOverlap:
    """The file repeats records of `log`, but their extent cannot be determined."""

    log: Fingerprint
    cause: str
    lines: list[MatchedLine]


FILE_START = LinePosition(0, 0, 0)


def read_lines(path: str, encoding: str, end: int) -> Iterator[bytes]:
    """Yield the lines in the first `end` bytes of the decompressed file at `path`."""
    with open_input(path, encoding) as stream:
        for line in iter(partial(stream.readline, MAX_LINE_BYTES), b""):
            if end <= 0:
                return
            yield line[:end]
            end -= len(line)


class OverlapSearch:
    """Reads the first `end` bytes of the file at `path`, and compares them with `logs`.

    Args:
        continued: The log that the file begins with. Lines appended to it are new even if they
            repeat it.
        suspects: Logs that the file is known to overlap, whatever their record hashes show.

    Attributes:
        spans: The parts of the file that have been read before.
        unresolved: The overlaps that `spans` do not account for.
    """

    def __init__(
        self,
        path: str,
        end: int,
        logs: KnownLogs,
        continued: Fingerprint | None,
        suspects: Iterable[Fingerprint],
    ) -> None:
        self.spans: list[KnownSpan] = []
        self._logs, self._continued = logs, continued
        self._matches: dict[bytes, list[MatchedLine]] = defaultdict(list)
        self._end = self._search_lines(read_lines(path, logs.encoding, end))
        self._by_index = {
            line.start.record_index: line for lines in self._matches.values() for line in lines
        }
        self.unresolved = self._resolve_edits(set(suspects))

    def _search_lines(self, lines: Iterable[bytes]) -> LinePosition:
        """Record the whole logs and known records in `lines`, and return their end."""
        open_matches: deque[tuple[LinePosition, set[int], xxh3_128]] = deque(
            maxlen=MAX_OPEN_MATCHES
        )
        start, previous_line = FILE_START, b""
        for line in lines:
            has_timestamp = is_record(line)
            end = LinePosition(
                start.offset + len(line), start.line_index + 1, start.record_index + has_timestamp
            )
            if has_timestamp and self._logs.find_by_record(line_hash := hash_line(line)):
                matches = self._matches[line_hash]
                if len(matches) <= TAIL_RECORD_COUNT:
                    matches.append(MatchedLine(start, end, line_hash))
            lengths = self._logs.get_lengths_by_first_line(xxh3_128_hexdigest(line))
            if lengths and line != previous_line:
                open_matches.append((start, lengths, xxh3_128()))
            for match_start, log_lengths, state in open_matches:
                state.update(line)
                if end.offset - match_start.offset in log_lengths:
                    for log in self._logs.get_logs([state.hexdigest()]):
                        self._add_whole_log(KnownSpan(match_start, end, log))
            start, previous_line = end, line

        for match_start, _, state in open_matches:  # The file may end in a copy of a live log.
            length = start.offset - match_start.offset
            first_record = self._find_first_match(match_start)
            for log in self._logs.find_longer([first_record] if first_record else [], length):
                if self._logs.has_prefix(log, length, state.hexdigest()):
                    self._add_whole_log(KnownSpan(match_start, start, log))
        return start

    def _find_first_match(self, position: LinePosition) -> bytes | None:
        """Return the hash of the first record after `position`, if it is a known record."""
        for line_hash, lines in self._matches.items():
            if any(line.start.record_index == position.record_index for line in lines):
                return line_hash
        return None

    def _add_whole_log(self, span: KnownSpan) -> None:
        is_repetition = span.log is self._continued and span.start.offset > 0
        is_one_line = span.end.line_index - span.start.line_index == 1
        if not is_repetition and not (is_one_line and self._logs.has_file(span.log)):
            self.spans.append(span)

    def _resolve_edits(self, suspects: set[Fingerprint]) -> list[UnresolvedOverlap]:
        candidates = {log for key in self._matches for log in self._logs.find_by_record(key)}
        whole_logs = {span.log for span in self.spans} | {self._continued}
        shared = {log: self._list_shared(log) for log in (candidates | suspects) - whole_logs}
        unresolved = []
        for log, lines in sorted(shared.items(), key=lambda item: (item[1][:1], item[0].digest)):
            if log in suspects or self._is_overlap(log, lines):
                result = self._align(log, lines)
                if isinstance(result, KnownSpan):
                    self.spans.append(result)
                else:
                    unresolved.append(UnresolvedOverlap(log, result, lines))
        return [overlap for overlap in unresolved if not self._is_superseded(overlap)]

    def _list_shared(self, log: Fingerprint) -> list[MatchedLine]:
        """Return the first match of each record that occurs once in the sample of `log`."""
        counts = Counter(log.list_record_hashes())
        unique = (key for key, count in counts.items() if count == 1)
        return sorted(self._matches[key][0] for key in unique if key in self._matches)

    def _is_overlap(self, log: Fingerprint, shared: list[MatchedLine]) -> bool:
        """Whether `shared` is more than identical requests in two different logs can explain."""
        indexes = {key: index for index, key in enumerate(log.list_record_hashes())}
        is_gone = not self._logs.has_file(log)
        if not shared:
            return False
        if is_gone and shared[0].hash == log.first_record and not shared[0].start.record_index:
            return True
        if 2 * len(shared) >= len(indexes) and (is_gone or len(shared) >= MIN_SHARED_RECORDS):
            return True
        interior = range(HEAD_RECORD_COUNT, len(log.head_records) // RECORD_HASH_BYTES)
        if sum(indexes[line.hash] in interior for line in shared) >= MIN_SHARED_RECORDS:
            return True
        run_length = 1
        for first, second in pairwise(shared):
            is_adjacent = first.end.record_index == second.start.record_index
            is_ordered = indexes[first.hash] < indexes[second.hash]
            run_length = run_length + 1 if is_adjacent and is_ordered else 1
            if run_length == MIN_RUN_LENGTH:
                return True
        return False

    def _align(self, log: Fingerprint, shared: list[MatchedLine]) -> KnownSpan | str:
        """Return the span of the edited `log` in the file, or the reason that there is none."""
        if log.line_count is None:
            return "the checkpoint of that log is from Nightmill 0.1.0 and has no line hashes"
        anchors = [line for line in shared if len(self._matches[line.hash]) == 1]
        end = self._find_end(log, anchors)
        if end is None:
            return "the last stored record was changed or deleted, or is not unique"
        if anchors[-1].end > end:
            return "its lines were reordered"
        first = shared[0]
        if first.hash == log.first_record and first.start.record_index:
            start = first.start
        else:
            ends = (span.end for span in self.spans if span.end <= first.start)
            start = max(ends, default=FILE_START)
        if end.line_index - start.line_index > log.line_count:
            return "lines were inserted among the stored ones"
        return KnownSpan(start, end, log)

    def _find_end(self, log: Fingerprint, anchors: list[MatchedLine]) -> LinePosition | None:
        """Return the end of the last record of `log`, or of the file if no record follows."""
        by_hash = {line.hash: line for line in anchors}
        tail = split_hashes(log.tail_records)
        indexes = [index for index, key in enumerate(tail) if key in by_hash]
        if indexes:
            line, is_last = by_hash[tail[indexes[-1]]], True
            for key in tail[indexes[-1] + 1 :]:  # Repeated records, and deleted ones.
                following = self._by_index.get(line.end.record_index)
                is_last = following is not None and following.hash == key
                line = following if following and is_last else line
        elif anchors:
            line, is_last = anchors[-1], False
        else:
            return None
        return line.end if is_last or line.end.record_index == self._end.record_index else None

    def _is_superseded(self, overlap: UnresolvedOverlap) -> bool:
        """Whether a later version of the overlapped log accounts for all of the shared lines."""
        digests = list(self._logs.by_digest)
        newer = set(digests[digests.index(overlap.log.digest) :])
        covered = [(s.start.offset, s.end.offset) for s in self.spans if s.log.digest in newer]
        if self._continued:
            covered.append((0, self._continued.length))
        return bool(covered) and all(
            any(start <= line.start.offset < end for start, end in covered)
            for line in overlap.lines
        )
