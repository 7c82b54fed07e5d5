import polars as pl
import pytest

from tasks.errors import NightmillError
from tasks.formats.rows import Rows
from tasks.jobs.frame import FrameJob
from tasks.jobs.frame.phases import run_phase
from tests.support.frames import JobOutput, write_file

MAX_INT64 = 2**63 - 1


class SumInReducer(FrameJob):
    key = ("key",)

    def map(self, records):
        return records.select(key=pl.lit("k"), x=pl.col("line").str.to_integer())

    def reduce(self, mapped):
        return mapped.group_by("key").agg(pl.col("x").sum())


class SumInCombiner(SumInReducer):
    def combine(self, mapped):
        return self.reduce(mapped)


class SumInMapper(SumInCombiner):
    in_mapper_combining = True


class SumEagerly(SumInReducer):
    def reduce(self, mapped):
        self.count("calls")
        return mapped.collect().group_by("key").sum()


@pytest.mark.parametrize("job", [SumInReducer, SumInCombiner, SumInMapper, SumEagerly])
def test_sum_is_exact_or_an_error(tmp_path, job):
    file = write_file(tmp_path / "in", f"{MAX_INT64}\n{MAX_INT64}\n")
    with pytest.raises(NightmillError, match=r"overflow: .* column 'x' does not fit Int64"):
        JobOutput(job, [file], tmp_path)
    file = write_file(tmp_path / "in", f"{MAX_INT64}\n{MAX_INT64}\n-{MAX_INT64}\n")
    output = JobOutput(job, [file], tmp_path)
    assert output.collect().rows() == [("k", MAX_INT64)]
    assert output.result.schema == {"key": "String", "x": "Int64"}
    assert output.result.counters.get("calls", 1) == 1


class Mean(FrameJob):
    reads = Rows(x=pl.UInt32, id=pl.Int64)

    def reduce(self, mapped):
        return mapped.select(mean=pl.col("x").sum() / pl.len(), id=pl.col("id").hash().first())


def test_intermediate_sum_is_exact_and_hash_is_unchanged():
    frame = pl.DataFrame({"x": [2**32 - 1] * 2, "id": [MAX_INT64] * 2}, Mean.reads.schema)
    assert run_phase(Mean([]), "reduce", frame).rows() == [(2**32 - 1, frame["id"].hash()[0])]
