"""Which bytes of a server's logs are unread: the exactly-once rules of `LoadLog` and `Nightly`.

    plan = LogCheckpoint.from_json(stored).plan_read(list_files())
    results = run_job(plan.ranges)
    plan.verify(list_files())
    store(results, plan.checkpoint.to_json())    # In one transaction.

A log is a string of bytes, whatever its file's name and compression.

- A file that is a prefix of a known log is a copy.
- A file whose records are all in listed logs, in order, is an excerpt, and is skipped.
- A file that begins with all of a known log continues it. Only one file can.
- Known logs elsewhere in a file, whole or edited, are skipped. If the extent of an edited log
  cannot be determined, the file is refused.
- All other bytes are unread.
- A last line without a line feed waits until its file is compressed, rotated or a minute old.
  If it is completed after that, the rest of it is skipped.
- A compressed file that cannot be read waits while its uncompressed original is listed.
- A file that has not changed is not opened, even after a rename.

docs/patterns/databases.md lists what content cannot decide.
"""

import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Self

from tasks.checkpoints.fingerprints import Fingerprint
from tasks.checkpoints.known_logs import RECENT_LOG_COUNT, KnownLogs
from tasks.checkpoints.rotation import RotationMatcher
from tasks.checkpoints.scanning import FileScan, compute_digest, hash_line, scan_file
from tasks.checkpoints.stat_cache import (
    StatCache,
    StatCacheEntry,
    get_cached_digest,
    make_stat_cache,
)
from tasks.errors import NightmillError
from tasks.filesystems.urls import is_http_url, redact_secrets
from tasks.formats.files import FileRange, get_decompressor, is_seekable
from tasks.targets.sources import SourceFile

FORMAT = 2
IDLE_SECONDS = 60
SCAN_THREAD_COUNT = 8


class LogChangedError(NightmillError):
    """A file was rotated, rewritten or removed after it was listed. A new plan resolves it."""

    @classmethod
    def for_path(cls, path: str) -> Self:
        """Return the error for the file at `path`."""
        return cls(
            f"{redact_secrets(path)} was rotated or rewritten while it was being read. Run again."
        )


@dataclass(frozen=True)
class LogCheckpoint:
    """What has been read of one server's logs. `LogCheckpoint()` is the empty checkpoint."""

    logs: Sequence[Fingerprint] = ()  # The one that grew most recently is last.
    stat_cache: StatCache = field(default_factory=dict)  # Of the files with nothing unread.
    errors: Mapping[str, str] = field(default_factory=dict)  # Path of a bad file to message.

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> Self:
        """Load the result of `to_json` in this or an earlier format. None is the empty one."""
        if stored is None:
            return cls()
        if stored.get("format") not in range(1, FORMAT + 1):
            raise NightmillError(
                f"The log checkpoint has format {stored.get('format')}, and this Nightmill reads "
                f"formats up to {FORMAT}. Use the version that wrote it, or a newer one."
            )
        return cls(
            tuple(map(Fingerprint.from_json, stored["logs"])),
            {key: StatCacheEntry.from_json(entry) for key, entry in stored["stamps"].items()},
            stored.get("errors", {}),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. Its keys are a stored format."""
        return {
            "format": FORMAT,
            "logs": [log.to_json() for log in self.logs],
            "stamps": {redact_secrets(k): entry.to_json() for k, entry in self.stat_cache.items()},
            "errors": dict(self.errors),
        }

    def is_fully_read(self, files: Iterable[SourceFile], encoding: str = "utf-8") -> bool:
        """Whether each of `files` is unchanged since it was read to its end. Opens no file."""
        return all(get_cached_digest(self.stat_cache, file, encoding) for file in files)

    def plan_read(
        self,
        files: Sequence[SourceFile],
        encoding: str = "utf-8",
        label: str = "",
        *,
        excluded: Mapping[str, str] | None = None,
        resume_after: Mapping[str, int] | None = None,
        now: float | None = None,
    ) -> ReadPlan:
        """Find the unread ranges of `files`. A bad file is left out, with its error recorded.

        Args:
            label: The label of the ranges.
            excluded: The error message of each path that is already known to be bad.
            resume_after: For the id in a refusal's message, the number of lines to skip.
            now: The current time in Unix seconds.

        Raises:
            LogChangedError: A file is shorter than it was listed.
        """
        planner = _ReadPlanner(self, files, encoding, excluded or {})
        return planner.make_plan(label, resume_after or {}, time.time() if now is None else now)


@dataclass(frozen=True)
class ReadPlan:
    """The unread `ranges`, and the `checkpoint` to store with their records."""

    ranges: list[FileRange]
    checkpoint: LogCheckpoint
    files: Sequence[SourceFile] = field(repr=False)  # The listing that the plan was made from.
    _fingerprints: Mapping[str, Fingerprint] = field(repr=False)  # Of the files with ranges.
    _encoding: str = field(repr=False)

    def verify(self, files: Iterable[SourceFile]) -> None:
        """Raise `LogChangedError` unless the new listing `files` shows only growth."""
        current = {file.path: file for file in files}
        for file in self.files:
            if not self._is_intact(file, current.get(file.path)):
                raise LogChangedError.for_path(file.path)

    def get_checkpoint(self, rejected_lines: Iterable[str]) -> LogCheckpoint:
        """Return `checkpoint`, adjusted so that `rejected_lines` can be deleted from the logs."""
        hashes = {hash_line(line.encode(errors="replace")) for line in rejected_lines}
        if not hashes:
            return self.checkpoint
        logs = tuple(log.drop_trailing_records(hashes) for log in self.checkpoint.logs)
        return replace(self.checkpoint, logs=logs)

    def _is_intact(self, listed: SourceFile, current: SourceFile | None) -> bool:
        scanned = self._fingerprints.get(listed.path)
        if current is None:  # Its removal may be the cause of an error.
            return scanned is None and not self.checkpoint.errors
        if current.inode != listed.inode or current.size < listed.size:
            return False
        if scanned is None or (current.size, current.version) == (listed.size, listed.version):
            return True
        return compute_digest(current.path, self._encoding, scanned.length) == scanned.digest


class _ReadPlanner:
    """The state of one call of `LogCheckpoint.plan_read`."""

    def __init__(
        self,
        previous: LogCheckpoint,
        files: Sequence[SourceFile],
        encoding: str,
        excluded: Mapping[str, str],
    ) -> None:
        self._previous, self._files, self._encoding = previous, files, encoding
        self._paths = {file.path for file in files}
        self._errors = {path: message for path, message in excluded.items() if path in self._paths}
        self._digests = {  # Of the files with nothing unread.
            file: digest
            for file in files
            if (digest := get_cached_digest(previous.stat_cache, file, encoding))
        }
        paths = {digest: file.path for file, digest in self._digests.items()}
        self._logs = KnownLogs(previous.logs, paths, encoding)

    def make_plan(self, label: str, resume_after: Mapping[str, int], now: float) -> ReadPlan:
        scans = self._scan_changed_files()
        self._upgrade_fingerprints()
        previous_digests = {e.path: e.digest for e in self._previous.stat_cache.values()}
        matcher = RotationMatcher(self._logs, scans.values(), previous_digests, resume_after)
        live = {file for file in scans if _is_live(file, self._paths, now)}
        cut_copies = self._find_cut_copies(scans, live)

        def get_order(file: SourceFile) -> tuple[bool, int, int]:
            # A log comes before a concatenation that holds it, and before its compressed copy.
            is_derived = file in cut_copies or matcher.is_short_excerpt(scans[file])
            return is_derived, scans[file].fingerprint.length, -file.size

        ranges, fingerprints = [], {}
        for file in sorted(scans, key=get_order):
            scan = scans[file]
            end = length = scan.fingerprint.length
            try:
                if not matcher.is_copy(scan):
                    # After copytruncate, the next record can follow a hole of NULs.
                    if file in live or file in cut_copies or scan.is_all_nul:
                        end = scan.terminated_length
                    for start, stop in matcher.match_file(scan, end, file in live):
                        size = stop - start if is_seekable(file.path, self._encoding) else file.size
                        ranges.append(FileRange(file.path, size, start, stop, label))
                        fingerprints[file.path] = scan.fingerprint
            except NightmillError as error:
                self._errors[file.path] = str(error)
            else:
                if end == length:
                    self._digests[file] = scan.fingerprint.digest
        ranges.sort(key=lambda file_range: file_range.path)
        return ReadPlan(ranges, self._make_checkpoint(), self._files, fingerprints, self._encoding)

    def _scan_changed_files(self) -> dict[SourceFile, FileScan]:
        changed = [f for f in self._files if f not in self._digests and f.path not in self._errors]
        with ThreadPoolExecutor(SCAN_THREAD_COUNT) as pool:
            results = zip(changed, pool.map(self._scan_file, changed), strict=True)
            scans = {file: scan for file, scan in results if scan}
        for file, scan in scans.items():
            for log in self._logs.get_logs(scan.digests.values()):
                self._logs.paths.setdefault(log.digest, file.path)
        return scans

    def _scan_file(self, file: SourceFile) -> FileScan | None:
        """Scan `file` as it was listed. Return None if it is bad or still being compressed."""
        limit = file.size if is_seekable(file.path, self._encoding) else None
        try:
            scan = scan_file(file.path, self._encoding, limit, self._logs.get_lengths)
        except NightmillError as error:
            if not (get_decompressor(file.path) and file.path.rpartition(".")[0] in self._paths):
                self._errors[file.path] = str(error)
            return None
        if limit is not None and scan.fingerprint.length < limit:
            raise LogChangedError.for_path(file.path)
        return scan

    def _upgrade_fingerprints(self) -> None:
        """Add record hashes to each fingerprint of format 1 whose file is still listed."""
        for log in self._previous.logs:
            if not log.has_record_hashes and (path := self._logs.paths.get(log.digest)):
                upgraded = scan_file(path, self._encoding, log.length).fingerprint
                if upgraded.digest != log.digest:
                    raise LogChangedError.for_path(path)
                self._logs.add(upgraded)

    def _find_cut_copies(
        self, scans: Mapping[SourceFile, FileScan], live: Collection[SourceFile]
    ) -> set[SourceFile]:
        """Return the files that end in a partial line which another file has, or may get, whole."""
        files = sorted(
            scans, key=lambda f: (scans[f].prefix, scans[f].fingerprint.length, f in live)
        )
        copies = set()
        for index, file in enumerate(files):
            scan = scans[file]
            length, digest = scan.fingerprint.length, scan.fingerprint.digest
            if scan.terminated_length == length or file in live:
                continue
            for other in map(files.__getitem__, range(index + 1, len(files))):
                if not scans[other].prefix.startswith(scan.prefix):
                    break
                may_complete = other in live or scans[other].fingerprint.length > length
                if may_complete and compute_digest(other.path, self._encoding, length) == digest:
                    copies.add(file)
                    break
        return copies

    def _make_checkpoint(self) -> LogCheckpoint:
        previous_digests = {log.digest for log in self._previous.logs}
        modified = {file.path: file.modified or 0 for file in self._files}

        def get_order(log: Fingerprint) -> float:
            return -1 if log.digest in previous_digests else modified[self._logs.paths[log.digest]]

        logs = sorted(self._logs.by_digest.values(), key=get_order)
        logs[:-RECENT_LOG_COUNT] = (log.compact() for log in logs[:-RECENT_LOG_COUNT])
        errors = {redact_secrets(p): redact_secrets(m) for p, m in sorted(self._errors.items())}
        # The next plan needs to know what a refused path held before.
        retained = {key: e for key, e in self._previous.stat_cache.items() if e.path in errors}
        stat_cache = retained | make_stat_cache(self._digests, self._encoding)
        return LogCheckpoint(tuple(logs), stat_cache, errors)


def _is_live(file: SourceFile, paths: Collection[str], now: float) -> bool:
    """Whether `file` may still be written to. Without a modification time, it may."""
    name = file.path.partition("?")[0] if is_http_url(file.path) else file.path
    numbered = re.search(r"\.\d{1,3}$", name)
    dated = re.search(r"[-._]\d[-._\d]*$", name)
    # A dated name is a rotated one only beside the live log: some servers write to dated files.
    if numbered or (dated and name[: dated.start()] in paths) or get_decompressor(file.path):
        return False
    return file.modified is None or now - file.modified < IDLE_SECONDS
