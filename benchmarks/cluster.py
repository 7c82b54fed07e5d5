"""Compares frame jobs with textbook mrjob jobs and a Java job, on the Hadoop test cluster.

Each measurement is one `luigi` command that reads from and writes to HDFS. All implementations of
a workload must give the same rows.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from benchmarks.data import Log, Text
from benchmarks.paths import ROOT
from benchmarks.sizes import MB, format_size, parse_size
from tasks.engines.cache import copy_file
from tasks.engines.interface import CORES
from tasks.filesystems import get_file_system, open_bytes
from tests import cluster

JOBS_FILE = Path(__file__).with_name("cluster_jobs.py")
PIPELINES_MODULE = "benchmarks.cluster_pipelines"
WORKLOADS = ("Word count", "Reduce join")
# Replaces the test cluster's JVM options, whose C1-only compilation slows long tasks.
JOBCONF = {f"mapreduce.{phase}.java.opts": "-Xmx820m" for phase in ("map", "reduce")}
# The textbook join neither skips comments nor normalizes addresses.
IPV4_RECORD_PATTERN = re.compile(rb"\d+\t[\d.]+\t")


def upload_log(size: int, seed: int, url: str) -> None:
    """Write about `size` bytes of tab-separated records with IPv4 clients to `url`."""
    log, remaining_bytes = Log(2 * size, format="tabbed", seed=seed), size
    with log.get_single_file().open("rb") as lines, open_bytes(url, "wb") as target:
        for line in filter(IPV4_RECORD_PATTERN.match, lines):
            remaining_bytes -= target.write(line)
            if remaining_bytes <= 0:
                break


def list_cases(root_url: str) -> list[tuple[str, str, list[str]]]:
    """Return (workload, implementation, task arguments), with each workload's reference first."""

    def format_run_job(name: str, source: str, *job_arguments: str) -> list[str]:
        options = ["--job", f"{JOBS_FILE}:{name}", "--job-args", json.dumps(job_arguments)]
        return ["RunJob", *options, "--source", f"{root_url}/{source}"]

    word_count, reduce_join = WORKLOADS
    sides = ["--first", f"{root_url}/logs/first", "--second", f"{root_url}/logs/second"]
    jar_option = f"--jar={cluster.WORD_COUNT_JAR}"
    return [
        (word_count, "Frame job", ["WordCount", "--source", f"{root_url}/text"]),
        (word_count, "Java, with a combiner", format_run_job("JavaWordCount", "text", jar_option)),
        (
            word_count,
            "Textbook mrjob, with a combiner",
            format_run_job("TextbookWordCount", "text"),
        ),
        (reduce_join, "Frame jobs, three", ["ReduceJoin", *sides]),
        (reduce_join, "Textbook mrjob, three jobs", ["TextbookReduceJoin", *sides]),
        (reduce_join, "Textbook mrjob, one job", format_run_job("TextbookJoin", "logs")),
    ]


def measure_task(task_arguments: list[str], dest: str, directory: str) -> tuple[float, float]:
    """Run a task in `directory`, and return (wall seconds, mean load average)."""
    command = [Path(sys.executable).with_name("luigi"), "--module", PIPELINES_MODULE]
    command += [*task_arguments, "--dest", dest, "--engine", "hadoop", "--local-scheduler"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "XDG_STATE_HOME": f"{directory}/state"}
    start_time, load_averages = time.monotonic(), []
    with subprocess.Popen(command, cwd=directory, env=environment, stdout=sys.stderr) as process:
        try:
            while process.poll() is None:
                load_averages.append(os.getloadavg()[0])
                time.sleep(0.1)
        finally:
            process.terminate()
    if process.returncode:
        sys.exit(f"{task_arguments[0]} exited with status {process.returncode}.")
    return time.monotonic() - start_time, sum(load_averages) / len(load_averages)


def read_task_cpu_seconds(dest: str) -> float:
    """Return the sum of Hadoop's CPU time counters over the output `dest` and its steps."""
    hdfs = get_file_system(dest).client
    manifests = [f"{dest}/_manifest.json", *hdfs.glob(f"{dest}.steps/*/_manifest.json")]
    job_counters = [json.loads(hdfs.cat_file(manifest))["counters"] for manifest in manifests]
    return sum(counters.get("hadoop.cpu_milliseconds", 0) for counters in job_counters) / 1000


def compute_row_digest(dest: str, is_escaped: bool) -> str:
    hdfs = get_file_system(dest).client
    text = b"".join(hdfs.cat_file(part) for part in hdfs.glob(f"{dest}/part-*"))
    rows = (text.replace(b"\\\\", b"\\") if is_escaped else text).split(b"\n")
    return hashlib.sha256(b"\n".join(sorted(rows))).hexdigest()


def run_cases(root_url: str, directory: str, workloads: list[str]) -> None:
    print("| Workload | Job | Seconds | Relative to the frame job | Task CPU seconds | Mean load |")
    print("|---|---|--:|--:|--:|--:|")
    references: dict[str, tuple[float, str]] = {}
    for index, (workload, name, task_arguments) in enumerate(list_cases(root_url)):
        if workload not in workloads:
            continue
        dest = f"{root_url}/out-{index}"
        seconds, load_average = measure_task(task_arguments, dest, directory)
        digest = compute_row_digest(dest, is_escaped=task_arguments[0] != "RunJob")
        reference_seconds, expected_digest = references.setdefault(workload, (seconds, digest))
        if digest != expected_digest:
            sys.exit(f"{workload}: the rows of {name!r} differ from those of the frame job.")
        print(
            f"| {workload} | {name} | {seconds:.0f} | {seconds / reference_seconds:.1f} "
            f"| {read_task_cpu_seconds(dest):.0f} | {load_average:.1f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cluster", description=__doc__)
    parser.add_argument(
        "--size", type=parse_size, default=500 * MB, help="input size per job (default: 500MB)"
    )
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    options = parser.parse_args()

    os.environ.update(cluster.get_environment())
    with cluster.run_cluster("hadoop"), tempfile.TemporaryDirectory() as directory:
        Path(directory, "luigi.cfg").write_text(
            f"[mrjob_hadoop]\njobconf = {json.dumps(JOBCONF)}\n"
        )
        root_url = f"{cluster.HDFS_URL}/tmp/benchmark-{uuid.uuid4().hex}"
        try:
            copy_file(str(Text(options.size).get_single_file()), f"{root_url}/text")
            for seed, side in enumerate(("first", "second")):
                upload_log(options.size // 2, seed, f"{root_url}/logs/{side}")
            print(f"{format_size(options.size)} per job, {CORES} cores\n")
            run_cases(root_url, directory, options.workloads)
        finally:
            get_file_system(root_url).remove(root_url)


if __name__ == "__main__":
    main()
