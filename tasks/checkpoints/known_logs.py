"""The logs that a checkpoint knows, indexed so that matching a file takes constant time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import islice

from tasks.checkpoints.fingerprints import Fingerprint
from tasks.checkpoints.scanning import compute_digest

RECENT_LOG_COUNT = 100
MAX_LOGS_PER_RECORD = 8
MAX_INDEXED_RECORDS = 500_000  # Beyond it, only the compact form of a fingerprint is indexed.


class KnownLogs:
    """A mutable set of fingerprints, oldest first, and the files that still hold their content.

    Args:
        paths: For a log's digest, a listed file that begins with that log.
    """

    def __init__(
        self, logs: Iterable[Fingerprint], paths: Mapping[str, str], encoding: str
    ) -> None:
        self.by_digest: dict[str, Fingerprint] = {}
        self.paths = dict(paths)
        self.encoding = encoding
        self._by_key: dict[bytes | str, dict[int, set[str]]] = defaultdict(dict)
        self._by_record: dict[bytes, tuple[str, ...]] = {}
        self._lengths_by_first_line: dict[str, set[int]] = defaultdict(set)
        self._compute_digest = cache(compute_digest)
        for log in logs:
            self.add(log)

    def add(self, log: Fingerprint) -> None:
        """Add `log` as the newest, or replace the fingerprint that has its digest."""
        self.by_digest[log.digest] = log
        self._by_key[log.index_key].setdefault(log.length, set()).add(log.digest)
        self._lengths_by_first_line[log.first_line_digest].add(log.length)
        indexed = log if len(self._by_record) < MAX_INDEXED_RECORDS else log.compact()
        for record in set(indexed.list_record_hashes()):
            others = self._by_record.get(record, ())[1 - MAX_LOGS_PER_RECORD :]
            self._by_record[record] = (*others, log.digest)

    def remove(self, log: Fingerprint) -> None:
        """Remove `log`. The indexes keep its digest, which lookups skip."""
        del self.by_digest[log.digest]

    def list_recent(self) -> list[Fingerprint]:
        """Return the newest RECENT_LOG_COUNT logs, newest first."""
        return list(islice(reversed(self.by_digest.values()), RECENT_LOG_COUNT))

    def get_lengths(self, keys: Iterable[bytes | str]) -> set[int]:
        """Return the lengths of the logs whose `index_key` is in `keys`."""
        return {length for key in keys for length in self._by_key.get(key, ())}

    def get_lengths_by_first_line(self, digest: str) -> set[int] | None:
        """Return the lengths of the logs whose first line has `digest`, if there are any."""
        return self._lengths_by_first_line.get(digest)

    def find_longer(self, keys: Iterable[bytes | str], length: int) -> Iterator[Fingerprint]:
        """Yield the logs of more than `length` bytes whose `index_key` is in `keys`."""
        for key in keys:
            for log_length, digests in self._by_key.get(key, {}).items():
                if log_length > length:
                    yield from self.get_logs(digests)

    def find_by_record(self, record_hash: bytes) -> list[Fingerprint]:
        """Return the logs that have `record_hash` among their sampled records."""
        digests = self._by_record.get(record_hash)
        return self.get_logs(digests) if digests else []

    def get_logs(self, digests: Iterable[str]) -> list[Fingerprint]:
        """Return the known logs among `digests`."""
        return [self.by_digest[digest] for digest in digests if digest in self.by_digest]

    def has_file(self, log: Fingerprint) -> bool:
        """Whether a listed file still begins with `log`."""
        return log.digest in self.paths

    def has_prefix(self, log: Fingerprint, length: int, digest: str) -> bool:
        """Whether the file of `log` is listed, and its first `length` bytes have `digest`."""
        path = self.paths.get(log.digest)
        return path is not None and self._compute_digest(path, self.encoding, length) == digest
