"""Usage: `run_duckdb.py SCRIPT... --NAME VALUE...`. Runs scripts from sql/, which write to `out`.

`--database` is the database file to open. Every other option becomes a DuckDB variable.
"""

import os
import sys
from itertools import batched, takewhile

import duckdb


def main(arguments: list[str]) -> None:
    scripts = list(takewhile(lambda argument: not argument.startswith("--"), arguments))
    variables = dict(batched(arguments[len(scripts) :], 2, strict=True))
    os.makedirs("out", exist_ok=True)
    with duckdb.connect(variables.pop("--database", ":memory:")) as connection:
        for name, value in variables.items():
            # A bound parameter makes DuckDB import NumPy, which takes longer than a small job.
            literal = value.replace("'", "''")
            connection.execute(f"SET VARIABLE \"{name.removeprefix('--')}\" = '{literal}'")
        for script in ("common", *scripts):
            with open(f"{os.path.dirname(__file__)}/sql/{script}.sql", encoding="utf-8") as file:
                connection.execute(file.read())


if __name__ == "__main__":
    main(sys.argv[1:])
