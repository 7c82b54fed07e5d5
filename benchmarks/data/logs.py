"""Access logs in each format, with edge cases, comments and malformed lines."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
import polars as pl

from benchmarks.data.dataset import Dataset
from benchmarks.data.requests import generate_requests
from benchmarks.data.sampler import IntArray, KeyDistribution, KeyStyle, Sampler

SECONDS_PER_DAY = 86_400
START_TIMESTAMP = int(datetime(2026, 9, 1, 6, 25, tzinfo=UTC).timestamp())

# Line templates. `<name>` is a column of the requests, or a key of TIME_FIELDS or DERIVED_FIELDS.
COMMON = '<client> - - [<time>] "<method> <url> HTTP/1.1" <status> <size>'
COMBINED = COMMON + ' "<referrer>" "<agent>"'
NGINX = (
    '{"time_local":"<time>","remote_addr":"<client>","remote_user":"-",'
    '"request":"<method> <url> HTTP/1.1","status":"<status>","body_bytes_sent":"<size>",'
    '"http_referer":"<referrer>","http_user_agent":"<agent>"}'
)
CADDY = (
    '{"level":"info","ts":<seconds>.25,"logger":"http.log.access","msg":"handled request",'
    '"request":{"remote_ip":"<client>","remote_port":"41342","client_ip":"<client>",'
    '"proto":"HTTP/2.0","method":"<method>","host":"shop.example","uri":"<url>",'
    '"headers":{"User-Agent":["<agent>"],"Referer":["<referrer>"]}},"bytes_read":0,'
    '"duration":0.00093,"size":<size>,"status":<status>,"resp_headers":{"Server":["Caddy"]}}'
)
W3C_HEADER = (
    "#Software: Microsoft Internet Information Services 10.0\n#Version: 1.0\n"
    "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip "
    "cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status sc-bytes time-taken\n"
)
W3C = (
    "<w3c_time> 198.51.100.1 <method> <path> <query> 443 - <client> <w3c_agent> <referrer> "
    "<status> 0 0 <size> 15"
)
ALB = (
    "https <iso_time>.250000Z app/shop/50dc6c495c0c9188 <client>:50123 198.51.100.1:80 "
    '0.000 0.001 0.000 <status> <status> 90 <size> "<method> https://shop.example:443<url> '
    'HTTP/1.1" "<agent>" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 '
    "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/shop/73e2d6bc24d8a067 "
    '"Root=1-58337281-1d84f3d73c47ec4e58577259" "shop.example" "-" 0 <iso_time>.249000Z '
    '"forward" "-" "-" "198.51.100.1:80" "<status>" "-" "-"'
)
HAPROXY = (
    "<syslog_time> lb1 haproxy[812]: <client>:50123 [<haproxy_time>.250] front shop/web1 "
    '0/0/0/1/1 <status> <size> - - ---- 1/1/0/0/0 0/0 "<method> <url> HTTP/1.1"'
)
TRAEFIK = (
    '{"ClientHost":"<client>","ClientPort":"50123","ClientUsername":"-",'
    '"DownstreamContentSize":<size>,"DownstreamStatus":<status>,"Duration":930000,'
    '"OriginStatus":<status>,"RequestHost":"shop.example","RequestMethod":"<method>",'
    '"RequestPath":"<url>","RequestProtocol":"HTTP/2.0","RouterName":"shop@docker",'
    '"StartUTC":"<iso_time>.250000000Z","level":"info","msg":"",'
    '"request_User-Agent":"<agent>","time":"<iso_time>Z"}'
)
ACCESS_EDGE_CASES = [
    r'192.0.2.7 - - [<time>] "GET /a HTTP/1.1" 200 5 "-" "Tablet 10\" (Linux)"',
    '192.0.2.7 - first last [<time>] "GET /a HTTP/1.1" 401 -',
    '192.0.2.7 - "" [<time>] "GET /find?q=a b HTTP/1.1" 200 5',
    r'192.0.2.7 - - [<time>] "\x16\x03\x01" 400 0 "-" "-"',
    '192.0.2.7 - - [<time>] "-" 408 -',
    '192.0.2.7 - - [<time>] "GET /old" 200 5',
    '192.0.2.7, 198.51.100.1 - - [<time>] "GET /a HTTP/2.0" 200 5 "-" "-"',
    'shop.example:443 192.0.2.7 - - [<time>] "GET /a HTTP/1.1" 200 5 "-" "-"',
    '192.0.2.7 - - [<time>] "GET /a HTTP/1.1" 200 5 "-" "Mozilla/5.0 (cut sho',
    '192.0.2.70 - - [<time>] "GET /café HTTP/1.1" 200 7 "-" "-" 0.004 "192.0.2.7"',
]
TABBED_EDGE_CASES = ["<seconds>\t192.0.2.7\t/find?q=a b", "<seconds>\tHost.Example\t-"]
NON_RECORD_LINES = ["# rotated at <time>", "", "upstream timed out while reading response header"]


# Each field's offset from UTC in seconds, and its strftime format.
TIME_FIELDS = {
    "time": (2 * 3600, "%d/%b/%Y:%H:%M:%S +0200"),
    "iso_time": (0, "%Y-%m-%dT%H:%M:%S"),
    "w3c_time": (0, "%Y-%m-%d %H:%M:%S"),
    "syslog_time": (0, "%b %e %H:%M:%S"),
    "haproxy_time": (0, "%d/%b/%Y:%H:%M:%S"),
}
DERIVED_FIELDS = {
    "path": pl.col("url").str.split("?").list.first(),
    "query": pl.col("url").str.split("?").list.get(1, null_on_oob=True).fill_null("-"),
    "w3c_agent": pl.col("agent").str.replace_all(" ", "+", literal=True),
}


def _build_json_edge_cases(template: str) -> list[str]:
    return [
        template.replace("<agent>", r"Tablet 10\" (Linux)"),
        template.replace("<url>", "/find?q=a b").replace("<client>", "192.0.2.7"),
        template.replace("<method> <url> HTTP/1.1", "-").replace("<url>", r"/caf\u00e9"),
        template[:15],
    ]


def _wrap_docker_json(template: str) -> str:
    entry = {"log": template + "\n", "stream": "stdout", "time": "<iso_time>.250000000Z"}
    return json.dumps(entry, separators=(",", ":"))


# Each format's line template, and the templates of its edge cases.
FORMATS = {
    "tabbed": ("<seconds>\t<client>\t<url>", TABBED_EDGE_CASES),
    "common": (COMMON, ACCESS_EDGE_CASES),
    "combined": (COMBINED, ACCESS_EDGE_CASES),
    "vhost": ("shop.example:443 " + COMBINED, ACCESS_EDGE_CASES),
    "nginx": (NGINX, _build_json_edge_cases(NGINX)),
    "caddy": (CADDY, _build_json_edge_cases(CADDY)),
    "w3c": (W3C, [W3C.replace("<path>", "/café")]),
    "alb": (ALB, [ALB.replace("198.51.100.1:80 0.000 0.001 0.000", "- -1 -1 -1")]),
    "haproxy": (HAPROXY, [HAPROXY.replace("<method> <url> HTTP/1.1", "<BADREQ>")]),
    "traefik": (TRAEFIK, _build_json_edge_cases(TRAEFIK)),
    "docker": (_wrap_docker_json(COMBINED), list(map(_wrap_docker_json, ACCESS_EDGE_CASES[:6]))),
}


@dataclass(frozen=True)
class Log(Dataset):
    """An access log with evenly spaced timestamps.

    Attributes:
        format: A key of `FORMATS`.
        start_day: The days from `START_TIMESTAMP`, a typical rotation time, to the first record.
        day_count: The number of 24-hour periods that the records span.
        url_keys: The distribution of URLs, if it differs from `keys`, that of clients.
        url_style: The spelling of URLs. A `long` URL has over 150 bytes.
        ipv6_interval: One client in this many has an IPv6 address.
    """

    format: str = "combined"
    start_day: int = 0
    day_count: int = 1
    url_keys: KeyDistribution | None = None
    url_style: KeyStyle = "ascii"
    ipv6_interval: int = 20

    suffix = ".log"

    @property
    def header(self) -> str:
        return W3C_HEADER if self.format == "w3c" else ""

    def generate_lines(self, sampler: Sampler) -> pl.Series:
        template, edge_case_templates = FORMATS[self.format]
        duration = self.day_count * SECONDS_PER_DAY
        elapsed = sampler.get_indices() * duration / self._estimated_line_count
        start = START_TIMESTAMP + self.start_day * SECONDS_PER_DAY
        timestamps = start + np.minimum(elapsed, duration - 1).astype(np.int64)
        records = self._generate_records(sampler, timestamps)
        edge_cases = pl.concat(
            _render_template(edge_case, records.head(1))
            for edge_case in (*edge_case_templates, *NON_RECORD_LINES)
        )
        return sampler.inject_edge_cases(_render_template(template, records), edge_cases)

    @cached_property
    def _estimated_line_count(self) -> float:
        records = self._generate_records(Sampler(0, 0, 1000), np.full(1000, START_TIMESTAMP))
        lines = _render_template(FORMATS[self.format][0], records)
        return self.size / (lines.str.len_bytes().to_numpy().mean() + 1)

    def _generate_records(self, sampler: Sampler, timestamps: IntArray) -> pl.DataFrame:
        requests = generate_requests(
            sampler, self.keys, self.url_keys or self.keys, self.url_style, self.ipv6_interval
        )
        return requests.hstack(_format_times(timestamps))


def _format_times(timestamps: IntArray) -> pl.DataFrame:
    """Return the columns `seconds` and `TIME_FIELDS`, formatting each distinct timestamp once."""
    distinct, indices = np.unique(timestamps, return_inverse=True)
    columns = {
        name: pl.from_epoch(pl.col("seconds") + offset).dt.to_string(time_format)
        for name, (offset, time_format) in TIME_FIELDS.items()
    }
    return pl.DataFrame({"seconds": distinct}).with_columns(**columns)[indices]


def _render_template(template: str, records: pl.DataFrame) -> pl.Series:
    """Return a line per record, with each `<name>` in `template` replaced by that field."""
    parts = (
        DERIVED_FIELDS.get(part, pl.col(part)) if index % 2 else pl.lit(part)
        for index, part in enumerate(re.split(r"<([a-z]\w*)>", template))
    )
    return records.select(line=pl.concat_str(parts)).to_series()
