"""Parses and formats byte counts such as `1MB` and `2.5GB`."""

import re

KB, MB, GB = 10**3, 10**6, 10**9
UNITS = {"GB": GB, "MB": MB, "KB": KB}


def parse_size(text: str) -> int:
    if not (match := re.fullmatch(r"([0-9.]+) ?([KMG]B)", text.upper())):
        raise ValueError(f"Expected a number followed by KB, MB or GB, got {text!r}.")
    return round(float(match[1]) * UNITS[match[2]])


def format_size(byte_count: int) -> str:
    unit = next((name for name, scale in UNITS.items() if byte_count >= scale), "KB")
    return f"{byte_count / UNITS[unit]:.3g} {unit}"
