"""Cases for reruns after input is appended.

Each candidate has its own source directories, which are deleted with its working directory. They
hold a copy of the file that grows, and symbolic links to the others, so cached inputs never change.
"""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.candidates import Candidate, Case, build_duckdb, build_nightmill
from benchmarks.data import Dataset, Log, Text
from benchmarks.jobs import build_duckdb_for_log, split_log
from benchmarks.measurement import Command, measure_command
from benchmarks.outputs import DEST

INCREMENT_PERCENT = 1
INCREMENT_SEED = 100
RERUN_COUNT = 100

type Sources = dict[str, Dataset]  # By option name, which is also the name of the directory.


def build_word_count(text: Text) -> Case:
    peer = build_duckdb("words", "word_count", source="source")
    return _build_append_case("WordCount", {"source": text}, peer)


def build_reduce_join(log: Log) -> Case:
    first, second = split_log(log)
    peer = build_duckdb_for_log(log.format, "reduce_join", first="first", second="second")
    return _build_append_case("ReduceJoin", {"first": first, "second": second}, peer)


def build_run_job(text: Text) -> Case:
    job = "mrjob.examples.mr_word_freq_count"
    peer = replace(build_nightmill("RunJob", source="source", dest=DEST, job=job), name="cold run")
    return _build_append_case("RunJob", {"source": text}, peer, job=job)


def build_repeated_reruns(text: Text) -> Case:
    """Return a case that compares rerun `RERUN_COUNT` with rerun 2, on the same final input."""
    nightmill = build_nightmill("WordCount", source="source", dest=DEST)
    increments = replace(_build_increment(text, RERUN_COUNT), file_count=RERUN_COUNT)
    set_up = partial(_run_previous_reruns, nightmill.command, text, increments)
    peer = replace(nightmill, name="rerun 2", set_up=partial(set_up, 2))
    nightmill = replace(nightmill, set_up=partial(set_up, RERUN_COUNT))
    return Case(f"WordCount, rerun {RERUN_COUNT}", nightmill, [peer])


def _build_append_case(task: str, sources: Sources, peer: Candidate, **options: str) -> Case:
    """Return a cold run against one without segments, and then a rerun against `peer`."""
    options |= {name: name for name in sources} | {"dest": DEST}
    nightmill = build_nightmill(task, **options)
    without_segments = build_nightmill(task, "nonincremental_pipelines", **options)
    create, append = partial(_create_sources, sources), partial(_append_increments, sources)
    cold_run = Case(
        f"{task}, cold run",
        replace(nightmill, set_up=create),
        [replace(without_segments, name="no segments", set_up=create)],
    )
    name = f"{task}, {INCREMENT_PERCENT}% appended"
    return Case(name, replace(nightmill, set_up=append), [replace(peer, set_up=append)], cold_run)


def _build_increment(dataset: Dataset, count: int = 1) -> Dataset:
    """Return new lines like those of `dataset`, enough for `count` appends."""
    size = dataset.size * dataset.copy_count * INCREMENT_PERCENT * count // 100
    return replace(dataset, size=size, copy_count=1, seed=dataset.seed + INCREMENT_SEED)


def _create_sources(sources: Sources, directory: Path) -> None:
    """Create those of `sources` that `directory` lacks."""
    for name, dataset in sources.items():
        if not (directory / name).exists():
            (directory / name).mkdir()
            *unchanged_paths, growing_path = dataset.list_files()
            for path in unchanged_paths:
                (directory / name / path.name).symlink_to(path)
            _append_files([growing_path], directory / name)
        dataset.warm_page_cache()


def _append_increments(sources: Sources, directory: Path) -> None:
    _create_sources(sources, directory)
    for name, dataset in sources.items():
        _append_files(_build_increment(dataset).list_files(), directory / name)


def _append_files(paths: Sequence[Path], source_directory: Path) -> None:
    with (source_directory / "growing.txt").open("ab") as growing_file:
        for path in paths:
            with path.open("rb") as file:
                shutil.copyfileobj(file, growing_file)
        growing_file.flush()
        os.fsync(growing_file)  # Otherwise the write-back competes with the measured command.


def _run_previous_reruns(
    command: Command, text: Text, increments: Dataset, rerun_number: int, directory: Path
) -> None:
    """Append all files of `increments`, running `command` before the last `rerun_number` each."""
    paths = increments.list_files()
    _create_sources({"source": text}, directory)
    _append_files(paths[:-rerun_number], directory / "source")
    for path in paths[-rerun_number:]:
        measure_command(command, directory)
        _append_files([path], directory / "source")
