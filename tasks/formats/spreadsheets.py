"""Keeping text from being evaluated as a formula when a spreadsheet opens a CSV or TSV file."""

import polars as pl

FORMULA_PATTERN = r"^(?:\s*[=+\-@]|[\t\r])"
# A signed number is not a formula, and neither is the "-" that logs write for a missing value.
LITERAL_PATTERN = r"^(?:-|-Infinity|[+-](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)$"


def escape_formulas(text: pl.Expr) -> pl.Expr:
    """Prefix an apostrophe to each value of the string expression `text` that starts a formula.

    >>> cells = pl.DataFrame({"cell": ["=1+1", "-1+1", " @a", "-1.5", "-", "a=b", None]})
    >>> cells.select(escape_formulas(pl.col("cell")))["cell"].to_list()
    ["'=1+1", "'-1+1", "' @a", '-1.5', '-', 'a=b', None]
    """
    is_formula = text.str.contains(FORMULA_PATTERN) & ~text.str.contains(LITERAL_PATTERN)
    return pl.when(~is_formula).then(text).otherwise("'" + text)
