"""The commands that are measured. Each runs in its own working directory and writes to `out`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import outputs
from benchmarks.measurement import Argument, Command
from benchmarks.outputs import DEST, RowReader
from benchmarks.paths import PEERS_DIRECTORY


@dataclass(frozen=True)
class Candidate:
    """One implementation of a case.

    Attributes:
        name: The label in the report, and the name of the working directory.
        command: The command that is measured.
        read_rows: Reads the output from the working directory. None disables the comparison.
        set_up: Called with the working directory before `command`, and not measured.
        checkout: Another checkout of Nightmill to run `command` with.
    """

    name: str
    command: Command
    read_rows: RowReader | None = outputs.read_lines
    set_up: Callable[[Path], object] = lambda directory: None
    checkout: Path | None = None


@dataclass(frozen=True)
class Case:
    """One workload, as run by Nightmill and by its peers.

    Attributes:
        previous: A case that runs first, in the same working directories.
        compares_baseline: Whether another version of Nightmill must give the same rows.
    """

    name: str
    nightmill: Candidate
    peers: list[Candidate]
    previous: Case | None = None
    compares_baseline: bool = True

    @property
    def candidates(self) -> list[Candidate]:
        return [self.nightmill, *self.peers]

    def list_sequence(self) -> list[Case]:
        """Return the chain of `previous` cases in execution order, ending with this one."""
        return [*self.previous.list_sequence(), self] if self.previous else [self]

    def add_label(self, label: str) -> Case:
        """Return a copy with `label` appended to the name of each case in the sequence."""
        previous = self.previous and self.previous.add_label(label)
        return replace(self, name=f"{self.name}, {label}", previous=previous)

    def build_baseline(self, checkout: Path) -> Candidate:
        """Return a peer that runs Nightmill's command with the version in `checkout`."""
        read_rows = self.nightmill.read_rows if self.compares_baseline else None
        return replace(self.nightmill, name="baseline", checkout=checkout, read_rows=read_rows)

    def build_no_op(self, name: str) -> Case:
        """Return a case that repeats Nightmill's command on its complete output."""
        lower_bound = Candidate("import luigi", [sys.executable, "-c", "import luigi"], None)
        rerun = Candidate(self.nightmill.name, self.nightmill.command, read_rows=None)
        return Case(name, rerun, [lower_bound], previous=self)


def build_nightmill(task: str, module: str = "pipelines", **options: Argument) -> Candidate:
    """Return a candidate that runs `task` of `module` with the `luigi` command."""
    command = ["luigi", "--module", module, task, *format_options(options), "--local-scheduler"]
    return Candidate("Nightmill", command)


def build_duckdb(*scripts: str, **variables: Argument) -> Candidate:
    """Return a candidate that sets `variables` and runs `scripts`, from peers/sql, in order."""
    runner = PEERS_DIRECTORY / "run_duckdb.py"
    return Candidate("DuckDB", [sys.executable, runner, *scripts, *format_options(variables)])


def build_pyspark(job: str, *sources: Argument) -> Candidate:
    runner = PEERS_DIRECTORY / "run_pyspark.py"
    return Candidate("PySpark", [sys.executable, runner, job, DEST, *sources])


def build_mrjob(runner: str, script: str, *arguments: Argument) -> Candidate:
    """Return a candidate that runs `script`, from peers/, on mrjob's `runner`."""
    options = ["--runner", runner, "--no-conf", "--no-cat-output", "--output-dir", DEST]
    if runner == "local":
        options += ["--python-bin", sys.executable, "--no-bootstrap-mrjob"]
    command = [sys.executable, PEERS_DIRECTORY / script, *options, *arguments]
    return Candidate(f"mrjob {runner}", command)


def format_options(options: dict[str, Argument]) -> list[Argument]:
    """Return `--name value` pairs, leaving each value unevaluated."""
    pairs = (("--" + name.replace("_", "-"), value) for name, value in options.items())
    return [argument for pair in pairs for argument in pair]
