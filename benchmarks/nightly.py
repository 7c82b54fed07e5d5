"""Cases for Nightly, on the logs of two servers."""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from benchmarks.candidates import Candidate, Case, build_nightmill
from benchmarks.data import Log
from benchmarks.data.logs import START_TIMESTAMP
from benchmarks.jobs import TOPICS_FILE, build_duckdb_for_log
from benchmarks.outputs import DEST, read_duckdb_reports, read_nightmill_reports
from benchmarks.sizes import KB

SERVERS = ("web1", "web2")
WINDOW_DAYS = 30
START_DATE = datetime.fromtimestamp(START_TIMESTAMP, UTC).date()
BACKFILL_BYTES_PER_DAY = 10 * KB
DISTINCT_URL_LINE_BYTES = 92  # Just above the mean at 50 million lines.


@dataclass(frozen=True)
class RotatedLogs:
    """The files that logrotate leaves after `day_count` days of `bytes_per_day` from all servers.

    With `gzip`, all but the two newest files are compressed, as with `delaycompress`.
    """

    bytes_per_day: int
    day_count: int
    gzip: bool = False

    def list_logs(self) -> dict[str, Log]:
        """Return each file's data set, by relative path."""
        logs = {}
        for server_index, server in enumerate(SERVERS):
            for age in range(self.day_count):
                day, gzip = self.day_count - 1 - age, self.gzip and age > 1
                suffix = (f".{age}" if age else "") + (".gz" if gzip else "")
                logs[f"{server}/access.log{suffix}"] = Log(
                    self.bytes_per_day // len(SERVERS),
                    gzip=gzip,
                    seed=day * len(SERVERS) + server_index,
                    start_day=day,
                )
        return logs

    def build_case(self, name: str) -> Case:
        return _build_case(name, self.list_logs(), self.day_count - 1)


def build_consecutive_nights(size: int, gzip: bool = False) -> Case:
    """Return a first run on `size` bytes, a run after one more rotation, and a no-op run."""
    logs = RotatedLogs(size // WINDOW_DAYS, WINDOW_DAYS, gzip)
    next_night = replace(logs, day_count=WINDOW_DAYS + 1).build_case("Nightly, one new night")
    next_night = replace(next_night, previous=logs.build_case("Nightly, first run"))
    return next_night.build_no_op("Nightly, no-op run")


def build_goaccess_comparison(size: int, day_count: int) -> Case:
    """GoAccess parses edge cases differently and writes other tables, so rows are not compared."""
    logs = RotatedLogs(size // day_count, day_count)
    case = logs.build_case("Nightly, first run")
    options = ["--log-format=COMBINED", "--no-global-config", "--no-progress", "--num-tests=0"]
    command = ["goaccess", *logs.list_logs(), *options, f"--output={DEST}.html"]
    return replace(case, peers=[Candidate("GoAccess", command, None, case.nightmill.set_up)])


def build_backfill(day_count: int) -> Case:
    """Nightmill writes a report for each of `day_count` days, and DuckDB only for the last."""
    size = day_count * BACKFILL_BYTES_PER_DAY // len(SERVERS)
    logs = {
        f"{server}/access.log": Log(size, seed=seed, start_day=-day_count, day_count=day_count)
        for seed, server in enumerate(SERVERS)
    }
    case = _build_case("Nightly, backfill", logs, last_day=-1)
    return case.build_no_op("Nightly, no-op run")


def build_distinct_urls(url_count: int) -> Case:
    """Return a first run in which every request to the first server has a different URL."""
    size = url_count * DISTINCT_URL_LINE_BYTES
    logs = {
        "web1/access.log.gz": Log(size, gzip=True, format="common", url_keys="distinct"),
        "web2/access.log": Log(100 * KB),
    }
    return _build_case("Nightly, distinct URLs", logs, last_day=1)


def _build_case(name: str, logs: dict[str, Log], last_day: int) -> Case:
    """Return a case that reports on day `last_day`. DuckDB always starts from the raw logs."""
    options = {"date": str(START_DATE + timedelta(last_day)), "topics": TOPICS_FILE}
    patterns = json.dumps({server: f"{server}/access.log*" for server in SERVERS})
    nightmill = build_nightmill("Nightly", logs=patterns, dest=DEST, **options)
    variables = options | {"days": str(WINDOW_DAYS)} | {server: server for server in SERVERS}
    peer = build_duckdb_for_log("combined", "topics", "nightly", **variables)
    read_reports = partial(read_nightmill_reports, options["date"])
    # A hard link for the peer would change the logs' ctime, so Nightmill would hash them again.
    set_up, set_up_peer = (partial(_link_logs, logs, link) for link in (os.link, os.symlink))
    return Case(
        name,
        replace(nightmill, read_rows=read_reports, set_up=set_up),
        [replace(peer, read_rows=read_duckdb_reports, set_up=set_up_peer)],
        compares_baseline=False,  # The set of tables differs between versions.
    )


def _link_logs(logs: dict[str, Log], link: Callable[[Path, Path], None], directory: Path) -> None:
    """Replace the servers' directories. Like a rename, a hard link keeps the inode and mtime."""
    for server in SERVERS:
        shutil.rmtree(directory / server, ignore_errors=True)
        (directory / server).mkdir()
    for relative_path, log in logs.items():
        log.warm_page_cache()
        link(log.get_single_file(), directory / relative_path)
