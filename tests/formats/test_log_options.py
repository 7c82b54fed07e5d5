"""`--log-format` and `--client-field`."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

import pipelines
from tasks.errors import NightmillError
from tasks.formats.log_formats import validate_log_options
from tests.support import RunError, build, read_output_text
from tests.support.logs import parse_log, read_log

CASES = Path(__file__).parent / "logs"
COLUMNS = ("time", "client", "url", "status", "size")
RECORD = (datetime(2026, 10, 2, 8, tzinfo=UTC), "192.0.2.7", "/a", 200, 512)
COMBINED = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
    '"$http_referer" "$http_user_agent"'
)
PROXY_MANAGER = (
    "[$time_local] $upstream_cache_status $upstream_status $status - $request_method $scheme $host "
    '"$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] '
    '[Sent-to $server] "$http_user_agent" "$http_referer"'
)
CLIENT_THEN_HOST = r"%h %v %l %u %p %t \"%r\" \"%q\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\""


@pytest.mark.parametrize(
    ("name", "log_format", "client_field"),
    [
        ("proxy-manager", PROXY_MANAGER, None),
        ("client-then-vhost", CLIENT_THEN_HOST, None),
        ("client-then-vhost", f'LogFormat "{CLIENT_THEN_HOST}" custom', "remote_host"),
        ("xff-then-proxy", f"$http_x_forwarded_for {COMBINED}", "$http_x_forwarded_for"),
        ("xff-list-then-proxy", f"$http_x_forwarded_for {COMBINED}", "X-Forwarded-For"),
        ("xff-unknown", COMBINED.replace("remote_addr", "http_x_forwarded_for"), None),
        ("trailing-xff", None, "http_x_forwarded_for"),
        ("trailing-xff", "combined", "%{X-Forwarded-For}i"),
        (
            "trailing-xff",
            f"log_format main '{COMBINED} '\n    '\"$http_x_forwarded_for\"';",
            "http_x_forwarded_for",
        ),
        ("syslog-prefix", COMBINED, "remote_addr"),
        ("docker-json-compact", COMBINED, None),
        ("client-with-port", "vhost_combined", "remote_addr"),
        ("alb", "alb", None),
        ("s3-access", "s3", None),
        ("haproxy", "haproxy", None),
        ("w3c-iis", "iis", None),
        ("cloudfront", "cloudfront", None),
        ("traefik-json", "traefik", None),
        ("traefik-json", None, "http_x_forwarded_for"),
        ("caddy-empty-client-ip", "caddy", None),
        ("json-uri-key", "json", None),
    ],
)
def test_sample_files_with_options(name, log_format, client_field):
    options = {"log_format": log_format, "client_field": client_field}
    assert read_log(CASES / f"{name}.log", *COLUMNS, **options)[0].rows() == [RECORD]


def test_a_format_without_a_status():
    log_format = '%t %h %{SSL_PROTOCOL}x %{SSL_CIPHER}x "%r" %b'
    records, _ = read_log(CASES / "apache-ssl-request.log", *COLUMNS, log_format=log_format)
    assert records.rows() == [(*RECORD[:3], None, 512)]


@pytest.mark.parametrize(
    ("name", "log_format", "client_field"),
    [
        ("trailing-xff", COMBINED, None),
        ("alb", "combined", None),
        ("syslog-prefix", None, "http_x_forwarded_for"),
        ("json-uri-key", None, "http_x_forwarded_for"),
        ("w3c-iis", None, "http_x_forwarded_for"),
    ],
)
def test_a_line_without_exactly_the_fields_is_rejected(name, log_format, client_field):
    options = {"log_format": log_format, "client_field": client_field}
    records, [stats] = read_log(CASES / f"{name}.log", "client", **options)
    assert (records.height, stats.rejected) == (0, 1)


@pytest.mark.parametrize(
    ("forwarded", "expected"), [("192.0.2.7,10.0.0.1", "192.0.2.7"), ("-", "proxy")]
)
def test_the_client_field_of_each_format(forwarded, expected):
    time = "2026-10-02T08:00:00Z"
    objects = (
        {"remote_addr": "proxy", "time": time, "http_x_forwarded_for": forwarded},
        {
            "ts": time,
            "request": {"remote_ip": "proxy", "headers": {"X-Forwarded-For": [forwarded]}},
        },
        {"ClientHost": "proxy", "StartUTC": time, "request_X-Forwarded-For": forwarded},
    )
    lines = [
        *map(json.dumps, objects),
        f'proxy - - [{time}] "-" 400 0 "-" "-" "{forwarded}"',
        "#Fields: date time c-ip cs(X-Forwarded-For)",
        f"2026-10-02 08:00:00 proxy {forwarded}",
    ]
    records = parse_log("\n".join(lines), "client", client_field="http_x_forwarded_for").records
    assert records.rows() == [(expected,)] * 5


@pytest.mark.parametrize(
    ("log_format", "client_field", "message"),
    [
        ("comined", None, "neither a preset .*combined.* single quotes"),
        ("$remote_addr $status", None, "has no time"),
        ("%t %r", None, "has no client"),
        (COMBINED, "http_x_real_ip", "has no variable http_x_real_ip"),
        ("alb", "http_x_real_ip", "alb has no field http_x_real_ip"),
        ("%h %t %>s%b", None, "no separator between status and body_bytes_sent"),
        ("%h %{%m/%d/%y}t", None, "unsupported time format %{%m/%d/%y}t"),
    ],
)
def test_invalid_options_name_the_cause(log_format, client_field, message):
    with pytest.raises(NightmillError, match=message):
        validate_log_options(log_format, client_field)


def test_validation_does_not_import_polars():
    script = (
        "import sys; from tasks.formats.log_formats import validate_log_options as validate; "
        "validate('combined', None); sys.exit('polars' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_unknown_format_fails_until_it_is_described(tmp_path):
    source = CASES / "proxy-manager.log"
    options = {"source": source, "dest": tmp_path / "out", "ip": "192.0.2.7"}
    with pytest.raises(RunError, match=r"(?s)Client 192\.0\.2\.7.*--log-format"):
        build(pipelines.FilterLog(**options))
    build(pipelines.FilterLog(**options, log_format=PROXY_MANAGER))
    assert read_output_text(tmp_path / "out") == source.read_text()
