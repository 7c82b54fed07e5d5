"""Generated inputs, and the expected output of each pipeline, in plain Python."""

import json
import random
import re
import statistics
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

WORDS = ["the", "The", "a", "null", "NA", "007", "1e3", '"x', "#y", "\\N", "é", "слово", "a\xa0b"]
CLIENTS = {  # As logged, to canonical.
    **{f"192.0.2.{n}": f"192.0.2.{n}" for n in (1, 7, 70, 130, 200)},
    "::ffff:192.0.2.7": "192.0.2.7",
    "2001:DB8:0:0:0:0:0:1": "2001:db8::1",
    "2001:db8::1": "2001:db8::1",
    "Host.Example": "host.example",
}
URLS = ["/", "/cars", "/cars?page=2", "/cars?sale", "/boats", "/ü", "/unlisted"]
TOPICS = {"/cars": "auto", "/cars?sale": "deals", "/boats": "marine", "/ü": "auto", "/": "home"}


class Hit(NamedTuple):
    time: datetime
    logged_client: str
    url: str
    size: int

    @property
    def client(self):
        return CLIENTS.get(self.logged_client, self.logged_client)


def generate_prose(seed, lines=400):
    generator = random.Random(seed)
    words = WORDS + [f"w{n}" for n in range(200)]
    return "".join(
        "".join(
            words[int(len(words) * generator.random() ** 3)] + generator.choice("    \t\f\r")
            for _ in range(generator.randrange(9))
        )
        + "\n"
        for _ in range(lines)
    )


def generate_hits(seed, count=300):
    generator = random.Random(seed)
    clients = [*CLIENTS, *(f"198.51.100.{n}" for n in range(60))]
    start = datetime(2026, 10, 2, tzinfo=UTC)
    return [
        Hit(start + timedelta(seconds=n), generator.choice(clients), generator.choice(URLS), size)
        for n in range(count)
        for size in [generator.choice([0, 5, generator.randrange(9000)])]
    ]


def _format_local_time(hit):
    return f"{hit.time.astimezone(timezone(timedelta(hours=2))):%d/%b/%Y:%H:%M:%S %z}"


def format_tab_separated(hit):
    return f"{hit.time.timestamp():.0f}\t{hit.logged_client}\t{hit.url}\n"


def format_common(hit):
    time = _format_local_time(hit)
    return f'{hit.logged_client} - - [{time}] "GET {hit.url} HTTP/1.1" 200 {hit.size or "-"}\n'


def format_combined(hit):
    return format_common(hit)[:-1] + ' "https://example.org/" "Agent/1.0 (X11)"\n'


def format_virtual_host(hit):
    return "shop.example:443 " + format_combined(hit)[:-1] + ' "203.0.113.9" 0.004\n'


def format_nginx_json(hit):
    fields = {
        "time_local": _format_local_time(hit),
        "remote_addr": hit.logged_client,
        "status": "200",
    }
    fields |= {"request": f"GET {hit.url} HTTP/1.1", "body_bytes_sent": str(hit.size)}
    return json.dumps(fields) + "\n"


def format_nginx_iso_json(hit):
    fields = {"time_iso8601": hit.time.isoformat(), "remote_addr": hit.logged_client, "status": 200}
    return json.dumps(fields | {"request_uri": hit.url, "body_bytes_sent": hit.size}) + "\n"


def format_caddy(hit):
    request = {"remote_ip": hit.logged_client, "method": "GET", "uri": hit.url, "headers": {}}
    fields = {"ts": hit.time.timestamp(), "request": request, "size": hit.size, "status": 200}
    return json.dumps(fields, separators=(",", ":")) + "\n"


SIZED_FORMATS = [
    format_common,
    format_combined,
    format_virtual_host,
    format_nginx_json,
    format_nginx_iso_json,
    format_caddy,
]
FORMATS = [format_tab_separated, *SIZED_FORMATS]


def format_log_lines(records, formats=FORMATS):
    return [formats[n % len(formats)](hit) for n, hit in enumerate(records)]


def to_sorted_rows(tuples):
    return sorted(tuple(str(value).replace("\\", "\\\\") for value in row) for row in tuples)


def count_words(text):
    return Counter(re.findall("[^ \t\r\n\f]+", text))


def compute_histogram(text, width):
    intervals = Counter((count - 1) // width for count in count_words(text).values())
    return to_sorted_rows((n * width + 1, (n + 1) * width, words) for n, words in intervals.items())


def compute_preferred_logs(first, second):
    a, b = (Counter(hit.client for hit in log) for log in (first, second))
    return to_sorted_rows(
        (c, "tie" if a[c] == b[c] else "first" if a[c] > b[c] else "second") for c in a | b
    )


def get_topic(url):
    return TOPICS.get(url) or TOPICS.get(url.split("?")[0])


def compute_top_topics(records):
    topics = defaultdict(list)
    for hit in records:
        if topic := get_topic(hit.url):
            topics[hit.client].append(topic)
    return to_sorted_rows(
        (client, min(statistics.multimode(values))) for client, values in topics.items()
    )


def compute_medians(records):
    sizes = defaultdict(list)
    for hit in records:
        sizes[hit.url].append(hit.size)
    return to_sorted_rows((url, f"{statistics.median(values):g}") for url, values in sizes.items())
