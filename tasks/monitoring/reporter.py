"""Passing a task's progress and tracking URL to the recorder, from any process of the run."""

import json
import os
from contextlib import suppress
from typing import override

from luigi.worker import TaskStatusReporter

from tasks.filesystems.urls import redact_secrets
from tasks.monitoring.locations import get_live_file_path, get_state_directory


class RecordingStatusReporter(TaskStatusReporter):
    """A copy of `reporter` that also appends its reports to the live file of the run `run_id`.

    Each report is one JSON line: the Luigi task ID, a field of `TaskEntry`, and its value.
    """

    def __init__(self, reporter: TaskStatusReporter, run_id: str) -> None:
        self.__dict__.update(vars(reporter))
        self._live_file_path = get_live_file_path(get_state_directory(), run_id)
        self._percentage: int | None = None

    @override
    def update_progress_percentage(self, percentage: float | None) -> None:
        if isinstance(percentage, int | float) and 0 <= percentage <= 100:
            previous, self._percentage = self._percentage, round(percentage)
            if self._percentage != previous:
                self._append("progress", self._percentage)
        super().update_progress_percentage(percentage)

    @override
    def update_tracking_url(self, tracking_url: str) -> None:
        self._append("tracking_url", redact_secrets(str(tracking_url)))
        super().update_tracking_url(tracking_url)

    def _append(self, field: str, value: object) -> None:
        with suppress(OSError):  # The file is absent if the run is not recorded.
            descriptor = os.open(self._live_file_path, os.O_WRONLY | os.O_APPEND)
            with open(descriptor, "wb", buffering=0) as file:
                file.write(json.dumps([self._task_id, field, value]).encode() + b"\n")
