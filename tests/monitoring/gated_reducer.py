"""A plain job whose reducer blocks while the file `--gate` exists."""

import os
import time

from mrjob.job import MRJob


class GatedReducer(MRJob):
    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--gate")

    def mapper(self, _, line):
        yield line, 1

    def reducer(self, line, counts):
        while os.path.exists(self.options.gate):
            time.sleep(0.1)
        yield line, sum(counts)
