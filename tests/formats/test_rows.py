from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.errors import NightmillError
from tasks.formats.rows import Rows, Tsv, measure_tsv_bytes
from tasks.formats.scan import scan_parts
from tasks.formats.schema import dump_schema, load_schema
from tests.support.frames import read_records, write_file

SCHEMA = {"text": pl.String, "number": pl.Int64}
VALUES = st.tuples(
    st.none() | st.text('x^\\Nnt\t\n\r" #é\0', max_size=5),
    st.none() | st.integers(-(2**63), 2**63 - 1) | st.integers(0, 1001),
)
STORED = {"a": "Int64", "b": "String", "c": "Int64"}


def assert_round_trip(frame, path):
    [chunk] = Tsv().encode(frame)
    part = write_file(path, chunk.data, schema=dump_schema(frame.schema))
    for result in read_records(Rows(), part)[0], scan_parts([part.path], part.schema).collect():
        assert (result.schema, result.rows()) == (frame.schema, frame.rows())
    assert measure_tsv_bytes(frame) == len(chunk.data)


@given(st.lists(VALUES, min_size=1))
def test_text_and_integers_round_trip(tmp_path_factory, values):
    frame = pl.DataFrame(values, SCHEMA, orient="row")
    assert_round_trip(frame, tmp_path_factory.getbasetemp() / "part")


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        (pl.String, ["x^2", "", "\\N", ""]),
        (pl.String, ["", "a"]),
        (pl.Float64, [0.1, 1e300, float("inf")]),
        (pl.Boolean, [True, False]),
        (pl.Date, [date(2026, 10, 2)]),
        (pl.Time, [time(8, 0, 0, 1)]),
        (pl.Datetime("ms"), [datetime(2026, 10, 2, 8, 0, 0, 1000)]),
        (pl.Datetime("ns", "Europe/Paris"), [datetime(2026, 7, 2, 1, tzinfo=UTC)]),
        (pl.Decimal(38, 2), [Decimal("123456789012345678901234.50")]),
        (pl.Categorical, ["a\tb"]),
        (pl.Enum(["a\nb", "it's"]), ["a\nb", "it's"]),
        (pl.Null, []),
    ],
)
def test_scalar_types_round_trip(tmp_path, dtype, values):
    assert_round_trip(pl.DataFrame({"*": pl.Series([*values, None], dtype=dtype)}), tmp_path / "p")


def test_stored_type_spellings():
    stored = {
        "a": "Datetime(time_unit='us', time_zone='UTC')",
        "b": "List(Struct({'x y': Decimal(precision=9, scale=2), 'z': Duration(time_unit='ms')}))",
        "c": "Array(Int8, shape=(2, 3))",
        "d": "Enum(categories=['a'])",
        "e": "Categorical",
        "f": "Map(String, Int64)",
    }
    assert dump_schema(load_schema(stored)) == stored
    with pytest.raises(NightmillError, match="unknown type"):
        load_schema({"a": "read_csv('x')"})


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        (Rows(), {"a": 1, "b": "x", "c": 2}),
        (Rows(c=pl.Int64, a=pl.String), {"c": 2, "a": "1"}),
        (Rows(a=pl.Int64, y=pl.String, z=pl.Int64), {"a": 1, "y": "x", "z": 2}),
    ],
)
def test_columns_match_by_name_or_else_by_position(tmp_path, reader, expected):
    records, _ = read_records(reader, write_file(tmp_path / "part", "1\tx\t2\n", schema=STORED))
    assert list(records.row(0, named=True).items()) == list(expected.items())


def test_each_input_is_matched_with_its_own_schema(tmp_path):
    first = write_file(tmp_path / "a", "1\t2\n", schema={"a": "Int64", "c": "Int64"})
    second = write_file(tmp_path / "b", "2\t1\n", schema={"c": "Int64", "a": "Int64"})
    records, _ = read_records(
        Rows("file").bind_schemas([first.schema, second.schema]), first, second
    )
    assert records.rows() == [(first.path, 1, 2), (second.path, 1, 2)]
    with pytest.raises(NightmillError, match="needs inputs with one schema"):
        Rows().bind_schemas([first.schema, STORED])


@pytest.mark.parametrize(
    ("reader", "schema", "message"),
    [
        (Rows(c=pl.Int64, y=pl.String, z=pl.Int64), STORED, r"Rows\(c, y, z\) does not match"),
        (Rows(x=pl.Int64), STORED, "does not match the columns of .*: a, b, c"),
        (Rows(), None, "has no stored schema"),
    ],
)
def test_contradictory_columns_are_an_error(tmp_path, reader, schema, message):
    with pytest.raises(NightmillError, match=message):
        read_records(reader, write_file(tmp_path / "part", "1\tx\t2\n", schema=schema))


@pytest.mark.parametrize("data", ["a\tb\n", "a\t1\tc\n", "a\n"])
def test_rows_of_another_shape_are_an_error(tmp_path, data):
    with pytest.raises(NightmillError, match="part does not hold tab-separated rows of text, num"):
        read_records(Rows(**SCHEMA), write_file(tmp_path / "part", data))
