"""Formats the machine's description and the results as Markdown."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.candidates import Case
from benchmarks.measurement import Measurement
from benchmarks.runner import CaseResult
from benchmarks.sizes import GB, MB
from benchmarks.suites import Suite

# Rows are printed as cases finish, so the widths are fixed in advance.
COLUMN_WIDTHS = {
    "Case": 44,
    "Size": 12,
    "Seconds": 7,
    "CPU s": 7,
    "Peak MB": 7,
    "ms/unit": 7,
    "Peer": 12,
    "Peer s": 7,
    "Peer CPU s": 10,
    "Peer MB": 7,
    "Ratio": 6,
    "Result": 22,
}
TEXT_COLUMNS = ("Case", "Peer", "Result")


def format_preamble(repeat_count: int) -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("polars", "luigi", "duckdb"))
    return (
        f"{_get_cpu_model()}, {os.process_cpu_count()} cores, "
        f"{psutil.virtual_memory().total / GB:.0f} GB of memory, {platform.system()}; "
        f"load average {os.getloadavg()[0]:.1f} at the start.\n"
        f"Python {platform.python_version()}, {libraries}.\n\n"
        f"Whole process, best of {repeat_count}. Sizes are before compression. The ratio is the "
        "peer's time over Nightmill's: above 1, Nightmill is faster."
    )


def format_heading(suite_name: str) -> str:
    delimiters = [
        "-" * width if name in TEXT_COLUMNS else "-" * (width - 1) + ":"
        for name, width in COLUMN_WIDTHS.items()
    ]
    return f"\n## {suite_name}\n\n{_format_row(list(COLUMN_WIDTHS))}\n{_format_row(delimiters)}"


def format_case(case: Case, result: CaseResult, suite: Suite, size: int) -> str:
    """Return one table row per peer of `case`, or a single row if it has no peer."""
    measurement = result.fastest.get(case.nightmill.name)
    unit_cost = f"{measurement.seconds * 1000 / size:.3g}" if measurement and suite.unit else ""
    cells = [case.name, suite.format_size(size), *_format_measurement(measurement), unit_cost]
    rows = []
    for peer_name in [peer.name for peer in case.peers] or [""]:
        peer = result.fastest.get(peer_name)
        ratio = f"{peer.seconds / measurement.seconds:.2f}" if measurement and peer else ""
        if error := result.errors.get(case.nightmill.name) or result.errors.get(peer_name):
            status = f"**{error.splitlines()[0]}**"
        elif peer_name in result.row_counts:
            status = f"{result.row_counts[peer_name]:,} rows match"
        else:
            status = "not compared"
        rows.append(_format_row([*cells, peer_name, *_format_measurement(peer), ratio, status]))
    return "\n".join(rows)


def _format_measurement(run: Measurement | None) -> list[str]:
    if run is None:
        return ["", "", ""]
    return [f"{run.seconds:.2f}", f"{run.cpu_seconds:.2f}", f"{run.peak_bytes / MB:.0f}"]


def _format_row(cells: list[str]) -> str:
    padded_cells = (
        cell.ljust(width) if name in TEXT_COLUMNS else cell.rjust(width)
        for cell, (name, width) in zip(cells, COLUMN_WIDTHS.items(), strict=True)
    )
    return f"| {' | '.join(padded_cells)} |"


def _get_cpu_model() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    match = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return match[1] if match else platform.machine()
