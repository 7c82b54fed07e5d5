"""Sources on web servers, against servers on loopback."""

import gzip
import os
import select
import shutil
import socket
import ssl
import subprocess

import fsspec.config
import pytest

import pipelines
from tasks.errors import NightmillError
from tasks.filesystems import open_bytes
from tasks.targets.sources import EmptySourceError, list_source_files
from tests.support import RunError, build, read_rows, require
from tests.support.web import RequestHandler, WebServer, run_server, web_server

__all__ = ["web_server"]

TEXT = b"a b a\n"
COUNTS = [("a", "2"), ("b", "1")]


def count_words(source, tmp_path, **options):
    return build(pipelines.WordCount(source=source, dest=tmp_path / "out", **options))


def read_source(source):
    (file,) = list_source_files(source)
    with open_bytes(file.path) as stream:
        return stream.read()


def test_a_signed_url_is_sent_as_typed_and_never_stored(web_server, engine, tmp_path):
    (web_server.directory / "a.gz").write_bytes(gzip.compress(TEXT))
    web_server.allows_head = False
    target = "/a.gz?X-Amz-Credential=a%2Fb%2f%7E+c::d[0]*&X-Amz-Signature=s3cret"
    assert count_words(web_server.url + target, tmp_path, engine=engine, mappers=2)
    assert not count_words(web_server.url + target, tmp_path)
    assert read_rows(tmp_path / "out") == COUNTS
    assert {path for _, path, _ in web_server.requests} == {target}
    assert "s3cret" not in (tmp_path / "out/_manifest.json").read_text()


def test_a_changed_file_or_query_makes_the_output_stale(web_server, tmp_path):
    (path := web_server.directory / "a").write_text("one")
    assert count_words(f"{web_server.url}/a?day=1", tmp_path)
    web_server.requests.clear()
    assert not count_words(f"{web_server.url}/a?day=1", tmp_path)
    assert {method for method, _, _ in web_server.requests} == {"HEAD"}
    assert count_words(f"{web_server.url}/a?day=2", tmp_path)
    path.write_text("two")
    os.utime(path, (0, 0))
    assert count_words(f"{web_server.url}/a?day=2", tmp_path)
    assert read_rows(tmp_path / "out") == [("two", "1")]


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Last-Modified": "Fri, 02 Oct 2026 08:00:00 GMT"}, 1790928000),
        ({"Last-Modified": "Fri Oct  2 08:00:00 2026"}, 1790928000),
        ({"Last-Modified": "yesterday"}, None),
        ({}, None),
    ],
)
def test_the_modification_time(web_server, headers, expected):
    (file,) = list_source_files(web_server.add_response("/a", TEXT, headers))
    assert file.modified == expected


def test_a_file_without_validators_has_a_new_version_each_time(web_server):
    url = web_server.add_response("/a", TEXT)
    assert list_source_files(url)[0].version != list_source_files(url)[0].version


@pytest.mark.parametrize(("name", "layer_count"), [("a", 1), ("a.gz", 1), ("a.gz", 2)])
def test_content_encoding_gzip(web_server, tmp_path, name, layer_count):
    body = gzip.compress(gzip.compress(TEXT) if layer_count == 2 else TEXT)
    headers = {"Content-Encoding": "gzip", "Content-Length": len(body)}
    count_words(web_server.add_response(f"/{name}", body, headers), tmp_path)
    assert read_rows(tmp_path / "out") == COUNTS


@pytest.mark.parametrize(
    ("headers", "body", "message"),
    [
        ({"Content-Length": 10}, TEXT, "4 bytes missing"),
        ({"Transfer-Encoding": "chunked"}, b"6\r\n" + TEXT + b"\r\n", "before the end"),
        ({"Content-Encoding": "gzip"}, gzip.compress(TEXT, mtime=0)[:-8], "ended before"),
        ({"Content-Encoding": "br"}, TEXT, "unsupported Content-Encoding br"),
    ],
    ids=["length", "chunked", "gzip", "brotli"],
)
def test_an_unreadable_body_publishes_nothing(web_server, tmp_path, headers, body, message):
    with pytest.raises(RunError, match=message) as failure:
        count_words(web_server.add_response("/a", body, headers) + "?token=s3cret", tmp_path)
    assert "s3cret" not in str(failure.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", ["", "/logs", "/logs/?C=N", "/no-redirect"])
def test_a_directory_index_is_an_error(web_server, path):
    (web_server.directory / "logs").mkdir()
    html = b"<html><title>Index of /logs</title>"
    web_server.add_response("/no-redirect", html, {"Content-Type": "text/html"})
    with pytest.raises(NightmillError, match="is a directory index"):
        list_source_files(web_server.url + path)


def test_other_content_is_not_taken_for_an_index(web_server):
    assert read_source(web_server.add_response("/a", TEXT, {"Content-Type": "text/html"})) == TEXT
    assert read_source(web_server.add_response("/export/", TEXT)) == TEXT


@pytest.mark.parametrize("status", [403, 404, 410, 503])
def test_only_a_missing_file_is_an_empty_source(web_server, status):
    url = web_server.add_response("/a", status=status)
    with pytest.raises(NightmillError, match=f"--source {url}.*HTTP {status}") as failure:
        list_source_files(f"{url}?token=s3cret")
    assert isinstance(failure.value, EmptySourceError) == (status in (404, 410))
    assert "s3cret" not in str(failure.value)


def test_configured_headers_do_not_follow_a_redirect(web_server, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "http", {"headers": {"Authorization": "Bearer x"}})
    location = web_server.add_response("/b", TEXT)
    assert read_source(web_server.add_response("/a", b"", {"Location": location}, 302)) == TEXT
    sent = {(path, headers["Authorization"]) for _, path, headers in web_server.requests}
    assert sent == {("/a", "Bearer x"), ("/b", None)}


def test_an_idle_server_times_out(web_server, monkeypatch):
    monkeypatch.setattr("tasks.filesystems.http.IDLE_TIMEOUT_SECONDS", 0.05)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(NightmillError, match="timed out"),
    ):
        list_source_files(f"http://127.0.0.1:{listener.getsockname()[1]}/a")


def test_an_ipv6_host(web_server, tmp_path):
    try:
        server = WebServer(web_server.directory, "::1")
    except OSError:
        pytest.skip("the loopback interface has no IPv6 address")
    with run_server(server):
        count_words(server.add_response("/a", TEXT), tmp_path)
    assert read_rows(tmp_path / "out") == COUNTS


class TunnelHandler(RequestHandler):
    def do_CONNECT(self):  # noqa: N802
        self.server.requests.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as origin:
            self.send_response(200)
            self.end_headers()
            peers = {origin: self.connection, self.connection: origin}
            while data := (sender := select.select(peers, [], [])[0][0]).recv(1 << 16):
                peers[sender].sendall(data)


def test_https_through_a_proxy(tmp_path, monkeypatch):
    require(shutil.which("openssl"), "openssl is not installed")
    certificate = tmp_path / "certificate.pem"
    arguments = (
        "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        ["openssl", *arguments.split(), "-keyout", tmp_path / "key.pem", "-out", certificate],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, tmp_path / "key.pem")
    server = WebServer(tmp_path)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = server.add_response("/a", TEXT, {"Content-Length": 6}).replace("http:", "https:")
    with run_server(server), run_server(WebServer(tmp_path, handler=TunnelHandler)) as proxy:
        for name in ("https_proxy", "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        with pytest.raises(NightmillError, match="CERTIFICATE_VERIFY_FAILED"):
            read_source(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert read_source(url) == TEXT
    assert proxy.requests == [f"127.0.0.1:{server.server_port}"] * 3
