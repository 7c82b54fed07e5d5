from datetime import timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pytest

from tasks.errors import NightmillError
from tasks.formats import parquet
from tasks.formats.files import FileRange
from tasks.formats.json_lines import JsonLines
from tasks.formats.parquet import Parquet
from tasks.formats.rows import Rows, Tsv
from tasks.jobs.frame import FrameJob
from tasks.jobs.frame.shuffle import Partition
from tests.support.frames import JobOutput, read_records, write_file

NESTED = pl.DataFrame(
    {
        "id": [1, 2, 3],
        "kind": pl.Series(["x", "y", "z"], dtype=pl.Categorical),
        "tags": [["a"], [], None],
        "point": [{"x": 1.5}, None, {"x": None}],
        "wait": [timedelta(days=1), timedelta(microseconds=1), None],
        "price": pl.Series([Decimal("1.10"), None, Decimal(-3)], dtype=pl.Decimal(9, 2)),
    }
)


def write_parquet(path, frame):
    frame.write_parquet(path)
    return FileRange(str(path), path.stat().st_size, end=path.stat().st_size)


class Shuffle(FrameJob):
    reads = Rows()
    writes = Parquet()
    key = ("kind", "tags")

    def reduce(self, mapped):
        return mapped.unique(self.key)


def test_nested_types_pass_through_the_shuffle(tmp_path, engine):
    frames = {"a": NESTED, "b": NESTED.reverse()}
    inputs = [write_parquet(tmp_path / f"{name}.parquet", f) for name, f in frames.items()]
    output = JobOutput(Shuffle, inputs, tmp_path, engine, mappers=2, reducers=2)
    assert output.collect().sort("id").equals(NESTED)
    assert output.collect().schema == NESTED.schema
    assert output.result.schema["point"] == "Struct({'x': Float64})"
    assert output.parts[0].path.endswith("/part-00000.parquet")
    query = f"SELECT sum(price) FROM '{output.directory}/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(Decimal("-1.90"),)]
    assert sorted(pd.read_parquet(output.directory)["id"]) == [1, 2, 3]


def test_nested_types_pass_through_spill_files(tmp_path):
    partition = Partition(["kind"], tmp_path, limit=1)
    partition.add(NESTED)
    partition.add(NESTED.reverse())
    assert list(tmp_path.glob("*.arrow"))
    records = pl.concat(bucket.collect() for bucket in partition.iter_buckets()).sort("id")
    assert (records.schema, records[::2].rows()) == (NESTED.schema, NESTED.rows())


class ShuffleToText(Shuffle):
    writes = Tsv()


def test_tsv_output_of_a_list_names_parquet(tmp_path):
    with pytest.raises(NightmillError, match=r"'tags' of type List\(String\).*Parquet\(\)"):
        JobOutput(ShuffleToText, [write_parquet(tmp_path / "a.parquet", NESTED)], tmp_path)


class ListPositive(FrameJob):
    reads = JsonLines(id=pl.Int64)
    writes = Parquet()
    key = ("id",)

    def map(self, records):
        return records.filter(pl.col("id") > 0)

    def reduce(self, mapped):
        return mapped.group_by("id").agg(copies="id")


@pytest.mark.parametrize(("data", "engine"), [("", "embedded"), ('{"id": 0}', "inline")])
def test_output_without_rows_has_a_schema_and_a_part(tmp_path, data, engine):
    output = JobOutput(
        ListPositive, [write_file(tmp_path / "in", data)], tmp_path, engine, reducers=2
    )
    assert output.result.schema == {"id": "Int64", "copies": "List(Int64)"}
    records, _ = read_records(Parquet(), *output.parts)
    assert (records.columns, records.height) == (["id", "copies"], 0)


def test_declared_columns_are_read_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROWS_PER_BATCH", 2)
    file, reader = write_parquet(tmp_path / "a [1]", NESTED), Parquet("file", id=pl.Int8)
    assert [parse().records.rows() for parse in reader.read([file], "utf-8")] == [
        [(file.path, 1), (file.path, 2)],
        [(file.path, 3)],
    ]


@pytest.mark.parametrize(
    ("reader", "message"),
    [
        (Parquet(other=pl.Int64), "has no column 'other'"),
        (Parquet(price=pl.Int64), "'price' of .* has type Decimal"),
    ],
)
def test_mismatched_declaration_is_an_error(tmp_path, reader, message):
    with pytest.raises(NightmillError, match=message):
        read_records(reader, write_parquet(tmp_path / "a", NESTED))


def test_other_format_is_an_error(tmp_path):
    with pytest.raises(NightmillError, match=r"Cannot read .*a\.csv"):
        read_records(Parquet(), write_file(tmp_path / "a.csv", "id,name\n1,Ann\n"))
