"""Plain jobs for the cluster tests."""

import os
import time
from pathlib import Path

from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob
from mrjob.protocol import BytesValueProtocol, PickleProtocol, TextProtocol
from mrjob.step import GENERIC_ARGS, INPUT, OUTPUT, JarStep, MRStep, SparkStep


class EdgeCases(MRJob):
    """Uses every feature that mrjob's Spark harness and Streaming's defaults get wrong."""

    INPUT_PROTOCOL = OUTPUT_PROTOCOL = BytesValueProtocol
    INTERNAL_PROTOCOL = PickleProtocol
    SORT_VALUES = True

    def steps(self):
        return [
            MRStep(
                mapper_init=self.load_stop_words,
                mapper=self.map_words,
                combiner=self.sum_counts,
                reducer=self.sum_counts,
                jobconf={"mark": "one"},
            ),
            MRStep(mapper=self.key_by_file, reducer=self.format_words, jobconf={"mark": "two"}),
        ]

    def load_stop_words(self):
        self.stop_words = (
            Path("stop.txt").read_bytes().split() + Path("more/x.txt").read_bytes().split()
        )
        self.file = jobconf_from_env("mapreduce.map.input.file").rpartition("/")[2]

    def map_words(self, _, line):
        self.increment_counter("edge_cases", "lines")
        for word in line.split(b" "):
            if word not in self.stop_words:
                yield (self.file + ":" + jobconf_from_env("mark"), word.hex()), 1

    def sum_counts(self, key, counts):
        yield key, sum(counts)

    def key_by_file(self, key, count):
        yield key[0], f"{key[1]}={count}"

    def format_words(self, file, words):
        yield (
            None,
            f"{file} {jobconf_from_env('mark')} {' '.join(sorted(words))} ".encode() + b"\xe9",
        )


class Echo(MRJob):
    """Map-only. Its first attempt fails after writing every line."""

    INPUT_PROTOCOL = OUTPUT_PROTOCOL = BytesValueProtocol
    JOBCONF = {"mapreduce.job.reduces": 3}  # noqa: RUF012

    def mapper(self, _, line):
        self.increment_counter("echo", "lines")
        yield None, line

    def mapper_final(self):
        if os.environ["mapreduce_task_attempt_id"].endswith("_0"):  # noqa: SIM112
            raise RuntimeError("the first attempt fails")


class Broken(MRJob):
    def mapper(self, _, line):
        yield line, 1 / len(line.strip("x"))


class Endless(MRJob):
    def mapper(self, _, line):
        Path(line).write_text(str(os.getpid()))
        time.sleep(600)


class WholeFiles(MRJob):
    OUTPUT_PROTOCOL = TextProtocol

    def mapper_raw(self, path, uri):
        yield uri, Path(path).read_bytes().hex()


class JavaThenPython(MRJob):
    """Counts words in Java, then doubles the counts behind a partitioner from a library jar."""

    INPUT_PROTOCOL = OUTPUT_PROTOCOL = TextProtocol

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--jar")

    def partitioner(self):
        return "nightmill.LastPartitioner"

    def steps(self):
        count = JarStep(self.options.jar, args=[GENERIC_ARGS, "combiner", INPUT, OUTPUT])
        return [count, MRStep(reducer=self.double, jobconf={"mapreduce.job.reduces": 2})]

    def double(self, word, counts):
        yield word, str(2 * sum(map(int, counts)))


class Java(JavaThenPython):
    def steps(self):
        return super().steps()[:1]


class Shout(MRJob):
    def steps(self):
        return [SparkStep(self.shout)]

    def shout(self, source, dest):
        from pyspark import SparkContext

        SparkContext().textFile(source).map(str.upper).saveAsTextFile(dest)
