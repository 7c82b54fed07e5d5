"""Mutated inputs, and the checks of the compiled modules' results on them."""

import re
from collections import Counter
from pathlib import Path

import polars as pl

from tasks.formats.log_formats import compile_format, make_pattern
from tasks.formats.logs import FIELDS, Logs
from tasks.formats.native.program import Role
from tasks.formats.native.scanner import Scanner
from tasks.jobs.key_index import KeyIndex
from tasks.jobs.sums import SumTable
from tests.support import reference
from tests.support.logs import make_block
from tests.support.scanner_reference import FIELD_NAMES, parse_line

SAMPLES = Path(__file__).parents[1] / "formats/logs"
W3C_DIRECTIVE = "#Fields: date time cs-method cs-uri-stem cs-uri-query c-ip sc-status sc-bytes"
# Values of --log-format and --client-field.
OPTIONS = (
    *[(None, None)] * 8,
    (None, "http_x_forwarded_for"),
    ("vhost_combined", None),
    ('%t %h %{SSL_PROTOCOL}x %{SSL_CIPHER}x "%r" %b', None),
    ("$remote_addr - $remote_user [$time_local] $request $status $bytes_sent $http_referer", None),
    ('{"remote_addr": "$remote_addr", "time_iso8601": "$time_iso8601", "r": "$request"}', None),
)
FRAGMENTS = (
    *(bytes([byte]) for byte in b' \t\r\0"\\,:.-+/?%#[]{}0159aZ\xff'),
    *(b"\\x", b"\\xC3", b"\\xa9", b"\\xF0\\x9F\\x98\\x80", b"\\u", b"\\ud83d", b"\\ude00", b'\\"'),
    *(b"::", b"::ffff:", b"2001:DB8:0:0:1::", b"[::1]", b":80", b"unknown, ", b" : ", b" - - ["),
    *(b"http://", b" HTTP/", b"null", b'{"log":"', b'":[{', b"9" * 20, "é€".encode(), b"a" * 40),
)
SEED_LINES = [
    line
    for path in sorted(SAMPLES.iterdir())
    for line in path.read_bytes().splitlines()
    if not line.startswith(b"#")
] + [line.encode().strip() for line in reference.format_log_lines(reference.generate_hits(0, 21))]


def mutate_line(generator):
    """Return a sample line after a few random edits."""
    line = bytearray(generator.choice(SEED_LINES))
    for _ in range(generator.choice((0, 1, 1, 1, 2, 3, 8))):
        start = generator.randrange(len(line) + 1)
        end = start + generator.choice((0, 0, 1, 1, 2, 7, len(line)))
        other = generator.choice(SEED_LINES)
        splice = other[generator.randrange(len(other)) :][: generator.choice((5, 20, 500))]
        line[start:end] = generator.choice((b"", splice, *generator.choices(FRAGMENTS, k=5)))
    return bytes(line)


def check_scanner(generator, line_count=40):
    """Scan mutated lines, compare the text formats with the reference, and return the outcomes."""
    log_format, client_field = generator.choice(OPTIONS)
    lines = [mutate_line(generator) for _ in range(line_count)]
    # One chunk for each line, with a named host so that no file is read for one.
    header = f"{W3C_DIRECTIVE}\n".encode() + b'a b - - [1790928000] "-" 200 1 "-" "-" "-"\n'
    block = make_block(
        [header + line for line in lines], log_format=log_format, client_field=client_field
    )
    scan = Logs(*FIELD_NAMES, "line").scan(block, "utf-8")
    rows = iter(scan.records.with_columns(pl.col("time").cast(pl.Int64)).rows())
    scan.rejected["text"].to_list()  # Decodes each string.

    pattern = make_pattern(log_format, client_field, "" if log_format else W3C_DIRECTIVE)
    header_count = parse_line(pattern, header.splitlines()[1]) != "rejected"
    outcomes = Counter()
    for line, stats in zip(lines, scan.line_stats, strict=True):
        records = [next(rows)[:-1] for _ in range(stats.record_count)][header_count:]
        actual = records[0] if records else "skipped" if stats.skipped > 1 else "rejected"
        if line and b"{" not in line:
            expected = parse_line(pattern, line.decode(errors="backslashreplace").encode())
            assert actual == expected, (log_format, client_field, line, actual, expected)
        outcomes["record" if records else actual] += 1
    return outcomes


def check_memory_safety(generator, line_count=1000):
    """Scan many more lines than the reference can check, each at the end of its own allocation."""
    program = compile_format(*generator.choice(OPTIONS), W3C_DIRECTIVE)
    roles = [Role[name.upper()] for name in FIELDS]
    for _ in range(line_count):
        line = mutate_line(generator).decode(errors="backslashreplace").encode()
        scanner = Scanner(line, roles)
        scanner.scan(program, 0, len(line))
    return Counter(not_compared=line_count)


def check_table(generator):
    """Compare sums and lookups of mutated lines with `Counter` and `dict`."""
    lines = [mutate_line(generator).decode(errors="replace") for _ in range(100)]
    lines += [None, "", " ".join(map(str, range(generator.choice((0, 5000)))))]
    keys = [line and line[: generator.randrange(40)] for line in lines]
    start = generator.randrange(len(lines))
    frame = pl.DataFrame({"line": lines, "key": keys}).slice(start)
    words, pairs = SumTable(), SumTable()
    words.add_words(frame)
    pairs.add(frame, ("key", "line"), count="count")
    distinct_keys = list(dict.fromkeys(keys[::2]))
    indexes = KeyIndex(pl.Series(distinct_keys)).find_indexes(frame["key"]).to_list()
    assert indexes == list(map({key: n for n, key in enumerate(distinct_keys)}.get, keys[start:]))
    text = " ".join(filter(None, lines[start:]))
    assert dict(words.drain().rows()) == Counter(re.findall("[^ \t\r\n\f]+", text))
    assert {row[:2]: row[2] for row in pairs.drain().rows()} == Counter(
        frame.select("key", "line").rows()
    )
