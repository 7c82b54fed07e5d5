"""Sending a run to the scheduler, whose user cannot read another user's history."""

import json
from collections.abc import Iterable
from http.client import HTTPException
from urllib.error import HTTPError

from luigi import rpc

from tasks.monitoring.model import RunEntry, TaskEntry

TIMEOUT_SECONDS = 2


class RunSender:
    """Posts to the luigid at `scheduler_url`, with the HTTP client that Luigi itself uses."""

    def __init__(self, scheduler_url: str) -> None:
        self._url = f"{scheduler_url.rstrip('/')}/api/record_run"
        self._fetcher = rpc.RequestsFetcher() if rpc.HAS_REQUESTS else rpc.URLLibFetcher()
        # A stock luigid answers 404, and one that reads this run's history itself answers 409.
        self.is_declined = False

    @staticmethod
    def encode(run: RunEntry, tasks: Iterable[TaskEntry]) -> str:
        return json.dumps({"run": run.to_json(), "tasks": [task.to_json() for task in tasks]})

    def send(self, message: str) -> bool:
        """Post a `message` from `encode`, and return whether the scheduler stored it."""
        try:
            self._fetcher.fetch(self._url, {"data": message}, TIMEOUT_SECONDS)
        except (OSError, HTTPException) as error:
            response = error if isinstance(error, HTTPError) else getattr(error, "response", None)
            status_code = getattr(response, "status_code", getattr(response, "status", 0))
            self.is_declined = 400 <= status_code < 500
            return False
        return True

    def close(self) -> None:
        self._fetcher.close()
