"""A web server on loopback that serves a directory and scripted responses."""

import socket
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest


class RequestHandler(SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.requests.append((self.command, self.path, self.headers))
        if self.command == "HEAD" and not self.server.allows_head:
            return self.send_error(403)
        if (response := self.server.responses.get(urlsplit(self.path).path)) is None:
            return super().send_head()
        status, headers, body = response
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(body)
        return None

    def log_message(self, *_):
        pass


class WebServer(ThreadingHTTPServer):
    """Serves `directory` at `url`, without byte ranges, and records `requests`."""

    def __init__(self, directory, host="127.0.0.1", handler=RequestHandler):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, 0), partial(handler, directory=directory))
        self.directory, self.requests, self.responses, self.allows_head = directory, [], {}, True
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}"

    def add_response(self, path, body=b"", headers=None, status=200):
        """Answer requests for `path` with exactly these headers, and return its URL."""
        self.responses[path] = status, headers or {}, body
        return self.url + path


@contextmanager
def run_server(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def web_server(tmp_path, monkeypatch):
    """A running `WebServer` for the directory `tmp_path/www`."""
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "*")
    (tmp_path / "www").mkdir()
    with run_server(WebServer(tmp_path / "www")) as server:
        yield server
