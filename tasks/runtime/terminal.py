"""Plain text for a terminal, a pipe or cron's mail."""

import io
import os
from collections.abc import Sequence

lazy from rich.console import Console, RenderableType
lazy from rich.table import Column, Table
lazy from rich.text import Text

UNLIMITED_WIDTH = 100_000  # So that a row stays on one line, for grep and awk.


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Return `rows` as aligned columns. Numbers are right-aligned, and None is a dash.

    >>> print(format_table([("job", "records"), ("[count]", 12000)]))
    job      records
    [count]   12,000
    """
    columns = [
        Column(justify="right" if any(isinstance(v, int | float) for v in values) else "left")
        for values in zip(*rows, strict=True)
    ]
    table = Table.grid(*columns, padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(_format_cell(value)) for value in row))
    return render_text(table)


def render_text(renderable: RenderableType) -> str:
    """Return a Rich object as text, without colours or trailing spaces."""
    text = io.StringIO()
    Console(file=text, width=UNLIMITED_WIDTH, color_system=None, force_jupyter=False).print(
        renderable
    )
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def escape_unprintable(text: str) -> str:
    r"""Return `text` with its control characters escaped, so that it cannot control a terminal.

    >>> escape_unprintable("a\x1b[2J\tb")
    'a\\x1b[2J\tb'
    """
    return "".join(c if c.isprintable() or c == "\t" else repr(c)[1:-1] for c in text)


def shorten_path(path: str) -> str:
    """Return `path` relative to the current directory, if it is inside it."""
    return path.removeprefix(os.getcwd().rstrip("/") + "/")


def _format_cell(value: object) -> str:
    match value:
        case None:
            return "-"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.2f}"
    return escape_unprintable(str(value))
