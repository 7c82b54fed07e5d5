"""The patterns of the text formats that need no format string."""

from string import ascii_letters, digits

from tasks.formats.log_formats.patterns import (
    ACCEPT,
    END,
    SKIP,
    Choice,
    Pattern,
    exclude_bytes,
    make_optional,
    match_run,
    match_time,
    match_until,
    match_until_quote,
    match_word_list,
    repeat_lazily,
    require_absence,
    require_next_byte,
    set_mark,
)
from tasks.formats.native.program import Role

# Marks of lines with two fields before the ident: a name and a client, or two addresses.
NAMED_HOST_MARK, TWO_ADDRESSES_MARK = 0, 1

DIGITS = digits.encode()
ITEM_BYTES = (ascii_letters + digits + ".:_-[]%@/*+=").encode() + bytes(range(128, 256))
CLIENT_BYTES = ITEM_BYTES + b","
PADDING = match_run(b" ", min_size=0)
GAP = match_run(b" \t")
WORD = match_run(exclude_bytes(b' "'))
FIELD = (WORD, " ")  # One that is not used.
CLIENT = match_word_list(CLIENT_BYTES, Role.CLIENT)
STATUS = match_run(DIGITS + b"-", Role.STATUS)
SIZE = match_run(DIGITS + b"-", Role.SIZE)
# After an interrupted write, the next line continues the same one.
NO_SECOND_RECORD = require_absence(" - - [")

BLANK_OR_COMMENT = (match_run(b" \t\r\f\v", min_size=0), Choice(END, "#"), SKIP)

# What syslog, journalctl, Docker Compose and Kubernetes put before a message.
PREFIX = Choice(
    (
        repeat_lazily((WORD, GAP), 6),
        Choice((match_run(exclude_bytes(b' ":')), ": "), "| ", "stdout F "),
    ),
    ("<", match_run(DIGITS), ">1 ", FIELD * 5, "- "),  # RFC 5424, without structured data.
)


def match_quoted(role: Role) -> Pattern:
    """Match a field in double quotes."""
    return '"', match_until_quote(role), '"'


def make_access_pattern(head: Pattern, has_forwarded_field: bool) -> Pattern:
    """Return the common and combined formats, where `head` matches up to the time's bracket.

    With `has_forwarded_field`, the client is the quoted field after the user agent.
    """
    headers = (GAP, match_quoted(Role.REFERRER), GAP, match_quoted(Role.AGENT))
    truncated_headers = (
        '"',
        match_until_quote(Role.REFERRER),
        make_optional('"', GAP, '"', match_until_quote(Role.AGENT)),
    )
    if has_forwarded_field:
        tail: Pattern = (headers, GAP, match_quoted(Role.FORWARDED), Choice(END, GAP))
    else:
        tail = Choice(
            END,
            (headers, Choice(END, (GAP, NO_SECOND_RECORD))),
            (GAP, NO_SECOND_RECORD, make_optional(truncated_headers)),
        )
    fields = (
        ("]", match_run(exclude_bytes(b'"[\\'), min_size=0), match_quoted(Role.REQUEST), GAP),
        (Choice(STATUS, ('"', STATUS, '"')), GAP, Choice(SIZE, ('"', SIZE, '"')), tail),
    )
    # The same result in fewer steps, for a line with single spaces and no further fields.
    usual_headers = (" ", match_quoted(Role.REFERRER), " ", match_quoted(Role.AGENT))
    usual_fields = ("] ", match_quoted(Role.REQUEST), " ", STATUS, " ", SIZE)
    usual_tail = tail if has_forwarded_field else Choice((usual_headers, END), tail)
    return head, match_time(), Choice((usual_fields, usual_tail), fields), ACCEPT


_NAME = match_run(exclude_bytes(b' "'), Role.NAME)
_USER_WORD = (require_next_byte(exclude_bytes(b"-[")), match_run(exclude_bytes(b" ")), " ")
# Only an ident of `-` distinguishes a user name with spaces from further fields.
_NO_IDENT = Choice(
    " - - [",
    (" - ", match_run(exclude_bytes(b" "), min_size=0), " ", repeat_lazily(_USER_WORD, 5), "["),
)
_IDENT = (" ", _NAME, " ", match_run(exclude_bytes(b" ")), " [")
_HOST_NAME = (require_next_byte(exclude_bytes(b"-")), match_run(ITEM_BYTES, Role.NAME), " ")
_NO_HOST_NAME = Choice("- ", "unknown ")
_ADDRESS = match_run(ITEM_BYTES, Role.ADDRESS)
_CLIENT_ADDRESS = (" ", match_word_list(CLIENT_BYTES, Role.CLIENT_ADDRESS), _NO_IDENT)
_CLIENT_LIST = (
    Choice(("unknown,", PADDING, CLIENT), (match_run(ITEM_BYTES, Role.CLIENT), ",", PADDING)),
    match_word_list(CLIENT_BYTES),
)

CLIENT_FIRST = (CLIENT, Choice(_NO_IDENT, _IDENT))
HOST_FIRST = (FIELD, CLIENT_FIRST)
_UNAMBIGUOUS_HEADS = (
    CLIENT_FIRST,
    (Choice(_NO_HOST_NAME, (_HOST_NAME, set_mark(NAMED_HOST_MARK))), CLIENT_FIRST),
    # An X-Forwarded-For list, then the address of the proxy.
    (_CLIENT_LIST, " ", _ADDRESS, _NO_IDENT),
    # Apache's `%v:%p`, where the server's name is an address.
    (match_run(DIGITS + b".", Role.ADDRESS), ":", match_run(DIGITS), _CLIENT_ADDRESS),
)


def make_any_head(has_virtual_hosts: bool) -> Pattern:
    """Return the fields before the time, in any known arrangement.

    Two addresses are either a virtual host and the client, or the client and a proxy. They match
    only if `has_virtual_hosts`. An address followed by a name never matches.
    """
    two_addresses = (_ADDRESS, _CLIENT_ADDRESS, set_mark(TWO_ADDRESSES_MARK))
    return Choice(*_UNAMBIGUOUS_HEADS, *[two_addresses] * has_virtual_hosts)


_CLIENT_CELL, _URL_CELL = match_until("\t", Role.CLIENT), match_until("\t", Role.URL)
TAB_SEPARATED = (
    match_run(DIGITS + b". ", Role.UNIX_SECONDS),
    "\t",
    Choice(
        (_CLIENT_CELL, "\t", _URL_CELL, END),
        # With further columns, the third may be something else.
        (_CLIENT_CELL, "\t", PADDING, require_next_byte(b"/-h\t"), _URL_CELL),
        (_CLIENT_CELL, END),
    ),
    ACCEPT,
)

_COLUMN_NAME = ("\t", match_run(exclude_bytes(DIGITS + b"/\t")))
_TIME_NAMES = ("ts", "time", "timestamp", "seconds", "epoch")
TAB_SEPARATED_HEADER = (
    make_optional(Choice("unix", "Unix", "UNIX"), match_run(b" _-.", min_size=0)),
    Choice(*(name for lower in _TIME_NAMES for name in (lower, lower.title(), lower.upper()))),
    _COLUMN_NAME * 2,
    SKIP,
)

# Classic Load Balancer. An Application Load Balancer writes the type of request first.
ELB = (
    (match_time(), " ", FIELD, match_run(CLIENT_BYTES, Role.CLIENT_AND_PORT), " ", FIELD * 4),
    (STATUS, " ", FIELD * 2, SIZE, " ", match_quoted(Role.REQUEST)),
    (Choice(END, (" ", match_quoted(Role.AGENT))), ACCEPT),
)
ALB = (Choice("https ", "http ", "h2 ", "grpcs ", "ws ", "wss "), ELB)

S3 = (
    (FIELD * 2, "[", match_time(), "] ", CLIENT, " ", FIELD * 4),
    (Choice(match_quoted(Role.REQUEST), "-"), " ", STATUS, " ", FIELD, SIZE, " ", FIELD * 3),
    (Choice(match_quoted(Role.REFERRER), "-"), " ", Choice(match_quoted(Role.AGENT), "-"), ACCEPT),
)

# `option httplog`. Its time has no zone, but a syslog prefix in RFC 3339 format does.
_SLASHED_NUMBERS = (match_run(DIGITS + b"/+-"), " ")
_ZONED_PREFIX = (
    (match_run(DIGITS + b"-"), "T", match_run(DIGITS + b":.")),
    (match_run(DIGITS + b"Z+-:", Role.ZONE), " ", FIELD, match_run(exclude_bytes(b" :")), ": "),
)
# `PREFIX` matches this too, but only after many more attempts.
_BSD_PREFIX = (
    require_next_byte(b"JFMASOND"),
    (WORD, GAP) * 4,
    "haproxy[",
    match_run(DIGITS),
    "]: ",
)
HAPROXY = (
    Choice((), _ZONED_PREFIX, _BSD_PREFIX),
    (match_run(ITEM_BYTES, Role.CLIENT_AND_PORT), " [", match_time(Role.LOCAL_TIME), "] "),
    (FIELD * 2, _SLASHED_NUMBERS, Choice("-1", STATUS), " ", Choice(SIZE, ("+", SIZE)), " "),
    (FIELD * 3, _SLASHED_NUMBERS * 2, make_optional("{", match_until('"'))),
    ('"', match_until('"', Role.REQUEST), '"', Choice(END, " "), ACCEPT),
)
