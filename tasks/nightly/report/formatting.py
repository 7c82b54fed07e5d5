"""Jinja filters that format numbers, dates and text from logs."""

from datetime import date
from http import HTTPStatus
from urllib.parse import unquote

from tasks.runtime.terminal import escape_unprintable

NO_VALUE = "\N{EN DASH}"


def format_number(value: int | None) -> str:
    return NO_VALUE if value is None else f"{value:,}"


def format_compact(value: float, units: tuple[str, ...] = ("", "k", "M", "G", "T", "P")) -> str:
    """
    >>> format_compact(950), format_compact(1500), format_compact(999_999)
    ('950', '1.5k', '1M')
    """
    rounded = float(f"{value:.3g}")
    if rounded >= 1000 and len(units) > 1:
        return format_compact(value / 1000, units[1:])
    return f"{rounded:g}{units[0]}"


def format_size(byte_count: int | None) -> str:
    """
    >>> format_size(1_234_567)
    '1.23 MB'
    """
    units = (" B", " kB", " MB", " GB", " TB", " PB", " EB")
    return NO_VALUE if byte_count is None else format_compact(byte_count, units)


def format_share(part: int, total: int) -> str:
    """
    >>> format_share(1, 8), format_share(1, 5000), format_share(0, 0)
    ('12.5%', '<0.1%', '0.0%')
    """
    return "<0.1%" if 0 < 1000 * part < total else f"{part / (total or 1):.1%}"


def format_change(value: int, baseline: int) -> str:
    """
    >>> [format_change(*pair) for pair in ((82, 5), (90, 100), (1001, 1000), (5, 5), (3, 0))]
    ['▲ 1,540%', '▼ 10%', '▲ <1%', '=', '▲']
    """
    if value == baseline:
        return "="
    arrow = "▲" if value > baseline else "▼"
    if not baseline:
        return arrow
    change = abs(value - baseline) / baseline
    return f"{arrow} <1%" if change < 0.01 else f"{arrow} {change:,.0%}"


def format_day(day: str, weekday_format: str = "") -> str:
    """
    >>> format_day("2026-10-02"), format_day("2026-10-02", "%a")
    ('2 October 2026', 'Fri 2 October 2026')
    """
    parsed = date.fromisoformat(day)
    return f"{parsed.strftime(weekday_format)} {parsed.day} {parsed:%B %Y}".strip()


def format_status(code: int | None) -> str:
    return HTTPStatus(code).phrase if code and code in HTTPStatus else ""


def format_text(text: str, max_length: int = 300) -> str:
    """Return `text` with unprintable characters escaped, and without its middle if it is long.

    >>> format_text("/downloads/2026/release.tar.gz", 15)
    '/down…ase.tar.gz'
    """
    if len(text) > max_length:
        head_length = max_length // 3
        text = f"{text[:head_length]}\N{HORIZONTAL ELLIPSIS}{text[head_length - max_length :]}"
    return escape_unprintable(text)


def format_url(url: str) -> str:
    """Return `url` for display, percent-decoded if that gives valid UTF-8.

    >>> format_url("/caf%C3%A9"), format_url("/caf%E9")
    ('/café', '/caf%E9')
    """
    decoded = unquote(url)
    return format_text(url if "\N{REPLACEMENT CHARACTER}" in decoded else decoded, 100)
