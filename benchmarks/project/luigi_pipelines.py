"""The DAG of dag_pipelines.py in ordinary Luigi tasks, without Nightmill."""

from pathlib import Path

import luigi

MODULUS = 1_000_003


class LuigiStep(luigi.Task):
    index = luigi.IntParameter()
    fan_in = luigi.IntParameter()

    def requires(self):
        indices = range(max(0, self.index - self.fan_in), self.index)
        return [self.clone(index=index) for index in indices]

    def output(self):
        return luigi.LocalTarget(f"out/{self.index}/part-0")

    def run(self):
        paths = [target.path for target in self.input()] or ["input.tsv"]
        total = sum(int(Path(path).read_text().split("\t")[1]) for path in paths)
        with self.output().open("w") as file:
            file.write(f"total\t{(total + 1) % MODULUS}\n")
