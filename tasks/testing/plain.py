"""The `check_job` harness for plain jobs. Tasks run through mrjob's entry point, in memory."""

import io
import os
import zlib
from collections.abc import Sequence
from itertools import chain

from tasks.engines.runners.simulated import InlineRunner
from tasks.engines.splits import localize_whole_file
from tasks.jobcode import failures
from tasks.testing.scenarios import Scenario


class PlainJobHarness:
    """A `JobHarness` for the job of `runner`."""

    def __init__(self, runner: InlineRunner) -> None:
        self.runner = runner
        self.job = type(runner.job)
        [self.source] = runner.request.inputs
        self.lines: list[bytes] = []
        self.whole_file: list[str] = []
        if runner.reads_whole_files:  # Such a file can be neither split nor shortened.
            path = self.source.path
            self.whole_file = [localize_whole_file(path, runner.request.scratch), path]
        else:
            self.lines = io.BytesIO(
                b"".join(runner.input_decoding.read_blocks(self.source))
            ).readlines()
        self.records: Sequence[str] = _decode_lines(self.lines)

    def compute_rows(self, indexes: Sequence[int], scenario: Scenario) -> list[str]:
        lines = [self.lines[index] for index in indexes]
        for step in range(self.runner._num_steps()):
            lines = self._run_step(step, lines, scenario)
        return _decode_lines(lines)

    def _run_step(self, step: int, lines: list[bytes], scenario: Scenario) -> list[bytes]:
        kinds = self.runner._get_step(step)

        def run_sorted(kind: str, lines: Sequence[bytes]) -> list[bytes]:
            sort_key = None if self.runner._sort_values else _get_key
            return self._run_task(kind, step, sorted(scenario.arrange(lines), key=sort_key))

        if "mapper" in kinds:
            outputs = [self._run_task("mapper", step, split) for split in scenario.split(lines)]
            if "combiner" in kinds and scenario.combines:
                outputs = [run_sorted("combiner", output) for output in outputs]
            lines = list(chain.from_iterable(outputs))
        if "combiner" in kinds and scenario.combines == 2:
            lines = run_sorted("combiner", lines)
        if "reducer" not in kinds:  # Partly combined rows are compared fully combined.
            return run_sorted("combiner", lines) if "combiner" in kinds else lines
        count = self.runner.get_reducer_count(step) or scenario.reducers
        partitions = [
            [x for x in lines if zlib.crc32(_get_key(x)) % count == i] for i in range(count)
        ]
        return [line for partition in partitions for line in run_sorted("reducer", partition)]

    def _run_task(self, kind: str, step: int, lines: Sequence[bytes]) -> list[bytes]:
        args = self.runner._args_for_task(step, kind)
        if kind == "mapper" and step == 0:
            args += self.whole_file
        split = None if kind == "reducer" else self.runner.describe_split(self.source)
        os.environ.update(self.runner._env_for_task(kind, step, 0, split))
        with failures.wrap_job_errors(
            failures.format_task_name(self.job.__name__, kind, step, None)
        ):
            job = self.job(args).sandbox(stdin=io.BytesIO(b"".join(lines)))
            job.execute()
        return io.BytesIO(job.stdout.getvalue()).readlines()


def _get_key(line: bytes) -> bytes:
    return line.partition(b"\t")[0]


def _decode_lines(lines: Sequence[bytes]) -> list[str]:
    return [line.removesuffix(b"\n").decode(errors="backslashreplace") for line in lines]
