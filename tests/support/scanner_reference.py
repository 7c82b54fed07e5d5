"""The scanner's rules for text formats in plain Python, for differential tests.

It interprets a pattern directly, so it also checks the compiler. Values are parsed with regular
expressions, `datetime` and `ipaddress`. JSON is compared with the `json` module elsewhere.
"""

import re
from contextlib import suppress
from datetime import date
from ipaddress import IPv6Address

from tasks.formats.log_formats.patterns import Choice, JsonObject, Operation, Role, Step

FIELD_NAMES = ("time", "client", "method", "url", "status", "size", "referrer", "agent")
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
OTHER_MONTHS = {"okt": 10, "ott": 10, "out": 10, "oct.": 10, "set": 9, "mai": 5}
DATE = re.compile(rb"(\d\d)/([^/]{1,7})/(\d{4})|(\d{4})([-/])(\d\d)\5(\d\d)")
CLOCK = re.compile(rb"([01]\d|2[0-3]):([0-5]\d):([0-5]\d|60)(?:\.(\d+))?")
ZONE = re.compile(rb"Z| ?([+-])([01]\d|2[0-3])(?::?([0-5]\d)|(?!:?\d.))", re.DOTALL)
REQUEST = re.compile(
    r"([A-Za-z][A-Za-z_-]*) +(?:([^ ].*?) +HTTP/[0-9.]*|((?:/|[A-Za-z]+://).*))", re.DOTALL
)


def parse_line(pattern, line):
    """Return the record of the bytes `line` as a tuple, or "skipped", or "rejected"."""
    return next(_match((pattern,), line.removesuffix(b"\r").lstrip(b"\0"), 0, {}), "rejected")


def canonicalize_client(text):
    """Return the client of the list or address `text`."""
    client = _select_client(text) or text
    if brackets := re.fullmatch(r"\[(.+)\](?::[0-9]+)?", client, re.DOTALL):
        client = host = brackets[1]
    else:
        host = _strip_port(client)
    client, host = (text.encode().lower().decode() for text in (client, host))
    address, percent, zone = client.partition("%")
    for candidate, suffix in ((address, percent + zone), (host, "")):
        if parsed := _parse_ipv6(candidate):
            return str(parsed.ipv4_mapped or f"{parsed}{suffix}")
    return client if ":" in host else host


def decode_hex_escapes(text):
    r"""Decode runs of `\xNN` from 0x80 up as UTF-8."""

    def decode_run(run):
        digits = run[0].replace(r"\x", "")
        return run[0] if run[1] else bytes.fromhex(digits).decode(errors="backslashreplace")

    return re.sub(r"(\\\\)|(?:\\x[89a-fA-F][0-9a-fA-F])+", decode_run, text)


def _match(patterns, line, position, fields):
    """Yield the outcome of each way in which the sequence `patterns` matches at `position`."""
    if not patterns:
        return
    pattern, rest = patterns[0], patterns[1:]
    match pattern:
        case str() if line.startswith(pattern.encode(), position):
            yield from _match(rest, line, position + len(pattern.encode()), fields)
        case tuple():
            yield from _match(pattern + rest, line, position, fields)
        case Choice():
            for alternative in pattern.alternatives:
                yield from _match((alternative, *rest), line, position, fields)
        case JsonObject():
            pass
        case Step(operation=Operation.ACCEPT):
            yield _make_record(fields)
        case Step(operation=Operation.SKIP):
            yield "skipped"
        case Step():
            try:
                size, values = _match_step(pattern, line[position:], fields)
            except ValueError:
                return
            yield from _match(rest, line, position + size, fields | values)


def _require(value):
    if not value:
        raise ValueError
    return value


def _match_step(step, text, fields):
    """Return the size that `step` matches at the start of `text`, and the values that it stores."""
    size = 0
    match step.operation:
        case Operation.RUN | Operation.WORD_LIST:
            run = b"[%s]*" % re.escape(bytes(byte for byte in range(256) if step.data[byte]))
            more = rb"(?:(?<=,) %s|(?<=.) : (?=.)%s)*" % (run, run)
            is_list = step.operation == Operation.WORD_LIST and text and step.data[text[0]]
            size = re.match(run + more if is_list else run, text, re.DOTALL).end()
            _require(size >= step.argument)
        case Operation.QUOTED:
            size = re.match(rb'(?:[^"\\]|\\.?)*', text, re.DOTALL).end()
        case Operation.UNTIL:
            size = len(text.partition(step.data)[0])
        case Operation.REST:
            size = len(text)
        case Operation.TIMESTAMP:
            size, time = _parse_time(step.role, text, fields)
            return size, {Role.TIME: time}
        case Operation.AHEAD:
            _require(text and step.data[text[0]])
        case Operation.ABSENT:
            _require(step.data not in text)
        case Operation.END:
            _require(not text)
    return size, _parse_field(step.role, text[:size].strip(b" "), fields) if step.role else {}


def _parse_field(role, data, fields):
    text = data.decode()
    match role:
        case Role.CLIENT | Role.CLIENT_AND_PORT | Role.CLIENT_ADDRESS:
            _require(role != Role.CLIENT_ADDRESS or _is_address(_select_client(text) or ""))
            text = _strip_port(text) if role == Role.CLIENT_AND_PORT else text
            _require(text and not re.match("-[^,]", text) and _count_numeric_dots(text) < 4)
            return {Role.CLIENT: text}
        case Role.SIZE:
            return {role: 0 if text == "-" else int(_require(re.fullmatch("[0-9]{1,14}", text))[0])}
        case Role.STATUS if text != "-":
            return {role: int(_require(re.fullmatch("[0-9]{3}|0{1,14}", text))[0])}
        case Role.ADDRESS | Role.NAME:
            _require(_is_address(text) == (role == Role.ADDRESS))
            return {}
        case Role.UNIX_SECONDS | Role.DATE | Role.CLOCK | Role.ZONE:
            parsers = {Role.DATE: _parse_date, Role.CLOCK: _parse_clock, Role.ZONE: _parse_zone}
            size, value = (
                parsers[role](data) if role in parsers else _parse_time(role, data, fields)
            )
            _require(size == len(data))
            return {role if role in parsers else Role.TIME: value}
    is_absent = text in ("", "-") or (role == Role.FORWARDED and not _select_client(text))
    return {} if is_absent else {role: text}


def _to_microseconds(fraction, digit_count=6):
    return int((fraction or b"").ljust(digit_count, b"0")[:digit_count] or b"0")


def _parse_date(text):
    parts = _require(DATE.match(text))
    if parts[1]:
        name = bytes(byte | 32 for byte in parts[2]).decode(errors="replace")
        year, month, day = parts[3], OTHER_MONTHS.get(name) or MONTHS.index(name) + 1, parts[1]
    else:
        year, month, day = parts[4], parts[6], parts[7]
    cycles = 1 if int(year) == 0 else 0  # Python has no year 0.
    days = (date(int(year) + 400 * cycles, int(month), int(day)) - date(1970, 1, 1)).days
    return parts.end(), (days - 146_097 * cycles) * 86_400 * 10**6


def _parse_clock(text):
    parts = _require(CLOCK.match(text))
    seconds = int(parts[1]) * 3600 + int(parts[2]) * 60 + int(parts[3])
    return parts.end(), seconds * 10**6 + _to_microseconds(parts[4])


def _parse_zone(text):
    parts = _require(ZONE.match(text))
    minutes = int(parts[2] or 0) * 60 + int(parts[3] or 0)
    return parts.end(), minutes * 60 * 10**6 * (-1 if parts[1] == b"-" else 1)


def _parse_time(role, text, fields):
    with suppress(ValueError):
        _require(role != Role.UNIX_SECONDS)
        date_size, day = _parse_date(text)
        _require(re.match(b"[:T ]", text[date_size:]))
        clock_size, clock = _parse_clock(text[date_size + 1 :])
        size = date_size + 1 + clock_size
        with suppress(ValueError):
            zone_size, offset = _parse_zone(text[size:])
            return size + zone_size, day + clock - offset
        _require(role == Role.LOCAL_TIME)
        return size, day + clock - fields.get(Role.ZONE, 0)
    parts = _require(re.match(rb"(\d{1,19})(?!\d)(?:\.(\d+))?", text))
    digit_count, value = len(parts[1]), int(parts[1])
    if role == Role.UNIX_SECONDS or digit_count <= 11:
        _require(value <= 253_402_128_000 and (role == Role.UNIX_SECONDS or digit_count >= 9))
        return parts.end(), value * 10**6 + _to_microseconds(parts[2])
    if digit_count <= 14:
        return parts.end(), value * 1000 + _to_microseconds(parts[2], 3)
    return parts.end(), value // 1000 if digit_count > 17 else value


def _select_client(text):
    items = (item.strip(" ") for item in text.split(","))
    return next((item for item in items if item not in ("", "-", "unknown", "Unknown")), None)


def _strip_port(text):
    return re.sub(r"(?s)(?<=.):[0-9]+\Z", "", text)


def _count_numeric_dots(text):
    return text.count(".") if re.fullmatch("[0-9.]{1,32}", text) else 0


def _parse_ipv6(text):
    with suppress(ValueError):
        return None if "%" in text else IPv6Address(text)


def _is_address(text):
    return _count_numeric_dots(_strip_port(text)) >= 3 or _parse_ipv6(text) is not None


def _make_record(fields):
    request = REQUEST.fullmatch(fields.get(Role.REQUEST, ""))
    url, query = fields.get(Role.URL) or (request and (request[2] or request[3])), None
    if not url:
        url, query = fields.get(Role.PATH), fields.get(Role.QUERY)
    if url and query and "?" not in url:
        url += "?" + query.removeprefix("?")
    url = url and re.sub(r"^[A-Za-z]+://[^/?]*/?", "/", url)
    texts = fields.get(Role.METHOD) or (request and request[1]), url
    texts += fields.get(Role.REFERRER), fields.get(Role.AGENT)
    method, url, referrer, agent = (text and decode_hex_escapes(text) for text in texts)
    time = fields[Role.TIME] if Role.TIME in fields else fields[Role.DATE] + fields[Role.CLOCK]
    client = canonicalize_client(fields.get(Role.FORWARDED) or fields[Role.CLIENT])
    status, size = fields.get(Role.STATUS), fields.get(Role.SIZE)
    return time, client, method, url, status, size, referrer, agent
