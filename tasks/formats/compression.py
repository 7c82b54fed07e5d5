"""Selecting a decompressor by file name, and reading every stream of a compressed file."""

import io
import posixpath
from collections.abc import Buffer, Callable
from typing import IO, cast
lazy import bz2
lazy import lzma
lazy from compression import zstd

lazy from fsspec.compression import compr as fsspec_openers

from tasks.filesystems.urls import is_http_url

# File name suffix to decompressor. The values are stored in stat cache keys and must not change.
# They are not read from fsspec's registry, so that a run with nothing to do does not import it.
DECOMPRESSORS = {
    ".gz": "isal.igzip",
    ".bz2": "bz2",
    ".xz": "lzma",
    ".zst": "compression.zstd",
    ".zstd": "compression.zstd",
}
ZSTD_MAX_WINDOW_LOG = 31  # That of `zstd --long=31`. The library's default is 27.


def get_decompressor(path: str) -> str | None:
    """Return the value in `DECOMPRESSORS` for the suffix of `path`, or None if it has none."""
    name = path.partition("?")[0] if is_http_url(path) else path
    return DECOMPRESSORS.get(posixpath.splitext(name)[1].lower())


def open_decompressed(file: IO[bytes], decompressor: str) -> IO[bytes]:
    """Wrap `file` in a reader for `decompressor`, a value of `DECOMPRESSORS`."""
    match decompressor:
        case "bz2":
            return io.BufferedReader(_MultiStreamReader(file, bz2.BZ2Decompressor))
        case "lzma":
            return io.BufferedReader(_MultiStreamReader(file, lzma.LZMADecompressor))
        case "compression.zstd":
            options = {zstd.DecompressionParameter.window_log_max: ZSTD_MAX_WINDOW_LOG}
            return cast(IO[bytes], fsspec_openers["zstd"](file, options=options))
    return cast(IO[bytes], fsspec_openers["gzip"](file))


class _MultiStreamReader(io.RawIOBase):
    """Decompresses concatenated streams, with optional NUL padding after each.

    `LZMAFile` and `BZ2File`, which fsspec registers, report padding or a corrupt later stream as
    the end of the file.
    """

    def __init__(
        self,
        file: IO[bytes],
        create_decompressor: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor],
    ) -> None:
        self._file, self._create_decompressor = file, create_decompressor
        self._decompressor = create_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        while True:
            compressed = b""
            if self._decompressor.eof:
                compressed = self._decompressor.unused_data
                while not (compressed := compressed.lstrip(b"\0")):
                    if not (compressed := self._file.read(io.DEFAULT_BUFFER_SIZE)):
                        return 0
                self._decompressor = self._create_decompressor()
            elif self._decompressor.needs_input:
                compressed = self._file.read(io.DEFAULT_BUFFER_SIZE)
                if not compressed:
                    raise EOFError("the file ends before the end-of-stream marker")
            if data := self._decompressor.decompress(compressed, len(view)):
                view[: len(data)] = data
                return len(data)
