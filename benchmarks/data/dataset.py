"""The base class of generated inputs, and their cache."""

import os
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import count, groupby
from operator import itemgetter
from pathlib import Path

import polars as pl
from filelock import FileLock
from isal import igzip

from benchmarks.data.sampler import KeyDistribution, Sampler
from benchmarks.paths import BENCH_DIRECTORY

# Increment this when a generator's output changes, so that cached files are not reused.
GENERATOR_VERSION = 1
MAX_BATCH_LINES = 200_000
MIN_LINE_BYTES = 20


@dataclass(frozen=True)
class Dataset(ABC):
    """A directory of generated files. `os.fspath` returns its path, generating it if necessary.

    A subclass implements `generate_lines`, and may set `header` and `suffix`.

    Attributes:
        size: The approximate byte count of one copy, before compression.
        keys: The distribution of the values that jobs group by.
        file_count: The number of files that `size` is divided among.
        gzip: Whether the files are compressed.
        seed: The seed of the random number generator.
        copy_count: The number of copies of each file. It multiplies the bytes that a job reads,
            but not the time to generate them or the number of distinct keys.
    """

    size: int
    keys: KeyDistribution = "skewed"
    file_count: int = 1
    gzip: bool = False
    seed: int = 0
    copy_count: int = 1

    header = ""
    suffix = ".txt"

    @abstractmethod
    def generate_lines(self, sampler: Sampler) -> pl.Series:
        """Return `sampler.count` records, without line terminators."""

    def __fspath__(self) -> str:
        directory = self.cache_directory
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{directory}.lock"):
            if not directory.exists():
                if sys.stderr.isatty():
                    print(f"\rGenerating {directory.name}\033[K\r", end="", file=sys.stderr)
                staging = directory.with_suffix(".staging")
                shutil.rmtree(staging, ignore_errors=True)
                staging.mkdir()
                (self._write_copies if self.copy_count > 1 else self.write_files)(staging)
                staging.rename(directory)
        return str(directory)

    @property
    def cache_directory(self) -> Path:
        """A path that names the class, `size` and each field that differs from its default."""
        options = [
            f"{field.name}_{value}"
            for field in fields(self)[1:]
            if (value := getattr(self, field.name)) != field.default
        ]
        name = "-".join([type(self).__name__, str(self.size), *options, f"v{GENERATOR_VERSION}"])
        return BENCH_DIRECTORY / "data" / name.lower()

    def list_files(self) -> list[Path]:
        return sorted(Path(self).iterdir())

    def get_single_file(self) -> Path:
        (path,) = self.list_files()
        return path

    def warm_page_cache(self) -> None:
        """Read the files, so that disk reads do not count against the first candidate."""
        for path in self.list_files():
            with path.open("rb") as source, open(os.devnull, "wb") as sink:
                shutil.copyfileobj(source, sink)

    def write_files(self, directory: Path) -> None:
        """Write one copy of the data set to `directory`."""
        opener, suffix = (igzip.open, self.suffix + ".gz") if self.gzip else (open, self.suffix)
        for file_index, batches in groupby(self._generate_batches(), itemgetter(0)):
            with opener(directory / f"{file_index:05}{suffix}", "wb") as file:
                file.write(self.header.encode())
                for _, lines in batches:
                    file.write(lines.str.join("\n").cast(pl.Binary).item() + b"\n")

    def _write_copies(self, directory: Path) -> None:
        """Copy each file, because Nightmill reads several links to one file only once."""
        for path in replace(self, copy_count=1).list_files():
            for copy_index in range(self.copy_count):
                shutil.copyfile(path, directory / f"{copy_index}-{path.name}")
        os.sync()  # Otherwise the write-back competes with the first candidate.

    def _generate_batches(self) -> Iterator[tuple[int, pl.Series]]:
        """Yield (file index, consecutive lines) until `size` bytes have been yielded."""
        byte_offset, batch_lines = 0, min(MAX_BATCH_LINES, self.size // MIN_LINE_BYTES + 1)
        for start_index in count(0, batch_lines):
            lines = self.generate_lines(Sampler(self.seed, start_index, batch_lines))
            lengths = lines.str.len_bytes().cast(pl.Int64) + 1
            offsets = byte_offset + lengths.cum_sum() - lengths
            batch = pl.DataFrame({"line": lines, "file": offsets * self.file_count // self.size})
            for (file_index,), rows in batch.group_by("file", maintain_order=True):
                if file_index >= self.file_count:
                    return
                yield file_index, rows["line"]
            byte_offset += int(lengths.sum())
