"""Recognising a file that was read to its end, even after a rename, without opening it.

A rename changes a file's version, so a renamed file is identified by its inode, size and
modification time. Inodes are reused, so that time must have a fraction of a second.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from tasks.filesystems.urls import redact_secrets
from tasks.formats.files import get_decompressor, is_wide
from tasks.targets.sources import SourceFile

type StatCache = Mapping[str, StatCacheEntry]


@dataclass(frozen=True, slots=True)
class StatCacheEntry:
    """The `digest` of the content that the file at `path` had in `version`."""

    path: str  # Without URL secrets.
    version: str
    digest: str

    @classmethod
    def from_json(cls, stored: Mapping[str, str]) -> Self:
        """Load the result of `to_json`."""
        return cls(redact_secrets(stored["path"]), stored["version"], stored["digest"])

    def to_json(self) -> dict[str, str]:
        """Return the stored form. Its keys are a stored format."""
        return {"path": self.path, "version": self.version, "digest": self.digest}


def make_stat_cache(digests: Mapping[SourceFile, str], encoding: str) -> dict[str, StatCacheEntry]:
    """Return a cache of the content digest of each file in `digests`."""
    return {
        _get_key(file, encoding): StatCacheEntry(redact_secrets(file.path), file.version, digest)
        for file, digest in digests.items()
    }


def get_cached_digest(cache: StatCache, file: SourceFile, encoding: str) -> str | None:
    """Return the cached digest of `file`, or None if reading it now might give other bytes."""
    entry = cache.get(_get_key(file, encoding))
    if entry and (entry.version == file.version or entry.path != redact_secrets(file.path)):
        return entry.digest
    return None


def _get_key(file: SourceFile, encoding: str) -> str:
    """Return the key of `file`, whose spelling is a stored format."""
    if file.inode and file.modified and file.modified % 1:
        identity = f"{file.inode} {file.modified}"
    else:
        identity = redact_secrets(file.path)
    decoders = filter(None, (get_decompressor(file.path), is_wide(encoding) and encoding))
    return " ".join(map(str, (identity, file.size, *decoders)))
