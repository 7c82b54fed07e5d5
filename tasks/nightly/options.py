"""Nightly's parameter types, and the options that its tasks share."""

import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

import luigi

from tasks.cache import CacheFile, sanitize_file_name
from tasks.core.job_task import EngineOptions
from tasks.errors import NightmillError
from tasks.filesystems.urls import redact_secrets
from tasks.runtime.parameters import Count, Source, ValidatedParameter

TIE = "tie"  # What the reduce join calls a client without a preferred server.


class DayParameter(ValidatedParameter, luigi.DateParameter):
    expected = "a date, such as 2026-10-02"

    def convert(self, value: Any) -> date:
        return date.fromisoformat(str(value))


class TimezoneParameter(ValidatedParameter):
    expected = "the name of a time zone, such as UTC or Europe/Berlin"

    def convert(self, value: Any) -> str:
        if value == "localtime" or str(value).startswith(("posix/", "right/")):
            raise ValueError  # These names depend on the machine.
        try:
            return ZoneInfo(value).key
        except OSError:
            raise ValueError from None


class ServersParameter(ValidatedParameter):
    """Each server's name and logs, as sorted pairs."""

    expected = (
        """each server's name and logs as JSON, such as '{"web1": "/var/log/nginx/access*"}'"""
    )

    def convert(self, value: Any) -> tuple[tuple[str, str], ...]:
        if isinstance(value, str):
            value = json.loads(value, object_pairs_hook=tuple)
        pairs = list(value.items() if isinstance(value, Mapping) else value)
        names = {name for name, _ in pairs}
        if isinstance(value, list | str) or not pairs or not all(map(str.strip, names)):
            raise ValueError
        if TIE in names or len(names) < len(pairs):
            raise NightmillError(f"{self.option} needs each name once, and none to be {TIE!r}.")
        return tuple(sorted((name, Source().convert(os.fspath(logs))) for name, logs in pairs))

    def serialize(self, value: Any) -> str:
        return json.dumps({name: redact_secrets(source) for name, source in value})


@dataclass(frozen=True)
class PerServerValue:
    """The `text` of `option`: one value for all servers, or a JSON object with one for each."""

    option: str
    text: str

    def __str__(self) -> str:
        return self.text

    def resolve(self, servers: Collection[str]) -> dict[str, str]:
        """Return the value of each of `servers` that has one.

        >>> PerServerValue("--log-format", '{"a": "common"}').resolve(["a", "b"])
        {'a': 'common'}
        >>> PerServerValue("--log-format", '{"ip": "$remote_addr"}').resolve(["a"])
        {'a': '{"ip": "$remote_addr"}'}
        """
        try:
            values = json.loads(self.text)
        except ValueError:
            values = None
        # The format of a JSON log is an object too. Its keys are not servers, and it has variables.
        if not isinstance(values, dict) or (
            values.keys().isdisjoint(servers) and re.search("[$%]", self.text)
        ):
            return dict.fromkeys(servers, self.text)
        for server, value in values.items():
            if server not in servers:
                raise NightmillError(f"{self.option} names {server!r}, which is not in --logs.")
            if not isinstance(value, str):
                raise NightmillError(f"{self.option} needs a string for {server!r}, not {value!r}.")
        return values


class PerServerParameter(ValidatedParameter):
    def convert(self, value: Any) -> PerServerValue:
        text = json.dumps(dict(value)) if isinstance(value, Mapping) else str(value)
        return PerServerValue(self.option, text)


class ReportOptions(EngineOptions):
    """The options that decide what a report says."""

    topics: str | None = Source(default=None, description="A file with two columns: URL and topic.")
    width: int = Count(default=10, description="How many requests each histogram bar spans.")

    def get_topics_cache(self) -> list[CacheFile]:
        """Return the cache entry of --topics, if that is given."""
        return (
            [CacheFile(self.topics, sanitize_file_name(self.topics), "--topics")]
            if self.topics
            else []
        )
