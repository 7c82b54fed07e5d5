"""The directories that the benchmarks read and write."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS_DIRECTORY = ROOT / "benchmarks/peers"
# A user's own jobs and tasks. Each measured command has this directory on its PYTHONPATH.
PROJECT_DIRECTORY = ROOT / "benchmarks/project"
# Generated inputs, and the working directories of runs.
BENCH_DIRECTORY = Path(os.environ.get("NIGHTMILL_BENCH_DIR", ROOT / "build/bench")).resolve()
