"""Builds a copy of the compiled modules with sanitizers, and fuzzes it in a child process."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import hatch_build
lazy from tests.fuzz import checks

SANITIZER_FLAGS = "-g -O1 -fsanitize=address,undefined -fno-sanitize-recover=all"


def run_sanitized(arguments):
    """Run this module with `arguments` on a sanitized build, and return its exit status."""
    with tempfile.TemporaryDirectory() as directory:
        for package in ("tasks", "tests"):
            ignore = shutil.ignore_patterns("*.so", "__pycache__")
            shutil.copytree(hatch_build.ROOT / package, Path(directory, package), ignore=ignore)
        shutil.copy(hatch_build.__file__, directory)
        os.environ["CFLAGS"] = f"{SANITIZER_FLAGS} {os.environ.get('CFLAGS', '')}"
        hatch_build.compile_modules(Path(directory))
        find_runtime = [*hatch_build.find_compiler(), "-print-file-name=libasan.so"]
        environment = os.environ | {
            "LD_PRELOAD": subprocess.check_output(find_runtime, text=True).strip(),
            "ASAN_OPTIONS": "detect_leaks=0",
            "PYTHONMALLOC": "malloc",  # So that each bytes object has its own red zone.
        }
        command = [sys.executable, "-m", "tests.fuzz", "--current-build", *arguments]
        return subprocess.call(command, cwd=directory, env=environment)


def run_checks(first_seed, seconds):
    outcomes = Counter()
    seed, deadline = first_seed, time.monotonic() + seconds
    print(f"Fuzzing from --seed {first_seed}", flush=True)
    while time.monotonic() < deadline:
        generator = random.Random(seed)
        try:
            outcomes += checks.check_scanner(generator) + checks.check_memory_safety(generator)
            checks.check_table(generator)
        except Exception as error:
            error.add_note(f"Reproduce with --seed {seed}")
            raise
        seed += 1
    print(f"No failure in {outcomes.total():,} lines: {dict(outcomes)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    parser.add_argument("--current-build", action="store_true", help="Use no sanitizers.")
    options = parser.parse_args()
    if not options.current_build:
        sys.exit(run_sanitized([f"--seconds={options.seconds}", f"--seed={options.seed}"]))
    run_checks(options.seed, options.seconds)


if __name__ == "__main__":
    main()
