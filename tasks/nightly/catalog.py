"""`history.json`: the list of the history's files, and the checkpoints of the logs."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from tasks.errors import NightmillError
from tasks.runtime.run_record import RunRecord
from tasks.targets.checksums import FileChecksum

FORMAT = 2
HISTORY = "_history"

type FileSizes = dict[str, int]  # By path relative to `_history/`.
type FilesByDay = dict[str, FileSizes]  # Days are written as YYYY-MM-DD throughout.
type LogFormats = dict[str, tuple[str | None, str | None]]  # Format and client field, by server.


@dataclass(frozen=True)
class Catalog:
    """The state of a history. `Catalog()` is that of one that does not exist yet."""

    timezone: str = ""
    records: FilesByDay = field(default_factory=dict)
    rejects: FilesByDay = field(default_factory=dict)  # By the day of the adjacent record.
    undated_rejects: FilesByDay = field(default_factory=dict)  # By the day they were read.
    batches: list[RunRecord] = field(default_factory=list)  # Batch numbers start at 1.
    checkpoints: dict[str, Any] = field(default_factory=dict)  # Serialized, by server.
    recent_runs: dict[str, RunRecord] = field(default_factory=dict)  # By run ID and task ID.
    unreported_errors: list[str] = field(default_factory=list)  # Each is to fail one run.
    # The remaining fields are absent from format 1.
    stored_format: int = FORMAT
    checksums: dict[str, FileChecksum] = field(default_factory=dict)
    day_bounds: dict[str, tuple[int, int]] = field(default_factory=dict)  # In unix seconds.
    log_formats: LogFormats = field(default_factory=dict)  # Last applied to the rejected lines.
    lost_days: list[str] = field(default_factory=list)  # With damaged files that were discarded.
    days_without_referrers: list[str] = field(default_factory=list)  # With records of format 1.
    unread_files: dict[str, int] = field(default_factory=dict)  # To the first batch without it.
    pruned_before: str = ""  # Records of earlier days are discarded.
    obsolete_paths: list[str] = field(default_factory=list)  # To delete from the destination.

    def list_files(self) -> FileSizes:
        """Return all files of records and of rejected lines."""
        groups = (*self.records.values(), *self.rejects.values(), *self.undated_rejects.values())
        return {name: size for files in groups for name, size in files.items()}

    def remove_files(self, names: Collection[str]) -> Self:
        """Return a catalog in which the files `names` are unlisted and obsolete."""

        def filter_files(files: FilesByDay) -> FilesByDay:
            return {
                day: kept
                for day, sizes in files.items()
                if (kept := {name: size for name, size in sizes.items() if name not in names})
            }

        records = filter_files(self.records)
        return replace(
            self.add_obsolete_paths(f"{HISTORY}/{name}" for name in sorted(names)),
            records=records,
            rejects=filter_files(self.rejects),
            undated_rejects=filter_files(self.undated_rejects),
            checksums={name: value for name, value in self.checksums.items() if name not in names},
            day_bounds={day: bounds for day, bounds in self.day_bounds.items() if day in records},
        )

    def add_obsolete_paths(self, paths: Iterable[str]) -> Self:
        """Return a catalog whose commit deletes `paths`, which are relative to the destination."""
        return replace(self, obsolete_paths=list(dict.fromkeys([*self.obsolete_paths, *paths])))

    def dumps(self) -> str:
        """Return the text of `history.json`. Its keys are a stored format."""
        stored = {
            "format": self.stored_format,
            "timezone": self.timezone,
            "records": self.records,
            "rejects": self.rejects,
            "undated": self.undated_rejects,
            "batches": [record.to_json() for record in self.batches],
            "ledgers": self.checkpoints,
            "recent": {key: record.to_json() for key, record in self.recent_runs.items()},
            "unreported": self.unreported_errors,
            "checksums": {name: [c.digest, c.version] for name, c in self.checksums.items()},
            "day_bounds": self.day_bounds,
            "log_formats": self.log_formats,
            "lost_days": self.lost_days,
            "without_referrers": self.days_without_referrers,
            "unread": self.unread_files,
            "pruned_before": self.pruned_before,
            "obsolete": self.obsolete_paths,
        }
        return json.dumps(stored)

    @classmethod
    def loads(cls, text: bytes, path: str) -> Self:
        """Parse `text`, the content of the file `path`.

        Raises:
            NightmillError: The text is damaged, or has a newer format.
        """
        try:
            stored = json.loads(text)
            if stored["format"] > FORMAT:
                raise NightmillError(
                    f"{path} has format {stored['format']}, and this Nightmill reads format "
                    f"{FORMAT}. Upgrade Nightmill to use it."
                )
            return cls(
                timezone=stored["timezone"],
                records=stored["records"],
                rejects=stored["rejects"],
                undated_rejects=stored["undated"],
                batches=[RunRecord.from_json(record) for record in stored["batches"]],
                checkpoints=stored["ledgers"],
                recent_runs={key: RunRecord.from_json(r) for key, r in stored["recent"].items()},
                unreported_errors=stored["unreported"],
                stored_format=stored["format"],
                checksums={
                    name: FileChecksum(digest=digest, version=version)
                    for name, (digest, version) in stored.get("checksums", {}).items()
                },
                day_bounds={day: (a, b) for day, (a, b) in stored.get("day_bounds", {}).items()},
                log_formats={s: (a, b) for s, (a, b) in stored.get("log_formats", {}).items()},
                lost_days=stored.get("lost_days", []),
                days_without_referrers=stored.get("without_referrers", list(stored["records"])),
                unread_files=stored.get("unread", {}),
                pruned_before=stored.get("pruned_before", ""),
                obsolete_paths=stored.get("obsolete", []),
            )
        except ValueError, KeyError, TypeError, AttributeError:
            raise NightmillError(
                f"{path} is damaged. Restore it from a backup, or choose another --dest."
            ) from None
