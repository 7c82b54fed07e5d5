"""The decoder of frame jobs and plain jobs: stored bytes to UTF-8 lines. It imports no Polars."""

import codecs
import re
from collections.abc import Callable, Iterator

from tasks.formats.blocks import MIN_HOLE, InputChunk, read_chunks
from tasks.formats.files import FileRange, is_wide, make_decode_error

# ASCII in UTF-16 without a byte order mark is valid UTF-8, so decoding alone would accept it.
_UNMARKED_UTF16 = re.compile(rb"\0?(?:[^\0]\0){3}")
_HOLE = re.compile(rb"(?m)^\0{%d,}" % len(MIN_HOLE))


def read_utf8(file_range: FileRange, encoding: str, errors: str = "strict") -> Iterator[bytes]:
    """Yield `file_range` as non-empty blocks of lines. See `decode_chunk`."""
    chunks = read_chunks(file_range, encoding)
    return filter(None, (decode_chunk(chunk, encoding, errors) for chunk in chunks))


def decode_chunk(
    chunk: InputChunk,
    encoding: str,
    errors: str = "strict",
    is_valid_utf8: Callable[[bytes], bool] = bytes.isascii,
) -> bytes:
    """Return `chunk` as UTF-8 lines that end in a line feed, without byte order marks or holes.

    Args:
        chunk: The stored bytes.
        encoding: The file's encoding.
        errors: A codec error handler. "surrogateescape" leaves undecodable bytes as stored.
        is_valid_utf8: A fast check that lets valid data skip decoding. It may miss valid data.

    Raises:
        NightmillError: For undecodable bytes. It names the file, the line and `--encoding`.
    """
    data = chunk.data
    is_utf8 = codecs.lookup(encoding).name.startswith("utf-8") or is_wide(encoding)
    if chunk.offset == 0:
        has_utf16_mark = is_utf8 and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if has_utf16_mark or (errors == "strict" and _UNMARKED_UTF16.match(data)):
            raise make_decode_error(chunk.range.name, encoding)
        if b"\n" not in data:  # The chunk is the whole file, so any CRs are its line ends.
            data = data.replace(b"\r", b"\n")
    if b"\0" in data and MIN_HOLE in data:
        data = _HOLE.sub(b"", data)
    if not (is_utf8 and is_valid_utf8(data)):
        try:
            data = data.decode("utf-8" if is_utf8 else encoding, errors).encode(errors=errors)
        except UnicodeDecodeError as error:
            line = chunk.get_line_number(data.count(b"\n", 0, error.start), encoding)
            raise make_decode_error(f"{chunk.range.name}, line {line},", encoding) from None
    if b"\xef" in data:  # Concatenated files have byte order marks in the middle too.
        data = data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    return data if data.endswith(b"\n") or not data else data + b"\n"
