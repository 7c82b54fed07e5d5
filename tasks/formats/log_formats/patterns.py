"""Patterns: the data that describes a log format to the scanner.

A pattern is a literal string, a `Step`, a `Choice`, a `JsonObject`, or a tuple of patterns that
match in sequence. A step never gives back bytes. When a later step fails, the scanner tries the
next alternative of the most recent `Choice`.

A step's `Role` says what the matched text is. The step fails if the text is invalid for its role.

| Role | Text |
|---|---|
| `CLIENT`, `METHOD`, `URL`, `STATUS`, `SIZE`, `REFERRER`, `AGENT` | That field |
| `TIME` | A date and time with a zone, or Unix time in any unit |
| `LOCAL_TIME` | The same, but the zone defaults to the line's `ZONE`, and then to UTC |
| `UNIX_SECONDS`; `DATE` with `CLOCK` | The time, in UTC |
| `CLIENT_AND_PORT` | The client, which ends in a port even if it is IPv6 without brackets |
| `CLIENT_ADDRESS` | The client, which must be an IP address |
| `FORWARDED` | Replaces the client, unless it is empty, `-` or `unknown` |
| `URL_WITH_DASH` | The URL, followed by `-` if it has no query string |
| `REQUEST` | A request line. It supplies a missing method or URL. |
| `PATH` with `QUERY` | They supply a URL that is still missing |
| `ADDRESS`, `NAME` | An IP address, or anything else. It is checked and not stored. |
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from tasks.formats.native.program import Operation, Role

type Pattern = str | Step | Choice | JsonObject | tuple[Pattern, ...]

ALL_BYTES = bytes(range(256))


@dataclass(frozen=True)
class Step:
    """One instruction of the scanner. The functions below create them."""

    operation: Operation
    role: Role = Role.IGNORED
    data: bytes = b""
    argument: int = 0
    is_json: bool = False  # Whether the matched text has JSON escapes.
    byte_range: tuple[int, int] = (0, 0)  # Consecutive members of a run, to skip many at a time.
    # The compiler sets these.
    literal: bytes = b""  # Up to 8 bytes that must follow the matched text.
    next_index: int = 0
    alternatives: tuple[int, ...] = ()


class Choice:
    """Matches the first of `alternatives` with which the rest of the line matches."""

    def __init__(self, *alternatives: Pattern) -> None:
        self.alternatives = alternatives


@dataclass(frozen=True)
class JsonObject:
    """Accepts the rest of the line if it is a JSON object with a time and a client.

    Attributes:
        keys: Each role's key paths, such as "request.uri". The first with a value is used.
        nested: For a top-level key, a pattern that decides the outcome if it matches the key's
            value. None stands for the whole format. A pattern cannot contain a `JsonObject`.
        required_role: A role that must have a key in the object.
        is_strict: Whether to fail if the URL, status or size may be under an unknown key.
    """

    keys: Sequence[tuple[Role, Sequence[str]]] = ()
    nested: Mapping[str, Pattern | None] = field(default_factory=dict)
    required_role: Role = Role.IGNORED
    is_strict: bool = False


END = Step(Operation.END)
ACCEPT = Step(Operation.ACCEPT)  # The line is a record, whatever follows.
SKIP = Step(Operation.SKIP)  # The line is no record and no error, whatever follows.


@cache
def make_byte_table(members: bytes) -> bytes:
    """Return 256 flags that say which bytes are in `members`."""
    table = bytearray(256)
    for byte in members:
        table[byte] = 1
    return bytes(table)


def exclude_bytes(excluded: bytes) -> bytes:
    """Return all bytes that are not in `excluded`."""
    return ALL_BYTES.translate(None, excluded)


def match_run(members: bytes, role: Role = Role.IGNORED, min_size: int = 1) -> Step:
    """Match all following bytes that are in `members`, and at least `min_size` of them."""
    table = make_byte_table(members)
    anchor = ord("0") if table[ord("0")] else members[0]  # Most runs are numbers or addresses.
    byte_range = table.rfind(0, 0, anchor) + 1, (table + b"\0").find(0, anchor) - 1
    return Step(Operation.RUN, role, table, min_size, byte_range=byte_range)


def match_word_list(members: bytes, role: Role = Role.IGNORED) -> Step:
    """Match a run of `members`, and any further runs that follow ", " or " : "."""
    return replace(match_run(members, role, min_size=0), operation=Operation.WORD_LIST)


def match_until(literal: str, role: Role = Role.IGNORED) -> Step:
    """Match up to the first `literal`, or to the end of the line."""
    return Step(Operation.UNTIL, role, literal.encode())


def match_until_quote(role: Role = Role.IGNORED) -> Step:
    """Match up to the first double quote that no backslash escapes, or to the end of the line."""
    return Step(Operation.QUOTED, role)


def match_rest(role: Role = Role.IGNORED) -> Step:
    """Match the rest of the line."""
    return Step(Operation.REST, role)


def match_time(role: Role = Role.TIME) -> Step:
    """Match a time of the syntax that `role` allows."""
    return Step(Operation.TIMESTAMP, role)


def require_next_byte(members: bytes) -> Step:
    """Match nothing, and fail unless the next byte is in `members`."""
    return Step(Operation.AHEAD, data=make_byte_table(members))


def require_absence(literal: str) -> Step:
    """Match nothing, and fail if the rest of the line contains `literal`."""
    return Step(Operation.ABSENT, data=literal.encode())


def set_mark(index: int) -> Step:
    """Match nothing, and count the record under the mark `index`, which is 0 or 1."""
    return Step(Operation.MARK, argument=index)


def make_optional(*patterns: Pattern) -> Choice:
    """Match the sequence `patterns` or, failing that, nothing."""
    return Choice(patterns, ())


def repeat_lazily(pattern: Pattern, max_count: int) -> Pattern:
    """Match `pattern` as few times as possible, and at most `max_count` times."""
    return Choice((), (pattern, repeat_lazily(pattern, max_count - 1))) if max_count else ()
