"""Access log formats, as patterns for the scanner. This package does not import Polars."""

from functools import lru_cache

from tasks.errors import NightmillError
from tasks.formats.log_formats import text_presets as text
from tasks.formats.log_formats.compiler import compile_pattern
from tasks.formats.log_formats.format_strings import normalize_variable
from tasks.formats.log_formats.json_presets import DOCKER, SERVERS, make_json_pattern
from tasks.formats.log_formats.patterns import Choice, Pattern
from tasks.formats.log_formats.templates import make_template_pattern, make_w3c_pattern
from tasks.formats.native.program import Program

_ACCESS_HEADS: dict[str, Pattern] = {
    "common": text.CLIENT_FIRST,
    "combined": text.CLIENT_FIRST,
    "vhost_combined": text.HOST_FIRST,
}
_FIXED_PATTERNS: dict[str, Pattern] = {
    "alb": text.ALB,
    "elb": text.ELB,
    "haproxy": text.HAPROXY,
    "s3": text.S3,
    "tsv": Choice(text.TAB_SEPARATED, text.TAB_SEPARATED_HEADER),
}
_W3C_PRESETS = ("w3c", "iis", "cloudfront")
PRESETS = (*_ACCESS_HEADS, *SERVERS, *_W3C_PRESETS, *_FIXED_PATTERNS)
_TRAILING_CLIENT_FIELD = "http_x_forwarded_for"  # As in the format `main` of nginx's own packages.


def validate_log_options(log_format: str | None, client_field: str | None) -> None:
    """Raise `NightmillError` if the values of `--log-format` and `--client-field` are invalid."""
    if log_format or client_field:
        compile_format(log_format, client_field)


def allows_w3c(log_format: str | None) -> bool:
    """Return whether `#Fields:` lines have an effect under `log_format`."""
    return not log_format or log_format in _W3C_PRESETS


@lru_cache(maxsize=256)
def compile_format(
    log_format: str | None,
    client_field: str | None,
    w3c_directive: str = "",
    has_virtual_hosts: bool = True,
) -> Program:
    """Return the scanner's program for `make_pattern` with the same arguments."""
    return compile_pattern(make_pattern(log_format, client_field, w3c_directive, has_virtual_hosts))


def make_pattern(
    log_format: str | None,
    client_field: str | None,
    w3c_directive: str = "",
    has_virtual_hosts: bool = True,
) -> Pattern:
    """Return the pattern of a whole line.

    Args:
        log_format: A preset, a format string, or None for all the presets.
        client_field: The variable that holds the client, or None for the connection's address.
        w3c_directive: The `#Fields:` line that is in effect, if any.
        has_virtual_hosts: Whether the first of two leading addresses is a virtual host.

    Raises:
        NightmillError: If `log_format` is invalid, or does not have `client_field`.
    """
    field = normalize_variable(client_field) if client_field else None
    w3c = [make_w3c_pattern(w3c_directive, field)] if w3c_directive else []
    if field == "remote_addr" and (not log_format or log_format in PRESETS):
        return make_pattern(log_format, None, w3c_directive, has_virtual_hosts)
    if log_format:
        body: Pattern = Choice(*_make_selected_format(log_format, field), DOCKER)
    else:
        body = Choice(*_make_known_formats(field, has_virtual_hosts))
    unprefixed = [_FIXED_PATTERNS["tsv"]] if not (log_format or field) else []
    return Choice(
        text.BLANK_OR_COMMENT, *w3c, *unprefixed, (Choice((), text.GAP, text.PREFIX), body)
    )


def _make_known_formats(client_field: str | None, has_virtual_hosts: bool) -> list[Pattern]:
    patterns = [make_json_pattern(list(SERVERS), client_field, is_strict=True)]
    if client_field in (None, _TRAILING_CLIENT_FIELD):
        head = text.make_any_head(has_virtual_hosts)
        patterns.append(text.make_access_pattern(head, client_field is not None))
    if client_field is None:
        patterns += [text.HAPROXY, text.ALB, text.ELB, text.S3]
    return patterns


def _make_selected_format(log_format: str, client_field: str | None) -> list[Pattern]:
    if log_format in _W3C_PRESETS:
        return []
    if log_format in SERVERS:
        return [make_json_pattern([log_format], client_field, is_strict=log_format == "json")]
    if log_format in _ACCESS_HEADS and client_field in (None, _TRAILING_CLIENT_FIELD):
        return [text.make_access_pattern(_ACCESS_HEADS[log_format], client_field is not None)]
    if log_format in _FIXED_PATTERNS and client_field is None:
        return [_FIXED_PATTERNS[log_format]]
    if log_format in PRESETS:
        raise NightmillError(
            f"The preset {log_format} has no field {client_field}, the --client-field. Give "
            "--log-format the format string from the server's configuration."
        )
    if "$" not in log_format and "%" not in log_format:
        raise NightmillError(
            f"--log-format {log_format!r} is neither a preset ({', '.join(PRESETS)}) nor an nginx "
            "log_format or Apache LogFormat string. In a shell, put the format in single quotes."
        )
    return [make_template_pattern(log_format, client_field)]
