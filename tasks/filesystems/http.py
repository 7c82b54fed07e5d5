"""Single files on web servers, each read as one stream.

fsspec's HTTP client is not used: it re-encodes queries, which breaks signatures, and it hides the
`Content-Encoding` of a response.
"""

import errno
import gzip
import io
import re
import uuid
import zlib
from collections.abc import Buffer
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from typing import IO, override
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import Request, build_opener

lazy import fsspec.config

from tasks.filesystems.interface import FileInfo, FileSystem, NameFilter, ReadOnlyError
from tasks.filesystems.urls import redact_secrets

IDLE_TIMEOUT_SECONDS = 300  # For each socket operation. A download has no total timeout.
BUFFER_BYTES = 1 << 20
GZIP_MAGIC = b"\x1f\x8b"
MARKUP_TYPES = ("text/html", "application/xhtml+xml", "application/xml", "text/xml")
INDEX_MARKUP = re.compile(
    rb"<title>\s*(index of|directory listing|listing directory)|<ListBucketResult", re.IGNORECASE
)
ERRNO_BY_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}


class HttpFileSystem(FileSystem):
    """Read-only `http://` and `https://` URLs. Files are not seekable and cannot be listed."""

    @override
    def stat(self, path: str) -> FileInfo:
        try:
            response = _send_request(path, "HEAD")
            response.close()
        except OSError as error:  # A presigned URL, for one, is valid for GET only.
            if not isinstance(error.__cause__, HTTPError):
                raise
            response = None
        if response is None or response.headers.get_content_type() in MARKUP_TYPES:
            with _send_request(path, "GET") as response:
                _reject_directory_index(response)
        headers = response.headers
        validators = [headers[name] for name in ("ETag", "Last-Modified") if headers[name]]
        is_size_known = not _get_content_encoding(response) or _has_gzip_suffix(path)
        return FileInfo(
            path,
            "file",
            int(headers["Content-Length"] or 0) if is_size_known else 0,
            "-".join(validators) or uuid.uuid4().hex,  # Without one it may change at any time.
            _parse_http_date(headers["Last-Modified"]),
        )

    @override
    def list_directory(self, directory: str, include: NameFilter = bool) -> list[FileInfo]:
        raise NotADirectoryError(errno.ENOTDIR, "HTTP has no directory listing")

    @override
    def open(self, path: str, mode: str = "rb") -> IO[bytes]:
        if mode != "rb":
            raise ReadOnlyError
        response = _send_request(path, "GET")
        body = io.BufferedReader(_ResponseBody(response), BUFFER_BYTES)
        encoding = _get_content_encoding(response)
        if not encoding:
            return body
        if encoding not in ("gzip", "x-gzip"):
            body.close()
            raise OSError(f"the response has the unsupported Content-Encoding {encoding}")
        # Servers label a stored .gz file with its own compression. The caller decompresses that.
        if _has_gzip_suffix(path) and not _is_compressed_twice(body.peek()):
            return body
        return io.BufferedReader(_GzipBody(body), BUFFER_BYTES)


class _ResponseBody(io.RawIOBase):
    """A response body that raises `OSError` if the connection closes before its end."""

    def __init__(self, response: HTTPResponse) -> None:
        self._response = response

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        try:
            byte_count = self._response.readinto(buffer)
        except HTTPException as error:
            raise OSError("the connection closed before the end of the response") from error
        if not byte_count and self._response.length:
            raise OSError(f"the connection closed with {self._response.length:,} bytes missing")
        return byte_count

    def close(self) -> None:
        self._response.close()
        super().close()


class _GzipBody(gzip.GzipFile):
    """A decompressed response body that closes its connection."""

    def __init__(self, body: IO[bytes]) -> None:
        super().__init__(fileobj=body, mode="rb")
        self._body = body

    def seekable(self) -> bool:
        return False

    def close(self) -> None:
        super().close()
        self._body.close()


def _send_request(url: str, method: str) -> HTTPResponse:
    """Request `url` as typed, through the proxy that the environment names, following redirects."""
    request = Request(url, method=method, headers={"User-Agent": "Nightmill"})
    for scheme in ("http", "https"):
        for name, value in fsspec.config.conf.get(scheme, {}).get("headers", {}).items():
            request.add_unredirected_header(name, value)
    try:
        response: HTTPResponse = build_opener().open(request, timeout=IDLE_TIMEOUT_SECONDS)
    except HTTPError as error:
        error.close()
        message = f"HTTP {error.code} {redact_secrets(error.reason)}"
        raise OSError(ERRNO_BY_STATUS.get(error.code, errno.EIO), message) from error
    except URLError as error:
        raise OSError(str(error.reason)) from error
    except HTTPException, ValueError:  # Their messages may quote the query.
        raise OSError("the URL or the server's response is malformed") from None
    if response.status == HTTPStatus.PARTIAL_CONTENT:
        response.close()
        raise OSError("the server sent only a part of the file")
    return response


def _reject_directory_index(response: HTTPResponse) -> None:
    if response.headers.get_content_type() in MARKUP_TYPES and (
        urlsplit(response.url).path[-1:] in ("", "/") or INDEX_MARKUP.search(response.read(4096))
    ):
        raise IsADirectoryError(
            errno.EISDIR, "the response is a directory index. Give the URL of one file"
        )


def _get_content_encoding(response: HTTPResponse) -> str:
    encoding = response.headers.get("Content-Encoding", "").strip().lower()
    return "" if encoding == "identity" else encoding


def _has_gzip_suffix(url: str) -> bool:
    return urlsplit(url).path.lower().endswith(".gz")


def _is_compressed_twice(prefix: bytes) -> bool:
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(prefix, 2) == GZIP_MAGIC
    except zlib.error:
        return False


def _parse_http_date(text: str | None) -> float | None:
    """Return an HTTP date in Unix seconds, or None if it is absent or invalid."""
    try:
        parsed = parsedate_to_datetime(text or "")
    except ValueError:
        return None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
