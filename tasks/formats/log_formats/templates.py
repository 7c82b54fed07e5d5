"""Builds the pattern of a format that names its fields: a format string or a W3C directive."""

from collections.abc import Collection
from dataclasses import replace

from tasks.errors import NightmillError
from tasks.formats.log_formats.format_strings import (
    ADDRESS_AND_PORT,
    CUSTOM_TIME,
    URI_AND_ARGS,
    Token,
    Variable,
    normalize_variable,
    parse_format_string,
)
from tasks.formats.log_formats.patterns import (
    ACCEPT,
    END,
    Choice,
    Pattern,
    Step,
    exclude_bytes,
    match_rest,
    match_run,
    match_time,
    match_until,
    match_until_quote,
    match_word_list,
)
from tasks.formats.log_formats.text_presets import CLIENT_BYTES, PADDING, WORD
from tasks.formats.native.program import Role

# For each field, the variables that can supply it, in order of preference.
_TIMES = dict.fromkeys(("time_iso8601", "time_local", "msec"), Role.TIME) | {
    CUSTOM_TIME: Role.LOCAL_TIME
}
_CLIENTS = {ADDRESS_AND_PORT: Role.CLIENT_AND_PORT} | dict.fromkeys(
    ("remote_addr", "remote_host", "realip_remote_addr", "proxy_protocol_addr"), Role.CLIENT
)
_OTHER_FIELDS = {
    Role.METHOD: ("request_method",),
    Role.URL: ("request_uri",),
    Role.URL_WITH_DASH: (URI_AND_ARGS,),
    Role.REQUEST: ("request",),
    Role.PATH: ("uri", "document_uri"),
    Role.QUERY: ("args", "query_string"),
    Role.STATUS: ("status",),
    Role.SIZE: ("body_bytes_sent", "bytes_sent"),
    Role.REFERRER: ("http_referer",),
    Role.AGENT: ("http_user_agent",),
}
_FORWARDING_HEADERS = ("http_x_forwarded_for", "http_x_real_ip", "http_cf_connecting_ip")
_W3C_ROLES = {
    "date": Role.DATE,
    "time": Role.CLOCK,
    "c-ip": Role.CLIENT,
    "cs-method": Role.METHOD,
    "cs-uri": Role.URL,
    "cs-uri-stem": Role.PATH,
    "cs-uri-query": Role.QUERY,
    "sc-status": Role.STATUS,
    "sc-bytes": Role.SIZE,
    "cs(referer)": Role.REFERRER,
    "cs(user-agent)": Role.AGENT,
}


def make_template_pattern(log_format: str, client_field: str | None) -> Pattern:
    """Return the pattern of the nginx or Apache format string `log_format`.

    Raises:
        NightmillError: If it has no time or client, or two fields that cannot be told apart.
    """
    tokens, is_json = parse_format_string(log_format)
    roles = _assign_roles(
        [token.name for token in tokens if isinstance(token, Variable)], client_field
    )
    patterns: list[Pattern] = []
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        if isinstance(token, str):
            patterns.append(token)
            continue
        # A variable that occurs twice is read the first time.
        pattern = _match_variable(token, roles.pop(token.name, Role.IGNORED), following, roles)
        patterns.append(replace(pattern, is_json=is_json) if isinstance(pattern, Step) else pattern)
    return *patterns, PADDING, END, ACCEPT


def make_w3c_pattern(directive: str, client_field: str | None) -> Pattern:
    """Return the pattern of the lines after the `#Fields:` line `directive`.

    It matches nothing if the fields lack the date, the time or the client.
    """
    names = directive.lower().partition(":")[2].split()
    roles = [
        Role.FORWARDED
        if normalize_variable(name.removeprefix("cs(").removesuffix(")")) == client_field
        else _W3C_ROLES.get(name, Role.IGNORED)
        for name in names
    ]
    if not {Role.DATE, Role.CLOCK, Role.FORWARDED if client_field else Role.CLIENT} <= {*roles}:
        return Choice()
    if Role.CLIENT not in roles:
        roles[roles.index(Role.FORWARDED)] = Role.CLIENT
    alternatives = []
    for separator in " \t":
        fields = [part for role in roles for part in (separator, match_until(separator, role))]
        alternatives.append((*fields[1:], PADDING, END, ACCEPT))
    return Choice(*alternatives)


def _assign_roles(names: Collection[str], client_field: str | None) -> dict[str, Role]:
    def select_first(candidates: dict[str, Role]) -> dict[str, Role]:
        return next(({name: role} for name, role in candidates.items() if name in names), {})

    time, client = select_first(_TIMES), select_first(_CLIENTS)
    if not time:
        raise NightmillError(
            "--log-format has no time. It needs $time_local, $time_iso8601 or $msec for nginx, "
            "or %t for Apache. In a shell, put the format in single quotes."
        )
    if client_field and client_field not in names:
        raise NightmillError(f"--log-format has no variable {client_field}, the --client-field.")
    if client_field and client_field not in client:
        client[client_field] = Role.FORWARDED if client else Role.CLIENT
    client = client or select_first(dict.fromkeys(_FORWARDING_HEADERS, Role.CLIENT))
    if not client:
        raise NightmillError(
            "--log-format has no client. It needs $remote_addr for nginx or %h for Apache, or "
            "--client-field with the variable that holds the client."
        )
    roles: dict[str, Role] = {}
    for role, candidates in _OTHER_FIELDS.items():
        roles |= select_first(dict.fromkeys(candidates, role))
    if "request_uri" in roles or "request" in roles:  # They are the URL before any rewrite.
        roles.pop(URI_AND_ARGS, None)
    return roles | time | client


def _match_variable(
    variable: Variable, role: Role, following: Token | None, later_roles: dict[str, Role]
) -> Pattern:
    """Return the pattern of `variable`, whose end is determined by the token `following`."""
    if variable.name in _TIMES:
        if role != Role.IGNORED:
            return match_time(role)
        if variable.name == "time_local":  # It contains a space.
            return WORD, " ", match_run(b"+-0123456789")
    if isinstance(following, Variable):
        following_role = later_roles.get(following.name, Role.IGNORED)
        if role == following_role == Role.IGNORED:
            return ()
        if role == Role.IGNORED and following_role in (
            Role.URL,
            Role.URL_WITH_DASH,
            Role.PATH,
        ):  # A host.
            return match_run(exclude_bytes(b'/ "'), min_size=0)
        raise NightmillError(
            f"--log-format has no separator between {variable.name} and {following.name}."
        )
    if following and following.startswith('"'):
        return match_until_quote(role)
    if role in (Role.CLIENT, Role.CLIENT_AND_PORT) and (following or " ").startswith(" "):
        return match_word_list(CLIENT_BYTES, role)
    if following is None:
        is_free_text = role == Role.REQUEST or variable.name.startswith("http_")
        return match_rest(role) if is_free_text else match_word_list(exclude_bytes(b" "), role)
    if following != " ":
        return match_until(following, role)
    if role == Role.REQUEST:
        method = match_run(exclude_bytes(b" "), Role.METHOD)
        return Choice((method, " ", match_until(" HTTP/", Role.URL), " ", WORD), "-", ())
    return match_word_list(exclude_bytes(b" "), role)
