"""Decompression, block reading and decoding."""

import bz2
import gzip
import itertools
import lzma
from compression import zstd

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.errors import NightmillError
from tasks.formats import blocks
from tasks.formats.compression import get_decompressor
from tasks.formats.decoding import read_utf8
from tasks.formats.files import FileRange
from tests.support.frames import write_file

COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


def decode_file(path, data, encoding="utf-8", errors="strict"):
    return b"".join(read_utf8(write_file(path, data), encoding, errors))


def test_stored_decompressor_names():
    names = [get_decompressor(f"a.{suffix}") for suffix in COMPRESSORS]
    assert names == ["isal.igzip", "bz2", "lzma", "compression.zstd"]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_every_stream_is_read(tmp_path, suffix):
    padding = b"" if suffix == "zst" else bytes(200_000)
    streams = [COMPRESSORS[suffix](text) for text in (b"a\n", b"", b"b\n" * 10**6)]
    assert decode_file(tmp_path / f"in.{suffix}", padding.join(streams)) == b"a\n" + b"b\n" * 10**6


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_truncated_or_corrupt_stream_is_an_error(tmp_path, suffix):
    stream = COMPRESSORS[suffix](b"some words\n" * 99)
    for data in b"", stream[:5], stream[:-5], stream + stream[:-5], stream + b"?" + stream[1:]:
        with pytest.raises(NightmillError, match=f"Cannot read .*in.{suffix}"):
            decode_file(tmp_path / f"in.{suffix}", data)


def test_zstd_long_window(tmp_path):
    # A frame header with a window of 2^31 bytes, and one raw block.
    frame = bytes.fromhex("28b52ffd 00 a8 110000") + b"a\n"
    assert decode_file(tmp_path / "in.zst", frame) == b"a\n"


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, saved, newline):
    data = f"café €{newline}café".encode(saved)
    text = decode_file(tmp_path / "in", data, saved.removesuffix("-sig")).decode()
    assert text.replace("\r\n", "\n") == "café €\ncafé\n"


@pytest.mark.parametrize("saved", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_is_not_read_as_utf8(tmp_path, saved):
    with pytest.raises(NightmillError, match="--encoding"):
        decode_file(tmp_path / "in", "two words\n".encode(saved))


def test_undecodable_byte_is_located_or_passed_through(tmp_path):
    with pytest.raises(NightmillError, match="in, line 2, is not utf-8"):
        decode_file(tmp_path / "in", b"a\rcaf\xe9\r")
    assert decode_file(tmp_path / "in", b"caf\xe9\n", errors="surrogateescape") == b"caf\xe9\n"


def test_line_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "in").open("wb") as file:
        file.write(b"x")
        file.truncate(50 << 30)  # Sparse, and far too large to read.
    with pytest.raises(NightmillError, match="longer than the limit of 64 MiB"):
        list(blocks.read_chunks(FileRange(str(tmp_path / "in"), 50 << 30)))


@pytest.mark.parametrize("first_line", [b"", b"a\n"])
def test_hole_over_the_line_limit_is_skipped(tmp_path, first_line):
    path, size = tmp_path / "in", (70 << 20) + 4
    with path.open("wb") as file:
        file.write(first_line)
        file.seek(70 << 20)
        file.write(b"b\nc\n")
    ranges = [FileRange(str(path), 0, *pair) for pair in itertools.pairwise([0, 9, size - 2, size])]
    texts = [b"".join(read_utf8(file_range, "utf-8")) for file_range in ranges]
    assert texts == [first_line + b"b\n", b"", b"c\n"]


def test_blocks_are_limited_by_line_count(tmp_path):
    chunks = blocks.read_chunks(write_file(tmp_path / "in", b"\n" * (8 << 20)))
    sizes = [sum(len(chunk.data) for chunk in block) for block in blocks.group_into_blocks(chunks)]
    assert sum(sizes) == 8 << 20
    assert max(sizes) <= 1.5 * blocks.BLOCK_LINES


def test_name_has_no_url_secret():
    assert "hunter2" not in FileRange("https://example.com/a.log?token=hunter2", 0).name


@given(st.text("ab\n"), st.lists(st.integers(0, 30)), st.integers(1, 9))
def test_adjacent_ranges_read_each_line_once(tmp_path_factory, text, cuts, block_bytes):
    path = write_file(tmp_path_factory.getbasetemp() / "cut", text).path
    offsets = sorted({0, len(text), *(cut for cut in cuts if cut < len(text))})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", block_bytes)
        ranges = (FileRange(path, 0, *pair) for pair in itertools.pairwise(offsets))
        texts = [chunk.data.decode() for r in ranges for chunk in blocks.read_chunks(r)]
    assert [line for data in texts for line in data.splitlines(True)] == text.splitlines(True)
