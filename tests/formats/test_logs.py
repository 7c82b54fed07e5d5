"""The `Logs` reader, on the formats that need no options."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import pipelines
from tasks.errors import NightmillError
from tasks.formats import blocks
from tasks.formats.logs import FIELDS, Logs
from tests.support import build, read_counters, read_rows, reference
from tests.support.logs import parse_log, read_log

CASES = Path(__file__).parent / "logs"
AT = "[02/Oct/2026:10:00:00 +0200]"
GET = f'{AT} "GET /a HTTP/1.1"'
TIME = datetime(2026, 10, 2, 8, tzinfo=UTC)
COLUMNS = ("time", "client", "url", "status", "size")
RECORD = (TIME, "192.0.2.7", "/a", 200, 512)
COMBINED = f'192.0.2.7 - - {GET} 200 512 "-" "Demo/1"'
HAPROXY = 'front back/one 0/0/0/1/1 200 512 - - ---- 1/1/0/0/0 0/0 "GET /a HTTP/1.1"'
NGINX_JSON = {"remote_addr": "192.0.2.7", "time_iso8601": "2026-10-02T10:00:00+02:00"}
SPECIAL_CASES = {
    "apache-ssl-request": [],
    "caddy-error-entry": [(*RECORD[:3], 502, 512)],
    "client-then-vhost": [],
    "proxy-manager": [],
    "torn-line": [(TIME + timedelta(seconds=1), "192.0.2.8", "/b", 200, 512)],
    "trailing-xff": [(TIME, "198.51.100.1", *RECORD[2:])],
    "xff-then-proxy": [],
}


@pytest.mark.parametrize("path", sorted(CASES.iterdir()), ids=lambda path: path.stem)
def test_sample_files_are_read_whole_or_rejected(path):
    expected = SPECIAL_CASES.get(path.stem, [RECORD])
    records, line_stats = read_log(path, *COLUMNS)
    assert records.rows() == expected
    assert line_stats[0].rejected == (not expected or path.stem == "torn-line")
    assert read_log(path, "client")[0].rows() == [(row[1],) for row in expected]


@pytest.mark.parametrize(
    ("line", "url", "status", "size"),
    [
        (rf'192.0.2.7 - - {GET} 200 5 "-" "Tablet 10\" (Linux)"', "/a", 200, 5),
        (f"192.0.2.7 - first last {GET} 401 -", "/a", 401, 0),
        (f'192.0.2.7 - "" {AT} "GET /find?q=a b HTTP/1.1" 200 5', "/find?q=a b", 200, 5),
        (rf'192.0.2.7 - - {AT} "\x16\x03\x01" 400 0 "-" "-"', None, 400, 0),
        (f'192.0.2.7 - - {AT} "-" 408 -', None, 408, 0),
        (f'192.0.2.7 - - {AT} "HELP me" - -', None, None, 0),
        (f'192.0.2.7 - - {AT} "GET /old" 200 5', "/old", 200, 5),
        (f'192.0.2.7 - - {AT} "get  /a  HTTP/1.1" 400 5', "/a", 400, 5),
        (f'192.0.2.7 - - {AT} "GET http://shop.example?q HTTP/1.1" 200 5', "/?q", 200, 5),
        (f'192.0.2.7, 198.51.100.1 - - {GET} 200 5 "-" "-"', "/a", 200, 5),
        (f"192.0.2.7,198.51.100.1 - - {GET} 200 5", "/a", 200, 5),
        (f"unknown, 192.0.2.7 198.51.100.1 - - {GET} 200 5", "/a", 200, 5),
        (f'shop.example:443 192.0.2.7 - - {GET} 200 5 "-" "-"', "/a", 200, 5),
        (f"203.0.113.5:80 192.0.2.7 - - {GET} 200 5", "/a", 200, 5),
        (f"shop.example 192.0.2.7, 198.51.100.1 - first last {GET} 200 5", "/a", 200, 5),
        (f'192.0.2.7 - - {GET} 200 5 "-" "Mozilla/5.0 (cut sho', "/a", 200, 5),
        (f"192.0.2.7 ident user {GET} 200 5", "/a", 200, 5),
        (rf'192.0.2.7 - - {AT} "GET /\"q\" HTTP/1.1" 404 9', r"/\"q\"", 404, 9),
        (f'192.0.2.7 - - {AT} "OPTIONS * HTTP/1.0" 200 -', "*", 200, 0),
        (f'::ffff:192.0.2.7 - - {GET} 200 5 "-" "-" "203.0.113.9"\t12', "/a", 200, 5),
        ('192.0.2.7 - - [2026-10-02T10:00:00+02:00] "GET /a HTTP/1.1" 200 5', "/a", 200, 5),
        (f"192.0.2.7 - - {GET} 200 {10**14 - 1}", "/a", 200, 10**14 - 1),
        (f"\0\0\0{COMBINED}", "/a", 200, 512),
        ("1790928000\t192.0.2.7\t/a b", "/a b", None, None),
        ("1790928000.0\t 192.0.2.7 \t-", None, None, None),
        (" 1790928000\t192.0.2.7\t/a\textra", "/a", None, None),
        (
            '2026-10-02T08:00:00.000000Z lb 192.0.2.7:1 - -1 -1 -1 - - 57 502 "- - - " "-" - -',
            None,
            None,
            502,
        ),
        (
            f"0a bucket {AT} 192.0.2.7 - REQ1 REST.COPY.OBJECT_GET a - 200 - - 5 - - - - - id",
            None,
            200,
            0,
        ),
        (
            "192.0.2.7:1 [02/Oct/2026:08:00:00.000] f f/<NOSRV> -1/-1/-1/-1/8 -1 +0 - - CR-- "
            '2/2/2/0/0 0/0 {a b|c} {} "<BADREQ>"',
            None,
            None,
            0,
        ),
        (
            "2026-10-02T10:00:03.5+02:00 lb haproxy[1]: ::ffff:192.0.2.7:80 "
            f"[02/Oct/2026:10:00:00.000] {HAPROXY}",
            "/a",
            200,
            512,
        ),
        (
            json.dumps(NGINX_JSON | {"uri": "/a", "args": "b=c", "status": None}),
            "/a?b=c",
            None,
            None,
        ),
        (json.dumps(NGINX_JSON | {"request": "", "x": [{"status": "a"}]}), None, None, None),
    ],
)
def test_unusual_lines_are_records(line, url, status, size):
    assert parse_log(line, *COLUMNS).records.rows() == [(TIME, "192.0.2.7", url, status, size)]


@pytest.mark.parametrize(
    "line",
    [
        "not a log",
        "1790928000000\t192.0.2.7\t/milliseconds",
        "1790928000\t\t/nobody",
        "1790928000\t192.0.2.7\tGET\t/a",
        '192.0.2.7 - - [31/Feb/2026:10:00:00 +0200] "GET /a HTTP/1.1" 200 5',
        '192.0.2.7 - - [02/Oct/2026:10:00:00] "GET /a HTTP/1.1" 200 5',
        f'192.0.2.7 - - {AT} "GET /cut',
        f"192.0.2.7 - - {GET} 200",
        f"192.0.2.7 - - {GET} 200 {2**63 - 1}",
        f"192.0.2.7 - - {GET} 200 5kB",
        f"192.0.2.7 - - {GET} 15 200 512",
        f'192.0.2.7 - - {AT} "shop.example" "GET /a HTTP/1.1" 200 5',
        f"192.0.2.7 shop.example - - {GET} 200 5",
        f"192.0.2.7:50123 shop.example - - {GET} 200 5",
        f"shop.example 192.0.2.7 - {GET} 200 5",
        '{"remote_addr": "192.0.2.7", "time_local": "02/Oct',
        '{"level": "info", "ts": 1790928000.0, "msg": "serving"}',
        json.dumps(NGINX_JSON | {"status": "OK"}),
        json.dumps(NGINX_JSON | {"request_uri": "/a", "status": 200, "sent": 512}),
        json.dumps(NGINX_JSON | {"req": "GET /a HTTP/1.1", "status": 200, "size": 5}),
        json.dumps(NGINX_JSON) * 2,
        json.dumps({"log": COMBINED})[:-20],
        '{"a":' * 100_000,
    ],
    ids=lambda line: line[:80],
)
def test_lines_that_are_not_fully_understood_are_rejected(line):
    batch = parse_log(line, "client")
    assert (batch.records.height, batch.line_stats[0].rejected) == (0, 1)


def test_a_line_that_another_interrupts_is_rejected(tmp_path):
    interrupted = f'198.51.100.99 - - {GET} 404 9 "https://example.org/" "Other/2"'
    log = "".join(f"{interrupted[:size]}{COMBINED}\n" for size in range(4, len(interrupted) + 1))
    (tmp_path / "log").write_text(log)
    assert read_log(tmp_path / "log", "line")[0].rows() == []


@pytest.mark.parametrize(
    "prefix",
    [
        "<190>Oct 12 10:00:00 web1 nginx[7]: ",
        "2026-10-02T10:00:00.1+02:00 web1 nginx: ",
        "<190>1 2026-10-02T08:00:00Z web1 nginx 7 - - ",
        "web-1  | ",
        "2026-10-02T08:00:00.1Z stdout F ",
    ],
)
def test_prefixes_are_ignored_on_every_format(prefix):
    hits = reference.generate_hits(1, 12)
    lines = reference.format_log_lines(hits, reference.SIZED_FORMATS)
    records = parse_log("".join(prefix + line for line in lines), "client", "size").records
    assert records.rows() == [(hit.client, hit.size) for hit in hits]


@pytest.mark.parametrize(
    "time",
    [
        1790928000.25,
        1790928000250.0,
        1790928000250000000,
        "2026-10-02T10:00:00.250+0200",
        "2026-10-02T08:00:00.25Z",
        "2026/10/02 08:00:00.250000000",
        "02/Oct/2026:10:00:00.25 +0200",
    ],
)
def test_caddy_time_formats_and_unix_sockets(time):
    line = json.dumps({"ts": time, "request": {"remote_ip": "@", "client_ip": ""}})
    assert parse_log(line, "time", "client").records.rows() == [
        (TIME + timedelta(seconds=0.25), "@")
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_formats_mix_line_by_line(newline):
    hits = reference.generate_hits(1)
    log = "\ufeff" + "".join(reference.format_log_lines(hits)).replace("\n", newline)
    assert parse_log(log, "time", "client", "url").records.rows() == [
        (hit.time, hit.client, hit.url) for hit in hits
    ]


def test_every_line_is_counted():
    good = reference.format_log_lines(reference.generate_hits(1, 7))
    skipped = ["\n", " \t\n", "# note\n", f"# {COMBINED}\n", "time\tclient\turl\n"]
    rejected = ["not a log\n", "some\tother\twords\n"]
    batch = parse_log("".join(["when\twho\twhat\n", *good, *skipped, *rejected]), "line")
    assert batch.records["line"].to_list() == [line[:-1] for line in good]
    [stats] = batch.line_stats
    assert (stats.lines, stats.skipped, stats.rejected) == (15, 6, 2)
    assert stats.samples == [(13, "not a log"), (14, "some\tother\twords")]


def test_only_the_first_row_of_names_is_a_header():
    [stats] = parse_log("\n# note\n" + "some\tother\twords\n" * 3, "client").line_stats
    assert (stats.skipped, stats.rejected) == (3, 2)


def test_samples_of_rejected_lines_are_bounded():
    [stats] = parse_log("x" * 1000 + "\nx" * 99_999, "client").line_stats
    assert (stats.rejected, len(stats.samples), len(stats.samples[0][1])) == (100_000, 20, 500)


@pytest.mark.parametrize("format_line", reference.FORMATS)
@pytest.mark.parametrize(
    ("logged", "expected"),
    [
        ("/é".encode(), "/é"),
        (rb"/\xC3\xA9", "/é"),
        (rb"/\xc3\xa9", "/é"),
        (b"/\xe9", r"/\xe9"),
        (rb"/\xE9", r"/\xe9"),
    ],
)
def test_a_url_has_one_spelling(format_line, logged, expected):
    line = format_line(reference.Hit(TIME, "192.0.2.7", "/URL", 1)).encode()
    assert parse_log(line.replace(b"/URL", logged), "url").records.rows() == [(expected,)]


def test_an_address_is_a_virtual_host_only_in_a_file_with_named_hosts(tmp_path):
    named, address = f"shop.example {COMBINED}\n", f"203.0.113.5 {COMBINED}\n"
    path = tmp_path / "access.log"
    path.write_text(named + address)
    assert read_log(path, "client")[0].rows() == [("192.0.2.7",)] * 2
    assert read_log(path, "client", start=len(named))[0].rows() == [("192.0.2.7",)]
    path.write_text(named + address * 50)  # One junk value of X-Forwarded-For.
    assert read_log(path, "client")[1][0].rejected == 50


@pytest.mark.parametrize("name", ["u_ex.log", "u_ex.log.gz"])
def test_w3c_fields_change_in_mid_file_for_any_split(tmp_path, monkeypatch, name):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100)
    first = "#Fields: date time c-ip cs-uri-stem cs-uri-query sc-status sc-bytes\r\n"
    first += "2026-10-02 08:00:00 192.0.2.7 /a b=c 200 512\r\n" * 5
    second = "#Fields: sc-bytes sc-status time s-ip c-ip cs-uri-stem date\r\n"
    second += "404 200 08:00:00 203.0.113.5 192.0.2.7 /a 2026-10-02\r\n" * 5
    data = f"\ufeff{first}{second}".encode()
    path = tmp_path / name
    path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    expected = [(*RECORD[:2], "/a?b=c", 200, 512)] * 5 + [(*RECORD[:4], 404)] * 5
    for offset in range(1, len(data), 37):
        before, after = read_log(path, *COLUMNS, end=offset), read_log(path, *COLUMNS, start=offset)
        assert before[0].rows() + after[0].rows() == expected


def test_all_columns(tmp_path):
    path = tmp_path / "access.log"
    line = f'192.0.2.7 - - {GET} 200 512 "https://example.org/" "Demo/1"'
    path.write_text(line)
    records, _ = read_log(path, "label", "file", *FIELDS, label="web1")
    assert records.row(0) == (
        *("web1", str(path), TIME, "192.0.2.7", "GET", "/a", 200, 512),
        *("https://example.org/", "Demo/1", line),
    )
    assert dict(records.drop("label", "file").schema) == FIELDS
    assert Logs("label", "file", *FIELDS).make_empty_records().equals(records.clear())


def test_require_sizes_names_a_file_without_them():
    with pytest.raises(NightmillError, match="log is in a log format without response sizes"):
        parse_log("1790928000\t192.0.2.7\t/a", reader=Logs("url", require_sizes=True))


def test_sizes_whose_sum_would_overflow_are_rejected_lines(tmp_path):
    source = tmp_path / "access.log"
    source.write_text(f"{COMBINED}\n" + f"192.0.2.7 - - {GET} 200 {2**63 - 1}\n" * 2)
    build(pipelines.MedianSize(source=source, dest=tmp_path / "out", max_rejected=1))
    assert read_rows(tmp_path / "out") == [("/a", "512")]
    assert read_counters(tmp_path / "out")["rejected_records"] == 2
