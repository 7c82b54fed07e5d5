"""Parses nginx `log_format` and Apache `LogFormat` strings into literals and nginx variables."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from tasks.errors import NightmillError


@dataclass(frozen=True)
class Variable:
    """A field of a format string, under the name that nginx gives it."""

    name: str


type Token = str | Variable

# Not nginx's names: a time whose zone is optional, an address with its port, and
# `$uri$is_args$args`, where nginx writes absent arguments as `-` unless it escapes for JSON.
CUSTOM_TIME, ADDRESS_AND_PORT = "custom time", "address and port"
URI_AND_ARGS = "uri and args"

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_NGINX_DIRECTIVE = re.compile(
    rf"\s*log_format\s+\S+\s+(?:escape=(?P<escape>\w+)\s+)?(?P<strings>(?:(?:{_STRING})\s*)+);?\s*"
)
_APACHE_DIRECTIVE = re.compile(rf"\s*LogFormat\s+(?P<strings>{_STRING})(?:\s+\S+)?\s*")
_NGINX_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))", re.ASCII)
_APACHE_FIELD = re.compile(r"%[<>!,0-9]*(?:\{([^}]*)\})?[<>]?(\^t[io]|[A-Za-z%])")
_APACHE_VARIABLES = {
    "a": "remote_addr",
    "h": "remote_host",
    "u": "remote_user",
    "r": "request",
    "m": "request_method",
    "U": "uri",
    "q": "args",
    "s": "status",
    "b": "body_bytes_sent",
    "B": "body_bytes_sent",
    "O": "bytes_sent",
}
# Consecutive variables that are read as one.
_SEQUENCES: dict[tuple[Token, ...], str] = {
    (Variable("uri"), Variable("is_args"), Variable("args")): URI_AND_ARGS,
    (Variable("uri"), Variable("is_args"), Variable("query_string")): URI_AND_ARGS,
    (Variable("uri"), Variable("args")): "request_uri",
    (Variable("remote_addr"), ":", Variable("remote_port")): ADDRESS_AND_PORT,
    (Variable("remote_host"), ":", Variable("remote_port")): ADDRESS_AND_PORT,
}
# Consecutive `%{format}t` fields, with the punctuation between them.
_APACHE_TIME = re.compile(r"%\{[^}]*\}t(?:[ .:T]?%\{[^}]*\}t)*")
_SAMPLE_TIME = datetime(2026, 11, 23, 14, 35, 56, tzinfo=timezone(timedelta(hours=1)))
_SUPPORTED_SAMPLE = re.compile(
    r"(?P<before>\W*)(?:(?:23/Nov/2026|2026-11-23|2026/11/23)[:T ]14:35:56(?:\.0+)?(?:Z| ?\+0100)?"
    r"|1{10}(?:\.?0+)?)(?P<after>\W*)"
)


def parse_format_string(text: str) -> tuple[list[Token], bool]:
    """Return the tokens of `text`, and whether its values have JSON escapes.

    `text` is the format alone, or the whole directive from the server's configuration.

    >>> parse_format_string(r'LogFormat "%a \\"%{User-Agent}i\\"" short')
    ([Variable(name='remote_addr'), ' "', Variable(name='http_user_agent'), '"'], False)
    """
    directive = _NGINX_DIRECTIVE.fullmatch(text) or _APACHE_DIRECTIVE.fullmatch(text)
    if directive:
        text = "".join(string[1:-1] for string in re.findall(_STRING, directive["strings"]))
    text = re.sub(r"""\\([t"'\\])""", lambda escape: escape[1].replace("t", "\t"), text)
    is_nginx = len(_NGINX_VARIABLE.findall(text)) > len(_APACHE_FIELD.findall(text))
    tokens = _merge_tokens(_split_nginx(text) if is_nginx else _split_apache(text))
    if directive and directive.groupdict().get("escape") == "json":
        return [Variable("request_uri") if t == Variable(URI_AND_ARGS) else t for t in tokens], True
    return tokens, bool(re.match(r'\s*\{\s*"', text))


def normalize_variable(name: str) -> str:
    """Return nginx's name for a variable, an Apache field or a header.

    >>> {normalize_variable(name) for name in ("$http_x_real_ip", "%{X-Real-IP}i", "X-Real-IP")}
    {'http_x_real_ip'}
    """
    if field := _APACHE_FIELD.fullmatch(name):
        return _get_apache_variable(field[1], field[2]).name
    return ("http_" if "-" in name else "") + name.removeprefix("$").lower().replace("-", "_")


def _split_nginx(text: str) -> list[Token]:
    parts = _NGINX_VARIABLE.split(text)
    return [
        Variable(part.lower()) if index % 3 else part for index, part in enumerate(parts) if part
    ]


def _split_apache(text: str) -> list[Token]:
    tokens: list[Token] = []
    position = 0
    while field := _APACHE_FIELD.search(text, position):
        tokens.append(text[position : field.start()])
        position = field.end()
        if field[2] == "%":
            tokens.append("%")
        elif time := _APACHE_TIME.match(text, field.start()):
            tokens += _split_apache_time(time[0])
            position = time.end()
        elif field[2] == "t":
            tokens += ["[", Variable("time_local"), "]"]
        else:
            tokens.append(_get_apache_variable(field[1], field[2]))
    return [*tokens, text[position:]]


def _get_apache_variable(argument: str | None, letter: str) -> Variable:
    if argument is None:
        return Variable(_APACHE_VARIABLES.get(letter, f"%{letter}"))
    if letter == "i":
        return Variable("http_" + argument.lower().replace("-", "_"))
    names = {"%{c}a": "realip_remote_addr", "%{remote}p": "remote_port"}
    field = f"%{{{argument}}}{letter}"
    return Variable(names.get(field, field))


def _split_apache_time(fields: str) -> list[Token]:
    def render_sample(field: re.Match[str]) -> str:
        if field[1].endswith("_frac"):
            return "000"
        return (
            "1" * 10 if field[1] in ("sec", "msec", "usec", "%s") else f"{_SAMPLE_TIME:{field[1]}}"
        )

    sample = re.sub(r"%\{(?:begin:|end:)?([^}]*)\}t", render_sample, fields)
    if supported := _SUPPORTED_SAMPLE.fullmatch(sample):
        return [supported["before"], Variable(CUSTOM_TIME), supported["after"]]
    raise NightmillError(
        f"--log-format has the unsupported time format {fields}. Supported are %t, %{{sec}}t, and "
        "%Y-%m-%d or %d/%b/%Y followed by %H:%M:%S, with an optional fraction and %z."
    )


def _merge_tokens(tokens: list[Token]) -> list[Token]:
    merged: list[Token] = []
    for token in filter(None, tokens):
        if isinstance(token, str) and merged and isinstance(merged[-1], str):
            merged[-1] += token
            continue
        merged.append(token)
        for sequence, name in _SEQUENCES.items():
            if tuple(merged[-len(sequence) :]) == sequence:
                merged[-len(sequence) :] = [Variable(name)]
    return merged
