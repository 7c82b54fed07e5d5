"""PageRank: one job per iteration, until the ranks converge.

Iterations drop the rank of pages without links. Normalizing once at the end gives the same result
as redistributing it evenly in each iteration.
"""

import itertools

import luigi
import polars as pl

from tasks.formats.csv import Csv
from tasks.formats.parquet import Parquet
from tasks.formats.rows import Rows
from tasks.jobs.frame import FrameJob
from tasks.mapreduce import FreshnessMixin, MapReduceTask
from tasks.runtime.parameters import Source

DAMPING = 0.85


class GraphJob(FrameJob):
    reads = Csv(page=pl.String, link=pl.String)
    writes = Parquet()
    key = ("page",)

    def map(self, records):
        targets = records.select(page="link")
        return pl.concat([records, targets], how="diagonal").drop_nulls("page")

    def reduce(self, mapped):
        links = pl.col("link").drop_nulls().unique().sort()
        return mapped.group_by("page").agg(links=links).with_columns(rank=1.0)


class IterationJob(FrameJob):
    reads = Rows()
    writes = Parquet()
    key = ("page",)

    def map(self, records):
        inflow = pl.col("rank") / pl.col("links").list.len()
        votes = records.select(page="links", inflow=inflow).explode("page").drop_nulls("page")
        return pl.concat([records.select("page", "links", "rank"), votes], how="diagonal")

    def reduce(self, mapped):
        rank = 1 - DAMPING + DAMPING * pl.col("inflow").sum()
        return mapped.group_by("page").agg(
            pl.col("links").drop_nulls().first(),
            rank=rank,
            change=(rank - pl.col("rank").max()).abs(),
        )


class Graph(MapReduceTask):
    job = GraphJob


class Iteration(MapReduceTask):
    job = IterationJob
    edges = Source()
    directory = luigi.Parameter()
    number = luigi.IntParameter()
    dest = "{directory}/iteration-{number}"

    def requires(self):
        if self.number == 1:
            return Graph(source=self.edges, dest=f"{self.directory}/graph")
        return Iteration(edges=self.edges, directory=self.directory, number=self.number - 1)


class PageRank(FreshnessMixin, luigi.Task):
    """Writes `ranks.csv` in `--directory`, from a CSV file with the columns `page` and `link`."""

    edges = Source()
    directory = luigi.Parameter()
    tolerance = luigi.FloatParameter(default=1e-4)

    def output(self):
        return luigi.LocalTarget(f"{self.directory}/ranks.csv")

    def run(self):
        for number in itertools.count(1):
            output = yield Iteration(edges=self.edges, directory=self.directory, number=number)
            change, total = output.scan().select("change", "rank").sum().collect().row(0)
            if change <= self.tolerance * total:
                break
        ranks = output.scan().select("page", pl.col("rank") / total)
        with self.output().temporary_path() as path:
            ranks.sort("rank", "page", descending=[True, False]).sink_csv(path)
