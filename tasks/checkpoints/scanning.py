"""One pass over a log file, which computes its fingerprint and the hashes to look up."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from xxhash import xxh3_64_digest, xxh3_128

from tasks.checkpoints.fingerprints import (
    CHECKSUM_BYTES,
    RECORD_HASH_BYTES,
    Fingerprint,
    split_hashes,
)
from tasks.formats.files import open_input

CHUNK_BYTES = 1 << 20
EDGE_BYTES = 64 << 10
PREFIX_LENGTHS = [EDGE_BYTES << exponent for exponent in range(32)]
SORT_PREFIX_BYTES = 1 << 10
HEAD_RECORD_COUNT = 32
MAX_INTERIOR_RECORDS = 64
TAIL_RECORD_COUNT = 128
PROBE_INTERVAL_BYTES = 4 << 10  # Less than TAIL_RECORD_COUNT records, so a probe hits one of them.
TIMESTAMP_PATTERN = re.compile(rb":\d\d:\d\d|\d{10}")
FULL_TIMESTAMP_PATTERN = re.compile(
    rb"(?:(?P<day>\d\d)/(?P<month>\w+)/(?P<year>\d{4}):|\d{4}-\d\d-\d\d[T\s])"
    rb"(?P<clock>\d\d:\d\d:\d\d)|(?<!\d)1\d{9}"
)
MONTH_NAMES = b"Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
MONTHS = {name: number for number, name in enumerate(MONTH_NAMES, 1)}

type OffsetLookup = Callable[[Iterable[bytes | str]], Iterable[int]]


@dataclass(frozen=True, slots=True)
class FileScan:
    """The result of `scan_file`."""

    path: str
    fingerprint: Fingerprint  # Of the whole file.
    terminated_length: int  # The offset after the last line feed.
    ends_in_partial_record: bool
    digests: dict[int, str]  # Prefix length to digest.
    prefix: bytes  # The first SORT_PREFIX_BYTES.
    is_all_nul: bool
    probe_hashes: bytes  # Of sampled lines, to look up among the records of known logs.
    probe_offsets: array[int]  # Where each of those lines begins, in ascending order.

    def get_fingerprint(self, length: int) -> Fingerprint:
        """Return the fingerprint up to `length`: that of the file, or `terminated_length`."""
        whole = self.fingerprint
        if length == whole.length:
            return whole
        tail_size = len(whole.tail_records) - RECORD_HASH_BYTES * self.ends_in_partial_record
        return replace(
            whole,
            length=length,
            digest=self.digests[length],
            line_count=(whole.line_count or 1) - 1,
            tail_records=whole.tail_records[:tail_size],
        )

    def begins_with(self, log: Fingerprint) -> bool:
        """Whether the file begins with all of `log`, whose length must have been requested."""
        return self.digests.get(log.length) == log.digest

    def may_be_prefix_of(self, log: Fingerprint) -> bool:
        """Whether the file agrees with every checksum that it reaches of the longer `log`."""
        own, length = self.fingerprint, self.terminated_length
        if own.first_line_digest != log.first_line_digest:
            return False
        if not 0 < length <= own.length < log.length:
            return False
        if log.line_end_checksums and not EDGE_BYTES < length <= log.tail_offset:
            checksum = bytes.fromhex(self.digests[length])[:CHECKSUM_BYTES]
            return checksum in split_hashes(log.line_end_checksums, CHECKSUM_BYTES)
        return bool(own.prefix_checksums) and log.prefix_checksums.startswith(own.prefix_checksums)

    def list_probes(self, start: int) -> Iterator[tuple[int, bytes]]:
        """Yield the offset and hash of each sampled line that begins at or after `start`."""
        first = bisect_left(self.probe_offsets, start)
        hashes = split_hashes(self.probe_hashes[first * RECORD_HASH_BYTES :])
        return zip(self.probe_offsets[first:], hashes, strict=True)


def is_record(line: bytes) -> bool:
    """Whether `line` can be a log record, which in every format has a timestamp.

    >>> is_record(b"1790928003 a /b"), is_record(b"#Date: 2026-10-02 08:00:00"), is_record(b"x")
    (True, False, False)
    """
    return not line.startswith(b"#") and TIMESTAMP_PATTERN.search(line) is not None


def hash_line(line: bytes) -> bytes:
    """Hash `line` without its terminator, byte order mark and NUL padding."""
    return xxh3_64_digest(line.strip(b"\0\r\n").removeprefix(b"\xef\xbb\xbf"))


def parse_time(line: bytes) -> str:
    """Return the time in `line`, or "", as text that sorts by time within one log format.

    >>> parse_time(b"[02/Oct/2026:10:00:00 +0200]"), parse_time(b"1790928003 a /b")
    ('2026-10-02T10:00:00', '1790928003')
    """
    if not (match := FULL_TIMESTAMP_PATTERN.search(line)):
        return ""
    if not match["month"]:
        return match[0].decode()
    month = MONTHS.get(match["month"], 0)
    return (b"%s-%02d-%sT%s" % (match["year"], month, match["day"], match["clock"])).decode()


def scan_file(
    path: str, encoding: str, limit: int | None, get_offsets: OffsetLookup = lambda keys: ()
) -> FileScan:
    """Read up to `limit` bytes of the decompressed file at `path`.

    Args:
        get_offsets: Given the index keys of the file's first lines, returns the prefix lengths
            whose digests the result must have.
    """
    state = xxh3_128()
    digests = {0: state.hexdigest()}
    recent_chunks: deque[tuple[int, xxh3_128, bytes]] = deque(maxlen=2)
    sampler = _LineSampler()
    head, offsets = b"", []
    length = first_line_end = terminated_length = line_count = 0
    is_all_nul = True
    for chunk in _read_chunks(path, encoding, limit):
        if not length:
            head = chunk[:EDGE_BYTES]
            sampler.add_head(head)
            first_line_digest = xxh3_128(head[: head.find(b"\n") + 1]).hexdigest()
            offsets = sorted(get_offsets([sampler.first_record, first_line_digest, ""]))
        recent_chunks.append((length, state.copy(), chunk))
        is_all_nul = is_all_nul and chunk.count(0) == len(chunk)
        line_count += len(chunk) - len(chunk.replace(b"\n", b""))  # Faster than bytes.count.
        if last_line_end := chunk.rfind(b"\n") + 1:
            first_line_end = first_line_end or length + chunk.find(b"\n") + 1
            terminated_length = length + last_line_end
        end = length + len(chunk)
        requested = offsets[bisect_right(offsets, length) : bisect_right(offsets, end)]
        sampler.add_chunk(chunk, length, requested)
        own_stops = (first_line_end, terminated_length, *PREFIX_LENGTHS)
        position = 0
        for stop in sorted({end, *requested, *(n for n in own_stops if length < n < end)}):
            state.update(memoryview(chunk)[position : stop - length])
            digests[stop], position = state.hexdigest(), stop - length
        length = end

    checksums = list(_compute_line_end_checksums(xxh3_128(), head, 0))
    tail_offset = max(length - EDGE_BYTES, len(head))
    for start, state_before, chunk in recent_chunks:
        checksums += _compute_line_end_checksums(state_before, chunk, max(tail_offset - start, 0))
    tail = b"".join(chunk[-4 * EDGE_BYTES :] for _, _, chunk in recent_chunks)[-4 * EDGE_BYTES :]
    tail_lines = dict(islice(_list_records_backwards(tail, length), TAIL_RECORD_COUNT))
    tail_records = {offset: hash_line(line) for offset, line in tail_lines.items()}
    terminated_lines = (line for offset, line in tail_lines.items() if offset < terminated_length)
    last_offset, first_offset = max(tail_records, default=-1), min(tail_records, default=length)
    fingerprint = Fingerprint(
        length=length,
        digest=digests[length],
        first_line_digest=digests[first_line_end] if first_line_end else "",
        prefix_checksums="".join(
            digests[n][: 2 * CHECKSUM_BYTES] for n in PREFIX_LENGTHS if n <= terminated_length
        ),
        line_end_checksums=b"".join(checksums),
        tail_offset=tail_offset,
        line_count=line_count + (terminated_length < length),
        first_record=sampler.first_record,
        head_records=sampler.join_records_before(first_offset),
        tail_records=b"".join(reversed(tail_records.values())),
        first_time=sampler.first_time,
        last_time=parse_time(next(terminated_lines, b"")),
    )
    return FileScan(
        path,
        fingerprint,
        terminated_length,
        last_offset >= terminated_length,
        digests,
        head[:SORT_PREFIX_BYTES],
        is_all_nul,
        *sampler.merge_probes(tail_records),
    )


def compute_digest(path: str, encoding: str, length: int) -> str:
    """Return the digest of the first `length` bytes of the decompressed file at `path`."""
    state = xxh3_128()
    for chunk in _read_chunks(path, encoding, length):
        state.update(chunk)
    return state.hexdigest()


class _LineSampler:
    """Hashes every line of a file's head, and one line per PROBE_INTERVAL_BYTES after it."""

    def __init__(self) -> None:
        self.first_record, self.first_time = b"", ""
        self._head_records: list[tuple[int, bytes]] = []
        self._interior_records: list[tuple[int, bytes]] = []
        self._interior_interval = PROBE_INTERVAL_BYTES
        self._next_interior_offset = 0
        self._hashes, self._offsets = bytearray(), array("Q")

    def add_head(self, head: bytes) -> None:
        offset = 0
        for line in head.split(b"\n")[:-1]:
            self._add_line(line, offset)
            offset += len(line) + 1

    def add_chunk(self, chunk: bytes, chunk_offset: int, log_ends: Iterable[int]) -> None:
        """Also sample the line after each of `log_ends`, where `cat` puts the next log."""
        positions = [*range(0, len(chunk), PROBE_INTERVAL_BYTES)]
        positions += (offset - chunk_offset - 1 for offset in log_ends)
        end = self._offsets[-1] - chunk_offset if self._offsets else 0
        for position in sorted(positions):
            if position >= end:
                start = chunk.find(b"\n", position) + 1
                if not start or (end := chunk.find(b"\n", start)) < 0:
                    return
                self._add_line(chunk[start:end], chunk_offset + start)

    def join_records_before(self, end: int) -> bytes:
        records = self._head_records + self._interior_records
        return b"".join(line_hash for offset, line_hash in records if offset < end)

    def merge_probes(self, tail_records: dict[int, bytes]) -> tuple[bytes, array[int]]:
        count = bisect_left(self._offsets, min(tail_records, default=1 << 63))
        hashes = self._hashes[: count * RECORD_HASH_BYTES]
        return (
            b"".join([hashes, *reversed(tail_records.values())]),
            self._offsets[:count] + array("Q", reversed(tail_records)),
        )

    def _add_line(self, line: bytes, offset: int) -> None:
        self._hashes += (line_hash := hash_line(line))
        self._offsets.append(offset)
        if offset < self._next_interior_offset or not is_record(line):
            return
        if len(self._head_records) < HEAD_RECORD_COUNT and offset + len(line) < EDGE_BYTES:
            if not self._head_records:
                self.first_record, self.first_time = line_hash, parse_time(line)
            self._head_records.append((offset, line_hash))
            return
        self._interior_records.append((offset, line_hash))
        if len(self._interior_records) > MAX_INTERIOR_RECORDS:
            del self._interior_records[1::2]
            self._interior_interval *= 2
        self._next_interior_offset = offset + self._interior_interval


def _read_chunks(path: str, encoding: str, limit: int | None) -> Iterator[bytes]:
    remaining = limit if limit is not None else 1 << 63
    with open_input(path, encoding) as stream:
        while remaining and (chunk := stream.read(min(remaining, CHUNK_BYTES))):
            remaining -= len(chunk)
            yield chunk


def _list_records_backwards(tail: bytes, file_length: int) -> Iterator[tuple[int, bytes]]:
    """Yield each record and its offset in `tail`, the end of a file, last one first."""
    lines = tail.split(b"\n")[len(tail) < file_length :]  # The first line may be cut.
    offset = file_length + 1
    for line in reversed(lines):
        offset -= len(line) + 1
        if is_record(line):
            yield offset, line


def _compute_line_end_checksums(state: xxh3_128, data: bytes, start: int) -> Iterator[bytes]:
    """Update `state` with `data`, and yield its checksum at each line end after `start`."""
    position = 0
    while end := data.find(b"\n", max(start, position)) + 1:
        state.update(memoryview(data)[position:end])
        position = end
        yield state.digest()[:CHECKSUM_BYTES]
