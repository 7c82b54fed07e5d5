"""The escape sequences of tab-separated rows, which are those of PostgreSQL's text format."""

ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}
UNESCAPES = {escaped: character for character, escaped in ESCAPES.items()}
NULL = r"\N"


def escape(value: str) -> str:
    """Return `value` as a field of a tab-separated row."""
    return value.translate(str.maketrans(ESCAPES))
