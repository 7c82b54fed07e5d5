"""Finding a delimited file's separator and header."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator

from tasks.errors import NightmillError
from tasks.formats.blocks import MAX_LINE_BYTES

SEPARATORS = ",;\t"
MAX_TITLE_LINES = 50
csv.field_size_limit(MAX_LINE_BYTES)


def read_separator_line(text: str) -> tuple[str | None, int]:
    """Return the separator in Excel's first line `sep=;` and that line's end, or None and 0."""
    match = re.match(r'\s*+"?sep=([,;\t|])"?[,;\t]*\r?\n', text)
    return (match[1], match.end()) if match else (None, 0)


def find_separator(text: str, path: str) -> str:
    r"""Return the separator that splits the first line, and the next ones into as many cells.

    >>> find_separator("name, title;price\nx;1,50\ny;2\n", "")
    ';'
    """
    scores = {}
    for separator in SEPARATORS:
        sample = itertools.islice(filter(None, split_rows(text, separator)), 100)
        widths = [len(row) for row in sample]
        if widths and widths[0] > 1:
            scores[separator] = (widths.count(widths[0]) / len(widths), widths[0])
    best = [separator for separator in scores if scores[separator] == max(scores.values())]
    if len(best) > 1:
        raise NightmillError(
            f"{path} could be separated by {' or by '.join(map(repr, best))}. "
            f"Say which in a first line such as sep={best[0]}"
        )
    return best[0] if best else ","


def find_header(text: str, names: Collection[str], separators: str = SEPARATORS) -> int | None:
    r"""Return the offset of the first line that has all `names` as cells, or None.

    Only titles may precede it: `#` comments, and lines with at most one non-empty cell.

    >>> find_header("Customers,,\nid,Email\n", ["email"]), find_header("a,b\nx,email\n", ["email"])
    (12, None)
    """
    expected, offset = set(map(normalize_name, names)), 0
    for line in itertools.islice(io.StringIO(text, newline=""), MAX_TITLE_LINES):
        rows = [next(csv.reader([line], delimiter=s, skipinitialspace=True)) for s in separators]
        if any(expected <= set(map(normalize_name, row)) for row in rows):
            return offset
        cell_counts = (sum(bool(cell.strip(f"{separators} ")) for cell in row) for row in rows)
        if max(cell_counts) > 1 and not line.startswith("#"):
            return None
        offset += len(line)
    return None


def normalize_name(name: str) -> str:
    """Return a header cell without the padding and case that name matching ignores."""
    return name.strip().casefold()


def split_rows(text: str, separator: str) -> Iterator[list[str]]:
    """Yield the rows of `text` as Python's `csv` module splits them."""
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator)
