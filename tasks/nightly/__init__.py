"""The tasks behind `pipelines.nightly.Nightly`. docs/nightly.md is the manual.

    logs -> ingest -> history -> steps, per day and per window -> publish -> report

Polars and Jinja2 are imported lazily, so a run with nothing to do loads neither.
"""
