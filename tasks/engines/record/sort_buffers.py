"""Grouping and sorting encoded records in memory, one bounded buffer at a time.

A key's values are kept as text, in chunks of a few hundred bytes. That takes a fraction of the
memory of a list for each key, and a frequent key is streamed like any other. Sorted chunks are
passed on in blocks, so that built-in functions do most of the work on them.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby, repeat
from operator import add, itemgetter, mul

BUFFER_BYTES = 192 << 20
OBJECT_BYTES = 56  # About what Python adds to the text of a string, or to a tuple.
CHUNK_BYTES = 400
BLOCK_BYTES = 64 << 10

type Record = tuple[str, str]  # An encoded key, and one or more values joined by line feeds.
type ValueChunk = tuple[str, str]  # A key, and some of its values joined by line feeds.
type Block = list[ValueChunk]  # In key order.

get_key, get_text = itemgetter(0), itemgetter(1)


class SortBuffer:
    """Chunks in key order. Iterating over their blocks frees them."""

    def __init__(self, chunks: list[ValueChunk], sort_values: bool) -> None:
        counts = list(map(str.count, map(get_text, chunks), repeat("\n")))
        lengths = list(map(len, map(get_key, chunks)))
        self.record_count = sum(counts) + len(chunks)
        stored_size = sum(lengths) + sum(map(len, map(get_text, chunks)))
        # The size of all records' keys and values.
        self.size = stored_size + sum(map(mul, counts, lengths, strict=True)) - sum(counts)
        chunks.sort(key=get_key)
        # Even a small buffer has enough blocks to be shared between reducers.
        limit = min(BLOCK_BYTES, stored_size // 32 + 1)
        self._blocks = deque(
            split_into_blocks(list(_sort_values(chunks)) if sort_values else chunks, limit)
        )

    def __iter__(self) -> Iterator[Block]:
        while self._blocks:
            yield self._blocks.popleft()


def sort_records(records: Iterable[Record], sort_values: bool) -> Iterator[SortBuffer]:
    """Group `records` into one or more buffers. Values keep their order unless `sort_values`."""
    records = iter(records)
    is_full = True
    while is_full:
        chunks, is_full = _fill_buffer(records, OBJECT_BYTES if sort_values else 1)
        buffer = SortBuffer(chunks, sort_values)
        del chunks
        yield buffer


def split_into_blocks(chunks: list[ValueChunk], limit: int = BLOCK_BYTES) -> Iterator[Block]:
    """Yield `chunks` in blocks of about `limit` bytes.

    >>> list(split_into_blocks([("a", "1"), ("b", "2"), ("c", "3")], 4))
    [[('a', '1'), ('b', '2')], [('c', '3')]]
    """
    sizes = map(add, map(len, map(get_key, chunks)), map(len, map(get_text, chunks)), strict=True)
    offsets = list(accumulate(sizes, initial=0))
    start = 0
    while start < len(chunks):
        end = bisect_left(offsets, offsets[start] + limit, start + 1)
        yield chunks[start:end]
        start = end


def _fill_buffer(records: Iterator[Record], value_bytes: int) -> tuple[list[ValueChunk], bool]:
    """Consume `records` up to `BUFFER_BYTES`, and return whether that limit was reached."""
    chunks: list[ValueChunk] = []
    open_chunks: dict[str, str] = {}
    free_bytes = BUFFER_BYTES
    for key, value in records:
        text = open_chunks.get(key)
        if text is not None and len(text) < CHUNK_BYTES:
            open_chunks[key] = f"{text}\n{value}"
        else:
            if text is not None:
                chunks.append((key, text))
            open_chunks[key] = value
            free_bytes -= len(key) + 5 * OBJECT_BYTES
        free_bytes -= len(value) + value_bytes
        if free_bytes < 0:
            break
    chunks += open_chunks.items()
    return chunks, free_bytes < 0


def _sort_values(chunks: list[ValueChunk]) -> Iterator[ValueChunk]:
    for key, group in groupby(chunks, get_key):
        text = "\n".join(sorted("\n".join(map(get_text, group)).split("\n")))
        start = 0
        while (end := text.find("\n", start + CHUNK_BYTES)) > 0:
            yield key, text[start:end]
            start = end + 1
        yield key, text[start:]
