"""Recognizing a source file that was touched, copied or moved, but has the same content.

A manifest stores each source as its size, version, modification time and content digest. A build
spec that is computed for a check has only the first three.
"""

import posixpath
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from tasks.core.incremental.hashing import PrefixHasher
from tasks.filesystems import get_file_system
from tasks.filesystems.urls import is_url
from tasks.targets.checksums import FileChecksum
from tasks.targets.manifest import Manifest
from tasks.targets.sources import SourceFile

type Sources = dict[str, list[Any]]

STATE_LENGTH = 3  # Size, version and modification time.


def relocate_sources(manifest: Manifest, dest: str, current_paths: Collection[str]) -> Sources:
    """Return the stored sources, under their new paths if they moved together with `dest`."""
    sources, stored_dest = manifest.build_spec.sources, manifest.settings.get("dest", dest)
    if stored_dest == dest or is_url(dest) or is_url(stored_dest):
        return sources
    return {
        path
        if path in current_paths or is_url(path)
        else posixpath.normpath(f"{dest}/{posixpath.relpath(path, stored_dest)}"): state
        for path, state in sources.items()
    }


def refresh_sources(stored: Sources, current: Sources) -> Sources:
    """Return `stored`, with the current state of each file whose content has not changed.

    Nothing is hashed if the files' names or sizes already differ.
    """
    if _get_sizes(stored) != _get_sizes(current):
        return stored
    return {
        path: current[path] + state[STATE_LENGTH:]
        if _is_same(path, state, current[path])
        else state
        for path, state in stored.items()
    }


def add_digests(
    sources: Sources, files: Sequence[SourceFile], previous: Manifest | None, hasher: PrefixHasher
) -> Sources:
    """Return `sources` with the digest of each local one of `files`, which a job has just read.

    A digest comes from the `previous` manifest if the file's version is the same.
    """
    known = previous.build_spec.sources if previous else {}
    digests = {
        file.path: known[file.path][STATE_LENGTH:]
        for file in files
        if file.inode and known.get(file.path, [])[:STATE_LENGTH] == sources.get(file.path, ())
    }
    new_files = [file for file in files if file.inode and not digests.get(file.path)]
    for file in new_files:
        hasher.submit(file)
    hasher.discard_modified_files()
    digests |= {f.path: [digest] for f in new_files if (digest := hasher.get_digest(f, f.size))}
    return {path: state + digests.get(path, []) for path, state in sources.items()}


def strip_digests(sources: Sources) -> Sources:
    return {path: state[:STATE_LENGTH] for path, state in sources.items()}


def _get_sizes(sources: Sources) -> dict[str, int]:
    return {path: state[0] for path, state in sources.items()}


def _is_same(path: str, stored: list[Any], current: list[Any]) -> bool:
    if stored[:STATE_LENGTH] == current:
        return True
    for digest in stored[STATE_LENGTH:]:
        with suppress(OSError):
            return FileChecksum(digest, None).matches(get_file_system(path).stat(path))
    return False
