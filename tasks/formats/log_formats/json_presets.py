"""The keys of JSON access logs: nginx's variable names and their usual aliases, Caddy, Traefik."""

from tasks.formats.log_formats.patterns import SKIP, Choice, JsonObject, Pattern
from tasks.formats.native.program import Role

_NGINX_KEYS = (
    (Role.TIME, "time_iso8601 time_local @timestamp timestamp time msec"),
    (Role.CLIENT, "remote_addr remote_ip client_ip clientip client ip"),
    (Role.METHOD, "request_method method"),
    (Role.URL, "request_uri"),
    (Role.REQUEST, "request"),
    (Role.PATH, "uri url path"),
    (Role.QUERY, "args query_string query"),
    (Role.STATUS, "status status_code response_status"),
    (Role.SIZE, "body_bytes_sent bytes_sent size bytes"),
    (Role.REFERRER, "http_referer http_referrer referer referrer"),
    (Role.AGENT, "http_user_agent user_agent agent"),
    # Integers that are known to be neither a status nor the size of the response.
    (Role.IGNORED, "request_length request_time remote_port server_port connection pid"),
    (Role.IGNORED, "connection_requests upstream_status upstream_response_length remote_user"),
)
_CADDY_KEYS = (
    (Role.LOCAL_TIME, "ts"),  # Its `wall` formats are in UTC unless `time_local` is set.
    (Role.CLIENT, "request.client_ip request.remote_ip request.remote_addr"),
    (Role.METHOD, "request.method"),
    (Role.URL, "request.uri"),
    (Role.STATUS, "status"),
    (Role.SIZE, "size"),
    (Role.REFERRER, "request.headers.Referer"),
    (Role.AGENT, "request.headers.User-Agent"),
    (Role.IGNORED, "bytes_read duration user_id resp_headers"),
)
_TRAEFIK_KEYS = (
    (Role.TIME, "StartUTC StartLocal"),
    (Role.CLIENT, "ClientHost ClientAddr"),
    (Role.METHOD, "RequestMethod"),
    (Role.URL, "RequestPath"),
    (Role.STATUS, "DownstreamStatus"),
    (Role.SIZE, "DownstreamContentSize"),
    (Role.REFERRER, "request_Referer"),
    (Role.AGENT, "request_User-Agent"),
)
# Caddy repeats a request in the entries of these loggers, besides its access log entry.
_CADDY_DUPLICATES = ("http.", Choice("log.error", "handlers."), SKIP)

# The json-file logging driver: the value of `log` is a line of the container's output.
DOCKER = JsonObject(nested={"log": None})
SERVERS = {"traefik": _TRAEFIK_KEYS, "caddy": _CADDY_KEYS, "json": _NGINX_KEYS}


def make_json_pattern(servers: list[str], client_field: str | None, is_strict: bool) -> Pattern:
    """Return a pattern for the JSON logs of `servers`, which are keys of `SERVERS`.

    Args:
        servers: The servers, in order of their keys' priority.
        client_field: The nginx variable that holds the client, or None for the default.
        is_strict: Whether to reject an object that may have a field under an unknown key.
    """
    if client_field is None:
        return _make_object(servers, [], Role.IGNORED, is_strict)
    header = client_field.removeprefix("http_").replace("_", "-").title()
    # These servers omit a header that the request lacks. nginx writes every key of its format.
    optional_keys = {"caddy": f"request.headers.{header}", "traefik": f"request_{header}"}
    nginx_keys = [client_field, client_field.removeprefix("http_")]
    return Choice(
        *(
            _make_object([server], [optional_keys[server]], Role.IGNORED, is_strict)
            if server in optional_keys
            else _make_object([server], nginx_keys, Role.FORWARDED, is_strict)
            for server in servers
            if server not in optional_keys or client_field.startswith("http_")
        ),
        DOCKER,
    )


def _make_object(
    servers: list[str], forwarded_keys: list[str], required_role: Role, is_strict: bool
) -> JsonObject:
    keys = [(role, paths.split()) for server in servers for role, paths in SERVERS[server]]
    nested = {**DOCKER.nested, "logger": _CADDY_DUPLICATES}
    return JsonObject([(Role.FORWARDED, forwarded_keys), *keys], nested, required_role, is_strict)
