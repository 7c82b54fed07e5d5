"""Frame jobs: MapReduce logic written once, as functions from one Polars frame to another."""

from tasks.jobs.frame.job import FrameJob

__all__ = ["FrameJob"]
