"""Measures Nightmill and its peers, compares their output rows, and prints Markdown tables.

Exits with status 1 if a command fails or two outputs differ. Inputs are generated on first use and
cached in $NIGHTMILL_BENCH_DIR, by default build/bench. If $NIGHTMILL_BASELINE_DIR is another
checkout of Nightmill with its own .venv, that version is an additional peer, named `baseline`.
"""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks import report
from benchmarks.candidates import Case
from benchmarks.runner import run_benchmark
from benchmarks.sizes import parse_size
from benchmarks.suites import DEFAULT_SUITES, SUITES, Suite


def main(arguments: Sequence[str] | None = None) -> int:
    options = _build_parser().parse_args(arguments)
    selected = {name: list(_select_cases(SUITES[name], options)) for name in options.suites}
    selected = {name: sequences for name, sequences in selected.items() if sequences}
    if not selected:
        sys.exit("No case matches --cases. Use --list to see the cases of the selected --suites.")
    if options.list:
        for name, sequences in selected.items():
            for cases, size in sequences:
                for case in cases:
                    print(f"{name}: {case.name}, {SUITES[name].format_size(size)}")
        return 0

    print(report.format_preamble(options.repeats))
    error_count = 0
    for name, sequences in selected.items():
        print(report.format_heading(name), flush=True)
        for cases, size in sequences:
            for case, result in zip(cases, run_benchmark(cases, options.repeats), strict=True):
                print(report.format_case(case, result, SUITES[name], size), flush=True)
                for candidate_name, error in result.errors.items():
                    print(f"\n{case.name}: {candidate_name} {error}\n", file=sys.stderr)
                error_count += len(result.errors)
    if error_count:
        print(f"\nFAILED: {error_count} of the runs failed or gave other rows.", file=sys.stderr)
    return 1 if error_count else 0


def _select_cases(suite: Suite, options: argparse.Namespace) -> Iterator[tuple[list[Case], int]]:
    """Yield (cases to run in order, size). A selected case is preceded by those it depends on."""
    for size in (options.counts if suite.unit else options.sizes) or suite.sizes:
        for last_case in suite.build_cases(size):
            cases = last_case.list_sequence()
            while cases and not _matches_any(cases[-1].name, options.cases):
                cases.pop()
            if cases:
                yield [_select_peers(case, options.peers) for case in cases], size


def _select_peers(case: Case, substrings: list[str]) -> Case:
    peers = list(case.peers)
    if baseline_directory := os.environ.get("NIGHTMILL_BASELINE_DIR"):
        peers.append(case.build_baseline(Path(baseline_directory).resolve()))
    return replace(case, peers=[peer for peer in peers if _matches_any(peer.name, substrings)])


def _matches_any(name: str, substrings: list[str]) -> bool:
    return any(substring.lower() in name.lower() for substring in substrings)


def _build_parser() -> argparse.ArgumentParser:
    suite_lines = (
        f"  {name:11} {suite.build_cases.__doc__} "
        f"[{'; '.join(map(suite.format_size, suite.sizes))}]"
        for name, suite in SUITES.items()
    )
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["suites, with their default sizes:", *suite_lines]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--suites",
        nargs="+",
        choices=SUITES,
        default=DEFAULT_SUITES,
        metavar="SUITE",
        help=f"default: {' '.join(DEFAULT_SUITES)}",
    )
    parser.add_argument(
        "--cases", nargs="+", default=[""], metavar="TEXT", help="select by substring of the name"
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        default=[""],
        metavar="TEXT",
        help="select by substring of the name; without TEXT, run no peer",
    )
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=parse_size,
        metavar="SIZE",
        help="input sizes, such as 1MB 10GB, of suites measured in bytes",
    )
    parser.add_argument(
        "--counts",
        nargs="+",
        type=int,
        metavar="N",
        help="sizes of suites measured in tasks, days, files or URLs",
    )
    parser.add_argument(
        "--repeats",
        type=int,
        choices=range(1, 100),
        default=2,
        metavar="N",
        help="report the fastest of N runs (default: 2)",
    )
    parser.add_argument("--list", action="store_true", help="print the selected cases and exit")
    return parser


if __name__ == "__main__":
    sys.exit(main())
