"""Dividing a frame job's input among its mappers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tasks.formats.files import FileRange, StoredSchema, is_seekable
from tasks.formats.interface import Reader
from tasks.formats.parquet import is_parquet


def split_input(
    ranges: Sequence[FileRange], count: int, reader: Reader, encoding: str
) -> list[list[FileRange]]:
    """Divide `ranges` into at most `count` splits of about equal size, in input order.

    >>> from tasks.formats.text import Text
    >>> ranges = [FileRange("a", 10, end=10), FileRange("b.gz", 2)]
    >>> splits = split_input(ranges, 2, Text(), "utf-8")
    >>> [[(file.path, file.start, file.end) for file in split] for split in splits]
    [[('a', 0, 6)], [('a', 6, 10), ('b.gz', 0, None)]]
    """
    split_size = max(1, -(-sum(file_range.size for file_range in ranges) // count))
    splits: list[list[FileRange]] = [[] for _ in range(count)]
    position = 0
    for file in ranges:
        can_cut = (
            reader.splittable and is_seekable(file.path, encoding) and not is_parquet(file.name)
        )
        first_size = split_size - position % split_size
        for file_range in _cut_range(file, first_size, split_size) if can_cut else [file]:
            index = min((position + file_range.size // 2) // split_size, count - 1)
            splits[index].append(file_range)
            position += file_range.size
    return [split for split in splits if split] or [[]]


def list_input_schemas(ranges: Sequence[FileRange]) -> list[StoredSchema | None]:
    """Return the distinct schemas of `ranges`, in input order."""
    return list({repr(file_range.schema): file_range.schema for file_range in ranges}.values())


def _cut_range(file_range: FileRange, first_size: int, later_size: int) -> Iterator[FileRange]:
    if file_range.end is None:
        yield file_range
        return
    start, size = file_range.start, first_size
    while start < file_range.end:
        end = min(start + size, file_range.end)
        yield replace(file_range, start=start, end=end, size=end - start)
        start, size = end, later_size
