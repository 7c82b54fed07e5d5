"""Reading file ranges as blocks of whole lines, for every text format.

A block is large enough for Polars to process efficiently, and is limited in both bytes and lines
to bound memory. Small files share a block, so thousands of them cost little more than one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import IO

from tasks.errors import NightmillError
from tasks.filesystems.urls import is_url
from tasks.formats.files import FileRange, open_input

BLOCK_BYTES = 8 << 20
BLOCK_LINES = 1 << 19  # Compared with an estimate.
MAX_LINE_BYTES = 64 << 20
# This many NULs at the start of a line are a hole, as logrotate's copytruncate leaves.
MIN_HOLE = bytes(4096)
_READ_BYTES = 1 << 20
_SAMPLE_STRIDE = 251

# glibc retains freed memory up to twice the largest allocation that has been freed. After this
# one, blocks reuse each other's pages instead of faulting in new ones.
bytes(30 << 20)


@dataclass(frozen=True)
class InputChunk:
    """Whole lines of one range, as stored, except that a hole may be shortened.

    Only a file's last line may lack its line feed.
    """

    range: FileRange
    data: bytes
    offset: int  # Of `data` in the file.

    def get_line_number(self, index: int, encoding: str) -> int:
        """Return the 1-based number in the file of this chunk's line `index`."""
        return count_lines_before(self.range.path, self.offset, encoding) + index + 1


type Block = list[InputChunk]


def group_into_blocks(chunks: Iterable[InputChunk]) -> Iterator[Block]:
    """Group consecutive `chunks` into blocks of one label, schema and log format."""
    for _, group in groupby(chunks, _get_block_key):
        block: Block = []
        size = line_count = 0
        for chunk in group:
            block.append(chunk)
            size += len(chunk.data)
            line_count += _estimate_line_count(chunk.data)
            if size >= BLOCK_BYTES // 2 or line_count >= BLOCK_LINES // 2:
                yield block
                block, size, line_count = [], 0, 0
        if block:
            yield block


def read_chunks(file_range: FileRange, encoding: str = "utf-8") -> Iterator[InputChunk]:
    """Read `file_range`. The line that crosses its end is read whole; the next range skips it."""
    end = file_range.end
    with open_input(file_range.path, encoding) as stream:
        can_look_ahead = stream.seekable() and not is_url(file_range.path)
        offset = _seek_to_first_line(stream, file_range)
        while end is None or offset < end:
            size = BLOCK_BYTES if end is None else min(BLOCK_BYTES, end - offset)
            if can_look_ahead:  # Finding the last line's end first saves copying the block.
                stream.seek(offset + size - 1)
                size += max(0, stream.read(4096).find(b"\n"))
                stream.seek(offset)
            data = stream.read(size)
            if not data:
                if end is None:
                    return
                raise NightmillError(
                    f"{file_range.name} shrank while it was being read. Run again."
                )
            data, skipped_bytes = _complete_last_line(stream, data, file_range.name)
            for lines in _split_by_line_count(data):
                yield InputChunk(file_range, lines, offset)
                offset += len(lines)
            offset += skipped_bytes


def count_lines_before(path: str, offset: int, encoding: str) -> int:
    """Return the number of lines before `offset`. Rereads the file, so use it only for errors."""
    chunks = read_chunks(FileRange(path, offset, end=offset), encoding) if offset else ()
    return sum(chunk.data.count(b"\n") for chunk in chunks)


def _get_block_key(chunk: InputChunk) -> tuple[object, ...]:
    source = chunk.range
    columns = list((source.schema or {}).items())
    return source.label, columns, source.log_format, source.client_field


def _estimate_line_count(data: bytes) -> int:
    return data[_SAMPLE_STRIDE::_SAMPLE_STRIDE].count(b"\n") * _SAMPLE_STRIDE


def _split_by_line_count(data: bytes) -> Iterator[bytes]:
    if _estimate_line_count(data) > BLOCK_LINES:
        middle = data.rfind(b"\n", 0, len(data) // 2) + 1 or data.find(b"\n") + 1
        yield from _split_by_line_count(data[:middle])
        yield from _split_by_line_count(data[middle:])
    else:
        yield data


def _seek_to_first_line(stream: IO[bytes], file_range: FileRange) -> int:
    """Return the offset of the range's first line, or one past its end if it has no line."""
    if not file_range.start:
        return 0
    offset = remaining = file_range.start - 1
    if stream.seekable():
        stream.seek(offset)
    else:
        while remaining and (data := stream.read(min(remaining, BLOCK_BYTES))):
            remaining -= len(data)
    while file_range.end is None or offset < file_range.end:
        data = stream.readline(_READ_BYTES)
        offset += len(data)
        if not data or data.endswith(b"\n"):
            break
    return offset


def _complete_last_line(stream: IO[bytes], data: bytes, name: str) -> tuple[bytes, int]:
    """Return `data` extended to a line end, and the number of a hole's bytes left out of it."""
    if data.endswith(b"\n"):
        return data, 0
    line_start = data.rfind(b"\n") + 1
    line, skipped_bytes = bytearray(data[line_start:]), 0
    while not line.endswith(b"\n") and (more := stream.readline(_READ_BYTES)):
        if len(line) > len(MIN_HOLE) and line == bytes(len(line)):
            skipped_bytes += len(line) - len(MIN_HOLE)
            del line[len(MIN_HOLE) :]
        line += more
        if len(line) - line.endswith(b"\n") > MAX_LINE_BYTES:
            raise NightmillError(
                f"{name} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
                "Check that it is a text file whose lines end in a line feed."
            )
    return b"".join((memoryview(data)[:line_start], line)), skipped_bytes
