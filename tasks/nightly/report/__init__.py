"""A report: its full tables, `summary.json`, and one HTML page that makes no requests.

Start at `writer`. This package knows no tasks, and only `writer` and its helpers import Polars.
"""
