"""Synthetic history entries."""

import time
import uuid

from tasks.monitoring.model import RunEntry, Status

HOUR, DAY = 3600, 86_400


def make_run(age=0, status=Status.SUCCEEDED, seconds=10, **fields):
    """Return a run of the pipeline `daily` that started `age` seconds ago."""
    started = time.time() - age
    fields = {"task": "Daily", "pipeline_id": "daily", "pipeline_name": "Daily"} | fields
    return RunEntry(
        uuid.uuid4().hex, started=started, updated=started + seconds, status=status, **fields
    )
