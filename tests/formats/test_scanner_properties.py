"""The scanner against plain Python, on generated values."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from ipaddress import IPv6Address

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.checks import check_scanner
from tests.support.logs import parse_log
from tests.support.scanner_reference import canonicalize_client, decode_hex_escapes

seeded = settings(derandomize=True, deadline=None, max_examples=60)
OFFSETS = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
TIMES = st.datetimes(datetime(1000, 1, 2), datetime(9999, 12, 30), timezones=OFFSETS)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False) | st.text(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(), values, max_size=3),
    max_leaves=5,
)


def test_mutated_lines_match_the_reference():
    generator = random.Random(0)
    outcomes = sum((check_scanner(generator) for _ in range(50)), Counter())
    assert min(outcomes["record"], outcomes["rejected"]) > 200


@seeded
@given(st.lists(TIMES))
def test_times_match_datetime(times):
    texts = [
        text for time in times for text in (time.isoformat(), f"{time:%d/%b/%Y:%H:%M:%S.%f %z}")
    ]
    log = "".join(f'192.0.2.7 - - [{text}] "-" 408 -\n' * 2 for text in texts)
    expected = [time.astimezone(UTC) for time in times for _ in range(4)]
    assert parse_log(log, "time").records["time"].to_list() == expected


@seeded
@given(st.lists(st.sampled_from([0, 0, 0, 1, 0xA0, 0xDB8, 0xFFFF]), min_size=8, max_size=8))
def test_every_spelling_of_an_ipv6_address_is_one_client(groups):
    address = IPv6Address(":".join(f"{group:x}" for group in groups))
    spellings = [address, address.exploded.upper(), f"[{address}]:80", f"{address}:50123, a"]
    log = "".join(f"1\t{spelling}\t/\n" for spelling in spellings)
    assert parse_log(log, "client").records.rows() == [(str(address.ipv4_mapped or address),)] * 4


@seeded
@given(
    st.lists(
        st.sampled_from(["0", "1", "ffff", "0a", "DB8", "", "1.2.3.4"]), min_size=2, max_size=9
    )
)
def test_clients_match_ipaddress(groups):
    client = ":".join(groups)
    assert parse_log(f"1\t{client}\t/", "client").records.item() == canonicalize_client(client)


@seeded
@given(st.lists(st.text("é€😀\u0800\U0010ffff").map(str.encode) | st.binary()))
def test_hex_escapes_match_the_utf8_codec(pieces):
    url = "/" + "".join(f"\\x{byte:02X}" for byte in b"".join(pieces))
    assert parse_log(f"1\ta\t{url}", "url").records.item() == decode_hex_escapes(url)


@seeded
@given(st.text(), JSON_VALUES, st.booleans(), st.sampled_from([None, (",", ":"), (" , ", " : ")]))
def test_json_matches_the_json_module(text, other_value, ensure_ascii, separators):
    agent = f"<{text}>"
    fields = {"other": other_value, "msec": 1790928000, "http_user_agent": agent, "ip": "a"}
    fields |= {"uri": "/", "status": 200, "size": 5}
    line = json.dumps(fields, ensure_ascii=ensure_ascii, separators=separators)
    log = f"{line}\n{json.dumps({'log': line + chr(10)})}\n{line[:-1]}"
    batch = parse_log(log, "agent")
    assert batch.records.rows() == [(decode_hex_escapes(agent),)] * 2
    assert batch.line_stats[0].rejected == 1
