"""A fast path for JSON lines that have the same keys in the same order.

If a line's leading values are scalars without escapes, splitting it at its quotes puts each value
in a fixed field. A regular expression validates the line, and Polars' CSV parser splits it.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl

from tasks.formats.text import scan_csv
from tasks.formats.values import parse_values

STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_UNESCAPED_STRING = r'"[^"\\\x00-\x1f]*"'
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?"
_UNQUOTED = f"{_NUMBER}|true|false|null"


def _make_member_pattern(depth: int) -> str:
    """Return a regular expression for a valid key and a value nested up to `depth` levels."""
    value = scalar = f"{STRING}|{_UNQUOTED}"
    for _ in range(depth):
        member = f"{STRING} *: *(?:{value})"
        array = rf"\[ *(?:(?:{value})(?: *, *(?:{value}))*)? *\]"
        value = rf"{scalar}|{array}|\{{ *(?:{member}(?: *, *{member})*)? *\}}"
    return f"{STRING} *: *(?:{value})"


_MEMBER = _make_member_pattern(2)
# It matches only valid objects, and misses those that are deeply nested.
VALID_OBJECT = rf"^\{{ *{_MEMBER}(?: *, *{_MEMBER})* *\}}$"


@dataclass(frozen=True)
class JsonLayout:
    """The lines that match `pattern`, which hold each column in the field `field_indexes[name]`."""

    schema: Mapping[str, pl.DataType]
    pattern: str
    field_indexes: dict[str, int]

    @classmethod
    def from_line(cls, line: str, schema: Mapping[str, pl.DataType]) -> Self | None:
        """Return the layout of `line` up to the last key of `schema`, or None if it has none."""
        try:
            items = json.loads(line).items()
        except AttributeError, RecursionError, ValueError:
            return None
        members, field_indexes, index = [], {}, 1  # `index` is the field of the next key.
        for name, value in items:
            dtype = schema.get(name)
            is_quoted = isinstance(value, str) if dtype is None else dtype == pl.String
            pattern = _UNESCAPED_STRING if is_quoted else _get_unquoted_pattern(dtype)
            if not (pattern and json.dumps(name) == f'"{name}"') or isinstance(value, dict | list):
                return None
            members.append(f'"{pl.escape_regex(name)}": ?(?:{pattern})')
            if dtype is not None:
                field_indexes[name] = index + 1 + is_quoted
            if len(field_indexes) == len(schema):
                pattern = rf"^\{{{', ?'.join(members)}(?:, ?{_MEMBER})*\}}$"
                return cls(schema, pattern, field_indexes)
            index += 4 if is_quoted else 2
        return None

    def read(self, text: bytes) -> pl.DataFrame:
        """Return one row per line of `text`. Only the rows of matching lines are meaningful."""
        fields = {str(index): pl.String for index in range(max(self.field_indexes.values()) + 1)}
        scan = scan_csv(
            text,
            fields,
            separator='"',
            quote_char=None,
            empty_string_is_null=False,
            truncate_ragged_lines=True,
            extra_columns="ignore",
            missing_columns="insert",
        )
        cells = scan.select(str(self.field_indexes[name]) for name in self.schema).collect()
        return pl.DataFrame(
            (
                cell if dtype == pl.String else parse_values(cell.str.strip_chars(":, }"), dtype)
            ).alias(name)
            for cell, (name, dtype) in zip(cells, self.schema.items(), strict=True)
        )


def _get_unquoted_pattern(dtype: pl.DataType | None) -> str | None:
    """Return a regular expression for values that certainly fit `dtype`, or for any if None."""
    if dtype is None:
        return _UNQUOTED
    if dtype.is_integer():
        digit_count = len(str(pl.select(dtype.max()).item())) - 1  # type: ignore[attr-defined]
        sign = "-?" if dtype.is_signed_integer() else ""
        return f"0|{sign}[1-9][0-9]{{0,{digit_count - 1}}}|null"
    if dtype.is_float():
        return f"{_NUMBER}|null"
    return "true|false|null" if dtype == pl.Boolean else None
