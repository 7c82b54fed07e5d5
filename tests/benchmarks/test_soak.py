"""A minimal soak. `.ci/run` soaks every pipeline, in every configuration."""

import subprocess
import sys

from tests.support import ROOT


def test_directories_tables_and_reports_survive_sigkill():
    tasks = ["DatedPipeline", "Nightly", "IncrementalMedianSize"]
    command = [sys.executable, "-m", "benchmarks.soak", *tasks, "--kills", "1"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.count(": 1 kills") == len(tasks)
    assert ", reused" in process.stdout
