"""Measures the candidates of a sequence of cases, and compares their output rows."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.candidates import Candidate, Case
from benchmarks.comparison import RowDigest
from benchmarks.data import Dataset
from benchmarks.measurement import CommandError, Measurement, measure_command
from benchmarks.paths import BENCH_DIRECTORY


@dataclass
class CaseResult:
    """The results of one case, by candidate name. An error's first line is its category."""

    fastest: dict[str, Measurement] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    row_counts: dict[str, int] = field(default_factory=dict)


def run_benchmark(cases: list[Case], repeat_count: int) -> list[CaseResult]:
    """Run `cases` in order, `repeat_count` times, and return a result for each.

    In each repetition, a candidate starts with an empty directory and keeps it across `cases`.
    Candidates are interleaved, so that temporary load on the machine affects them alike. Rows are
    compared in the last repetition.
    """
    results = [CaseResult() for _ in cases]
    BENCH_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for repetition in range(1, repeat_count + 1):
        with tempfile.TemporaryDirectory(prefix="run-", dir=BENCH_DIRECTORY) as parent_directory:
            for case, result in zip(cases, results, strict=True):
                for candidate in case.candidates:
                    if candidate.name not in result.errors:
                        _run_candidate(candidate, Path(parent_directory, candidate.name), result)
                if repetition == repeat_count:
                    _compare_rows(case, Path(parent_directory), result)
    return results


def _run_candidate(candidate: Candidate, directory: Path, result: CaseResult) -> None:
    name = candidate.name
    directory.mkdir(exist_ok=True)
    try:
        candidate.set_up(directory)
        for argument in candidate.command:
            if isinstance(argument, Dataset):
                argument.warm_page_cache()
        measurement = measure_command(candidate.command, directory, candidate.checkout)
    except CommandError as error:
        result.errors[name] = f"FAILED\n{error}"
        result.fastest.pop(name, None)
    else:
        result.fastest[name] = min(measurement, result.fastest.get(name, measurement))


def _compare_rows(case: Case, parent_directory: Path, result: CaseResult) -> None:
    digests = []
    for candidate in case.candidates:
        name = candidate.name
        if candidate.read_rows and name in result.fastest:
            try:
                digests.append(RowDigest(name, candidate.read_rows(parent_directory / name)))
            except OSError as error:
                result.errors[name] = f"UNREADABLE\n{error}"
    for digest in digests:
        result.row_counts[digest.name] = digest.row_count
        if difference := digests[0].describe_difference(digest):
            result.errors[digest.name] = f"MISMATCH\n{difference}"
        elif not digest.row_count:
            result.errors[digest.name] = "EMPTY\nThe output has no rows to compare."
