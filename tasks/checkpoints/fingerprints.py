"""The fingerprint that identifies a log's content after its file is gone. It holds no record.

| Question | Answered by |
|---|---|
| Does a longer file begin with the log? | `digest`, exactly |
| Does the log begin with a shorter file? | `line_end_checksums` and `prefix_checksums` |
| Does a file hold the log's records at other offsets? | `head_records` and `tail_records` |
| May a file be an excerpt, or the log with every line rewritten? | `first_time` and `last_time` |
"""

from base64 import b64decode, b64encode
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

CHECKSUM_BYTES = 4  # Compared only between logs with the same first line.
RECORD_HASH_BYTES = 8
COMPACT_RECORD_COUNT = 4


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """Hashes of the first `length` bytes of a log. `scanning.scan_file` computes them."""

    length: int
    digest: str
    first_line_digest: str  # Empty if there is no terminated line.
    prefix_checksums: str  # Of the prefixes of 64 KiB, 128 KiB and so on, in hexadecimal.
    line_end_checksums: bytes  # Of each prefix that ends a line in the first 64 KiB or the tail.
    tail_offset: int
    line_count: int | None = None  # None in format 1, which also lacks the fields below.
    first_record: bytes = b""  # Empty if the first 64 KiB have no terminated record.
    head_records: bytes = b""  # Hashes of the first records, then of a sample of later ones.
    tail_records: bytes = b""  # Hashes of the last records, none of which is in `head_records`.
    first_time: str = ""  # Of the first record, from `scanning.parse_time`.
    last_time: str = ""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Load the result of `to_json`, or a fingerprint of format 1."""
        return cls(
            length=stored["length"],
            digest=stored["digest"],
            first_line_digest=stored["first_line"],
            prefix_checksums=stored["milestones"],
            line_end_checksums=b64decode(stored["line_ends"]),
            tail_offset=stored["tail"],
            line_count=stored.get("line_count"),
            first_record=b64decode(stored.get("first_record", "")),
            head_records=b64decode(stored.get("head_records", "")),
            tail_records=b64decode(stored.get("tail_records", "")),
            first_time=stored.get("first_time", ""),
            last_time=stored.get("last_time", ""),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. Its keys are a stored format."""
        return {
            "length": self.length,
            "digest": self.digest,
            "first_line": self.first_line_digest,
            "milestones": self.prefix_checksums,
            "line_ends": b64encode(self.line_end_checksums).decode(),
            "tail": self.tail_offset,
            "line_count": self.line_count,
            "first_record": b64encode(self.first_record).decode(),
            "head_records": b64encode(self.head_records).decode(),
            "tail_records": b64encode(self.tail_records).decode(),
            "first_time": self.first_time,
            "last_time": self.last_time,
        }

    @property
    def has_record_hashes(self) -> bool:
        """False for a fingerprint of format 1."""
        return self.line_count is not None

    @property
    def index_key(self) -> bytes | str:
        """The key by which files that may begin with this log are found.

        The first record is preferred because many logs can share a header line.
        """
        return self.first_record or self.first_line_digest

    def list_record_hashes(self) -> list[bytes]:
        """Return the hashes of the sampled records, in file order."""
        return split_hashes(self.head_records + self.tail_records)

    def compact(self) -> Self:
        """Return a smaller fingerprint, without line-end checksums and most record hashes."""
        size = COMPACT_RECORD_COUNT * RECORD_HASH_BYTES
        return replace(
            self,
            line_end_checksums=b"",
            head_records=(self.head_records + self.tail_records[:-size])[:size],
            tail_records=self.tail_records[-size:],
        )

    def drop_trailing_records(self, hashes: Container[bytes]) -> Self:
        """Return a copy whose `tail_records` do not end in any of `hashes`."""
        tail = self.tail_records
        while tail and tail[-RECORD_HASH_BYTES:] in hashes:
            tail = tail[:-RECORD_HASH_BYTES]
        return replace(self, tail_records=tail)


def split_hashes(data: bytes, size: int = RECORD_HASH_BYTES) -> list[bytes]:
    """Split concatenated hashes of `size` bytes each."""
    return [data[offset : offset + size] for offset in range(0, len(data), size)]
