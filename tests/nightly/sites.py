"""Simulated servers that write logs, and their expected reports, computed in plain Python."""

import gzip
import json
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pipelines import Nightly
from tests import support
from tests.nightly.fault_injection import kill_at

TOPICS = {"/cars": "auto", "/bikes": "auto", "/news": "news", "/news?page=2": "archive"}


class Hit(NamedTuple):
    time: datetime
    server: str = "web1"
    client: str = "192.0.2.7"
    url: str = "/cars"
    status: int = 200
    size: int = 5
    referrer: str = "-"

    def format_line(self):
        time = f"{self.time:%d/%b/%Y:%H:%M:%S %z}"
        request = f'"GET {self.url} HTTP/1.1" {self.status} {self.size}'
        return f'{self.client} - - [{time}] {request} "{self.referrer}" "curl"\n'


def make_hit(day, hour=12, **fields):
    """Return a hit on a day of October 2026."""
    return Hit(datetime(2026, 10, day, hour, tzinfo=UTC), **fields)


class Site:
    def __init__(self, directory, servers=("web1", "web2"), timezone="UTC", topics=TOPICS):
        self.directory, self.servers, self.timezone = directory, servers, timezone
        self.dest = directory / "reports"
        self.hits = []
        self.topics = dict(topics)
        self.write_topics()
        for server in servers:
            self.get_log_path(server).parent.mkdir(parents=True)
            self.get_log_path(server).touch()

    def get_log_path(self, server="web1", suffix=""):
        return self.directory / "logs" / server / f"access.log{suffix}"

    def write_topics(self):
        rows = (f"{url}\t{topic}\n" for url, topic in self.topics.items())
        (self.directory / "topics.tsv").write_text("".join(rows))

    def append(self, text, server="web1"):
        with self.get_log_path(server).open("a") as file:
            file.write(text)

    def serve(self, *hits):
        self.hits += hits
        for hit in hits:
            self.append(hit.format_line(), hit.server)

    def rotate(self, server="web1", copy=False, keep=5):
        """Rotate as logrotate does with `compress` and `delaycompress`."""
        self.get_log_path(server, f".{keep}.gz").unlink(missing_ok=True)
        for age in range(keep - 1, 1, -1):
            if (old := self.get_log_path(server, f".{age}.gz")).exists():
                old.rename(self.get_log_path(server, f".{age + 1}.gz"))
        if (last := self.get_log_path(server, ".1")).exists():
            self.get_log_path(server, ".2.gz").write_bytes(gzip.compress(last.read_bytes()))
            last.unlink()
        if copy:
            self.get_log_path(server).copy(last)
        else:
            self.get_log_path(server).rename(last)
        self.get_log_path(server).write_bytes(b"")

    def get_options(self, **changes):
        logs = {server: f"{self.get_log_path(server)}*" for server in self.servers}
        defaults = {"logs": logs, "dest": str(self.dest), "timezone": self.timezone}
        topics = str(self.directory / "topics.tsv") if self.topics else None
        return defaults | {"topics": topics} | changes

    def get_arguments(self, **changes):
        return [
            f"--{name.replace('_', '-')}={json.dumps(value) if name == 'logs' else value}"
            for name, value in self.get_options(**changes).items()
            if value is not None
        ]

    def build(self, day, **changes):
        """Run Nightly in this process, and return the titles of the tasks that ran."""
        last_day = day if isinstance(day, date) else date(2026, 10, day)
        return support.build(Nightly(date=last_day, **self.get_options(**changes)))

    def run(self, *extra, env=None, **changes):
        return support.run_luigi(
            "Nightly", *self.get_arguments(**changes), *extra, cwd=self.directory, env=env
        )

    def kill(self, path_pattern, day, **changes):
        """Run Nightly until it is about to create or remove a path that matches `path_pattern`."""
        kill_at(path_pattern, self.dest, lambda: self.build(day, **changes))

    def read_summary(self, report):
        return json.loads((self.dest / report / "summary.json").read_text())

    def read_table(self, report, name):
        return _read_rows(self.dest / report / f"{name}.tsv")

    def read_page(self, report):
        return (self.dest / report / "index.html").read_text()

    def list_reports(self, kind):
        return sorted(path.name for path in (self.dest / kind).iterdir())

    def group_hits_by_day(self, last):
        """Return the hits of each local day up to `last`, with local times."""
        zone, days = ZoneInfo(self.timezone), defaultdict(list)
        for hit in self.hits:
            local = hit.time.astimezone(zone)
            if local.date() <= last:
                days[local.date()].append(hit._replace(time=local))
        return days

    def check(self, last, window_days=30):
        """Assert that all days up to `last`, and its window, hold exactly what was served."""
        last = last if isinstance(last, date) else date(2026, 10, last)
        days = self.group_hits_by_day(last)
        assert [day for day in self.list_reports("days") if day <= str(last)] == sorted(
            map(str, days)
        )
        for day, hits in days.items():
            self._check_report(f"days/{day}", hits)
        recent = [hit for day in days if last - day < timedelta(window_days) for hit in days[day]]
        self._check_report(f"windows/{last}", recent)

    def _check_report(self, report, hits):
        summary = self.read_summary(report)
        assert summary["hits"] == len(hits), report
        assert summary["clients"] == len({hit.client for hit in hits})
        assert summary["bytes"] == sum(hit.size for hit in hits)
        assert summary["client_errors"] == sum(hit.status // 100 == 4 for hit in hits)
        assert summary["server_errors"] == sum(hit.status // 100 == 5 for hit in hits)
        assert summary["servers"] == {s: sum(h.server == s for h in hits) for s in self.servers}
        tables = self._compute_tables(hits)
        if not self.topics:
            del tables["topics"]
        for name, rows in tables.items():
            expected = sorted(tuple(map(str, row)) for row in rows)
            assert sorted(self.read_table(report, name)) == expected, (report, name)

    def _compute_tables(self, hits):
        def format_hour(hit):
            return hit.time.replace(minute=0, second=0).isoformat(timespec="minutes")

        def find_topic(hit):
            return self.topics.get(hit.url) or self.topics.get(hit.url.partition("?")[0])

        clients = []
        for (client,), group in _group_by(hits, lambda hit: (hit.client,)).items():
            servers = _find_modes(hit.server for hit in group)
            favourite = min(_find_modes(filter(None, map(find_topic, group))), default=r"\N")
            clients.append(
                (client, *_sum_hits(group), "tie" if servers[1:] else servers[0], favourite)
            )
        client_counts = Counter(row[4] for row in clients)
        errors = Counter((hit.status, hit.url) for hit in hits if hit.status >= 400)
        lows = Counter((row[1] - 1) // 10 * 10 + 1 for row in clients)
        return {
            "hours": _sum_by(hits, lambda hit: (format_hour(hit), hit.server)),
            "statuses": _sum_by(hits, lambda hit: (hit.status,)),
            "urls": _sum_by(hits, lambda hit: (hit.url,)),
            "errors": [(*key, count) for key, count in errors.items()],
            "referrers": Counter(
                filter(None, (urlsplit(h.referrer).hostname for h in hits))
            ).items(),
            "clients": clients,
            "topics": [
                (*row, client_counts[row[0]])
                for row in _sum_by(filter(find_topic, hits), lambda h: (find_topic(h),))
            ],
            "histogram": [(low, low + 9, count) for low, count in lows.items()],
        }


def read_files(directory):
    """Return the content of each file below `directory`, by path."""
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def _read_rows(path):
    return [tuple(line.split("\t")) for line in path.read_bytes().decode().split("\n")[:-1]]


def _group_by(hits, key):
    groups = defaultdict(list)
    for hit in hits:
        groups[key(hit)].append(hit)
    return groups


def _sum_hits(hits):
    return len(hits), sum(hit.size for hit in hits)


def _sum_by(hits, key):
    return [(*name, *_sum_hits(group)) for name, group in _group_by(hits, key).items()]


def _find_modes(values):
    counts = Counter(values)
    return [value for value, count in counts.items() if count == max(counts.values())]
