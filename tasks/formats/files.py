"""Opening input files, local or remote, compressed or not."""

import codecs
import io
from collections.abc import Buffer, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import IO, Any, cast

from tasks.errors import NightmillError
from tasks.filesystems import open_bytes
from tasks.filesystems.urls import is_http_url, redact_secrets
from tasks.formats.compression import DECOMPRESSORS, open_decompressed
from tasks.formats.compression import get_decompressor as get_decompressor

# Column names and types, in order, as `_manifest.json` stores them. See `tasks.formats.schema`.
type StoredSchema = dict[str, Any]

PARQUET_SUFFIX = ".parquet"


@dataclass(frozen=True)
class FileRange:
    """The lines of a file that begin at or after byte `start` and before byte `end`.

    Offsets count the bytes that `open_input` yields.
    """

    path: str
    size: int  # Stored bytes to read, for balancing splits and reporting progress.
    start: int = 0
    end: int | None = None
    label: str = ""  # Metadata for the job, such as the server that wrote the file.
    schema: StoredSchema | None = field(default=None, hash=False)  # If it is a frame job's part.
    log_format: str | None = None  # The value of --log-format.
    client_field: str | None = None  # The value of --client-field.
    origin: str | None = None  # The source file's `name`, if `path` may be a staged copy.
    segment: str = ""  # If set, the engine keeps the map output: see `tasks.jobs.map_output`.
    is_map_output: bool = False  # Whether the file is kept map output, and not input.

    @property
    def name(self) -> str:
        """The source file's path without URL secrets, for messages and the `file` column."""
        return self.origin or redact_secrets(self.path)


def is_wide(encoding: str) -> bool:
    """Return whether `encoding` encodes a line feed as anything but the byte 0x0A.

    >>> is_wide("latin-1"), is_wide("utf-16")
    (False, True)
    """
    return b"\n".decode(encoding, "replace") != "\n"


def is_seekable(path: str, encoding: str) -> bool:
    """Return whether reading `path` can start at an offset of the stored file."""
    return not (get_decompressor(path) or is_wide(encoding) or is_http_url(path))


@contextmanager
def open_input(path: str, encoding: str = "utf-8") -> Iterator[IO[bytes]]:
    """Open `path` as a decompressed stream in which the byte 0x0A ends each line.

    A wide `encoding` is transcoded to UTF-8. Any other is left to `tasks.formats.decoding`.
    """
    with ExitStack() as stack:
        with wrap_read_errors(path, encoding):
            stream = stack.enter_context(open_bytes(path))
            if decompressor := get_decompressor(path):
                if not cast(io.BufferedReader, stream).peek(1):
                    raise EOFError("a compressed file cannot be empty")
                stream = stack.enter_context(open_decompressed(stream, decompressor))
        if not is_seekable(path, encoding):
            stream = io.BufferedReader(_CheckedReader(stream, path, encoding))
        yield stream


def make_decode_error(location: str, encoding: str) -> NightmillError:
    """Return the error for undecodable bytes at `location`, a file name with an optional line."""
    return NightmillError(
        f"{location} is not {encoding} text. Name its encoding with --encoding, such as cp1252, "
        f"latin-1 or utf-16. A compressed file's name must end in {', '.join(DECOMPRESSORS)}."
    )


@contextmanager
def wrap_read_errors(path: str, encoding: str = "utf-8") -> Iterator[None]:
    """Convert any exception raised while reading `path` to a `NightmillError` that names it."""
    try:
        yield
    except UnicodeError as error:
        raise make_decode_error(redact_secrets(path), encoding) from error
    except NightmillError:
        raise
    except Exception as error:  # Each decompressor and file system has its own exception types.
        cause = str(getattr(error, "strerror", None) or error).partition("\n")[0]
        raise NightmillError(
            f"Cannot read {redact_secrets(path)}: {redact_secrets(cause)}. "
            "Repair it, or exclude it from --source."
        ) from error


class _CheckedReader(io.RawIOBase):
    """A stream whose read errors name the file, transcoded to UTF-8 if `encoding` is wide."""

    def __init__(self, stream: IO[bytes], path: str, encoding: str) -> None:
        self._stream, self._path, self._encoding = stream, path, encoding
        self._decoder = codecs.getincrementaldecoder(encoding)() if is_wide(encoding) else None
        self._pending = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        with wrap_read_errors(self._path, self._encoding):
            while not self._pending:
                data = self._stream.read(1 << 20)
                self._pending = memoryview(
                    self._decoder.decode(data, final=not data).encode() if self._decoder else data
                )
                if not data:
                    break
        view = memoryview(buffer)
        size = min(len(view), len(self._pending))
        view[:size] = self._pending[:size]
        self._pending = self._pending[size:]
        return size
