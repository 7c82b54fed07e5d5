"""The topics file: a URL and a topic on each line, separated by a tab, comma or semicolon."""

import csv
import io
import os
import re
from functools import lru_cache

import polars as pl

from tasks.errors import NightmillError
from tasks.formats.csv_header import (
    SEPARATORS,
    find_header,
    find_separator,
    normalize_name,
    read_separator_line,
)
from tasks.formats.decoding import read_utf8
from tasks.formats.files import FileRange

MAX_TOPICS_BYTES = 64 << 20
COLUMNS = ("url", "topic")
_URL = re.compile(r"/|https?://")


def read_topics(path: str, encoding: str) -> pl.DataFrame:
    """Return the columns `url` and `topic` of the file at `path`, with each URL once."""
    text = bytearray()
    for lines in read_utf8(FileRange(path, os.path.getsize(path)), encoding):
        text += lines
        if len(text) > MAX_TOPICS_BYTES:
            raise NightmillError(
                f"{path} is over the {MAX_TOPICS_BYTES >> 20} MiB that each mapper may hold. "
                "Use a reduce join for a table of this size: see docs/patterns/joins.md."
            )
    return _parse_topics(text.decode(), path)


@lru_cache(maxsize=1)  # A backfill reads the same table for each of its days.
def _parse_topics(text: str, path: str) -> pl.DataFrame:
    separator, start = read_separator_line(text)
    header_offset = find_header(text[start : 1 << 16], COLUMNS, separator or SEPARATORS)
    start += header_offset or 0
    sample = [line for line in text[start : 1 << 16].splitlines() if line.strip()[:1] not in "#"]
    if not separator:
        has_tab = sample and "\t" in sample[0].strip()
        separator = "\t" if has_tab else find_separator("\n".join(sample), path)
    lines = io.StringIO(text[start:], newline="")
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    header = [] if header_offset is None else list(map(normalize_name, next(rows)))
    indexes = [header.index(name) for name in COLUMNS if name in header]

    topics: dict[str, str] = {}
    is_swapped = not header and _has_urls_second(sample, separator)
    for row in rows:
        cells = [cell.strip() for cell in row if cell.strip()]
        if not cells or cells[0].startswith("#") or list(map(normalize_name, row)) == header:
            continue
        if header and max(indexes) < len(row) and not "".join(row[len(header) :]).strip():
            cells = [row[index].strip() for index in indexes if row[index].strip()]
        if len(cells) != 2 or "\n" in cells[0] + cells[1]:
            problem = (
                f"is {separator.join(row)[:200]!r}. Each line needs a URL and a topic, with any "
                "quote closed. Other columns need a header that names `url` and `topic`."
            )
        else:
            url, topic = reversed(cells) if is_swapped else cells
            if topics.setdefault(url, topic) == topic:
                continue
            problem = (
                f"gives {url!r} the topic {topic!r}, but an earlier line gave it "
                f"{topics[url]!r}. Keep one."
            )
        line_number = text.count("\n", 0, start) + rows.line_num
        raise NightmillError(f"{path}, line {line_number}, {problem}")
    columns = {"url": list(topics), "topic": list(topics.values())}
    return pl.DataFrame(columns, dict.fromkeys(COLUMNS, pl.String))


def _has_urls_second(lines: list[str], separator: str) -> bool:
    """Return whether URLs occur in the second column of `lines`, and never in the first."""
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return {index for row in rows for index, cell in enumerate(row) if _URL.match(cell)} == {1}
