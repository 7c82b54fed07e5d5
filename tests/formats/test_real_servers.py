"""Logs that nginx and Apache write on loopback, read with the directives that wrote them."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import find_free_port, require, wait_until
from tests.support.logs import read_log

NGINX_HEAD = '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
NGINX_FORMATS = {
    "main": f"""'{NGINX_HEAD} '\n '"$http_referer" "$http_user_agent" "$http_x_forwarded_for"'""",
    "virtual_host": f"""'$host {NGINX_HEAD} "$http_referer" "$http_user_agent" $request_time'""",
    "json": """escape=json '{"time_iso8601":"$time_iso8601","remote_addr":"$remote_addr",'
        '"request":"$request","status":$status,"body_bytes_sent":$body_bytes_sent,'
        '"http_user_agent":"$http_user_agent"}'""",
    "custom_json": """escape=json '{"t":$msec,"who":{"ip":"$remote_addr"},"m":"$request_method",'
        '"u":"$scheme://$host$request_uri","c":$status,"n":$body_bytes_sent,'
        '"a":"$http_user_agent"}'""",
    "custom_tabs": r"""'$time_iso8601\t$remote_addr:$remote_port\t$request_method'
        '\t$uri$is_args$args\t$status\t${body_bytes_sent}B\t$upstream_addr\t$http_user_agent'""",
    "custom_unquoted": "'$time_local $status $request $body_bytes_sent $remote_addr ' "
    "'$http_user_agent'",
}
APACHE_HEAD = r"%h %l %u %t \"%r\" %>s %b"
APACHE_FORMATS = {
    "combined": rf"{APACHE_HEAD} \"%{{Referer}}i\" \"%{{User-Agent}}i\"",
    "virtual_host": rf"%v:%p {APACHE_HEAD} \"%{{Referer}}i\" \"%{{User-Agent}}i\" %D",
    "custom_iso": r"%{%Y-%m-%dT%T}t.%{usec_frac}t%{%z}t %a:%{remote}p %m %U%q "
    r"%s %B 5%% %{User-Agent}i",
    "custom_epoch": r"%{msec}t|%{c}a|%r|%>s|%B|%400,501{Referer}i|%{User-Agent}i",
    "custom_split": r"[%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t] %h %m "
    r"\"%U\" \"%q\" %>s %b %{User-Agent}i",
}
# The method, URL and user agent of each request.
REQUESTS = [
    ("GET", "/a?b=c&d", "Demo/1 (X11; Linux)"),
    ("POST", "/café", "é"),
    ("HEAD", "/a", "Demo/1"),
    ("GET", "/missing", "Demo/1"),
]
COLUMNS = ("client", "method", "url", "status", "size", "agent")


def write_nginx_command(directory, port):
    directives = {name: f"log_format {name} {text};" for name, text in NGINX_FORMATS.items()}
    temporary_paths = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (directory / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {directory}/pid; events {{}}
        http {{
            {" ".join(f"{name}_temp_path {directory};" for name in temporary_paths)}
            {" ".join(directives.values())}
            {" ".join(f"access_log {directory}/{name}.log {name};" for name in directives)}
            server {{
                listen 127.0.0.1:{port};
                location / {{ return 200 "hello"; }}
                location /missing {{ return 404; }}
            }}
        }}""")
    return ["nginx", "-e", "stderr", "-c", directory / "nginx.conf"], directives


def write_apache_command(directory, port):
    directives = {name: f'LogFormat "{text}" {name}' for name, text in APACHE_FORMATS.items()}
    lines = [
        *(
            f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so"
            for name in ("mpm_prefork", "authz_core", "alias")
        ),
        *(f"Listen 127.0.0.1:{port}", "ServerName shop.example", "User nobody", "Group nogroup"),
        *("PidFile pid", "ErrorLog error", "Redirect gone /a", "Redirect 404 /"),
        *directives.values(),
        *(f"CustomLog {name}.log {name}" for name in directives),
    ]
    (directory / "httpd.conf").write_text("\n".join(lines) + "\n")
    return ["apache2", "-X", "-d", directory, "-f", "httpd.conf"], directives


def is_listening(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True


def send_request(port, method, url, agent):
    """Return the record that the request should have in a log."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        headers = f"Host: shop.example\r\nUser-Agent: {agent}\r\nX-Forwarded-For: 192.0.2.7, ::1"
        connection.sendall(f"{method} {url} HTTP/1.0\r\n{headers}\r\n\r\n".encode())
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    return "127.0.0.1", method, url, int(head.split()[1]), len(body), agent


@pytest.mark.parametrize("write_command", [write_nginx_command, write_apache_command])
def test_logs_have_the_requests_that_were_sent(tmp_path, write_command):
    port = find_free_port()
    (name, *arguments), directives = write_command(tmp_path, port)
    program = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    require(program, f"{name} is not installed")
    environment = os.environ | {"TZ": "IST-5:30"}
    with subprocess.Popen([program, *arguments], env=environment, process_group=0) as server:
        try:
            wait_until(lambda: server.poll() is not None or is_listening(port))
            start_time = datetime.now(UTC) - timedelta(seconds=2)
            expected = [send_request(port, *request) for request in REQUESTS]
            paths = {name: tmp_path / f"{name}.log" for name in directives}
            wait_until(lambda: all(b"/missing" in path.read_bytes() for path in paths.values()))
        finally:
            server.kill()

    for name, directive in directives.items():
        for log_format in [directive] if name.startswith("custom") else [directive, None]:
            records, _ = read_log(paths[name], "time", *COLUMNS, log_format=log_format)
            assert records.drop("time").rows() == expected, (name, log_format)
            assert records["time"].is_between(start_time, datetime.now(UTC)).all(), name
    if "main" in paths:
        records, _ = read_log(paths["main"], "client", client_field="http_x_forwarded_for")
        assert records["client"].to_list() == ["192.0.2.7"] * len(REQUESTS)
