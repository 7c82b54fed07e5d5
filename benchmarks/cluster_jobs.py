"""The baselines of `benchmarks.cluster`: record-at-a-time jobs in the style of mrjob's manual."""

import re
from collections import Counter

from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob
from mrjob.protocol import TextProtocol
from mrjob.step import GENERIC_ARGS, INPUT, OUTPUT, JarStep

WORD_PATTERN = re.compile("[^ \t\r\n\f]+")


class TextbookWordCount(MRJob):
    OUTPUT_PROTOCOL = TextProtocol

    def mapper(self, _, line):
        for word in WORD_PATTERN.findall(line):
            yield word, 1

    def combiner(self, word, counts):
        yield word, sum(counts)

    def reducer(self, word, counts):
        yield word, str(sum(counts))


class TextbookTag(MRJob):
    """Tags the clients of tab-separated logs with their file's name, `first` or `second`."""

    OUTPUT_PROTOCOL = TextProtocol

    def mapper_init(self):
        self.side = jobconf_from_env("mapreduce.map.input.file").rpartition("/")[2]

    def mapper(self, _, line):
        yield line.split("\t")[1], self.side


class TextbookUnion(MRJob):
    INPUT_PROTOCOL = OUTPUT_PROTOCOL = TextProtocol

    def reducer(self, client, sides):
        counts = Counter(sides)
        balance = counts["first"] - counts["second"]
        yield client, "first" if balance > 0 else "second" if balance < 0 else "tie"


class TextbookJoin(TextbookTag):
    """The reduce join in one job, which avoids two job start-ups but has no checkpoint."""

    reducer = TextbookUnion.reducer


class JavaWordCount(MRJob):
    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--jar")

    def steps(self):
        return [JarStep(self.options.jar, args=[GENERIC_ARGS, "combiner", INPUT, OUTPUT])]
