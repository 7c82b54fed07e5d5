import json
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.errors import NightmillError
from tasks.formats.json_layout import JsonLayout
from tasks.formats.json_lines import JsonLines
from tests.support.frames import read_records, write_file

UTC_TIME = pl.Datetime("us", "UTC")
ITEM = pl.Struct({"day": pl.Date, "price": pl.Decimal(9, 2), "name": pl.String})
MORNING = datetime(2026, 10, 2, 8, tzinfo=UTC)


def read_value(tmp_path, dtype, text):
    file = write_file(tmp_path / "in", f'{{"a": null}}\n{{"b": 1, "a": {text}}}\n{{}}\n')
    records, rejects = read_records(JsonLines(a=dtype), file)
    assert records.schema["a"] == dtype
    return records["a"].to_list(), [line_number for _, line_number, _ in rejects.rows()]


@pytest.mark.parametrize(
    ("dtype", "text", "expected"),
    [
        (pl.Int64, "-9223372036854775808", -(2**63)),
        (pl.Int64, "12.0", 12),
        (pl.Float64, "2", 2.0),
        (pl.Boolean, "false", False),
        (pl.String, r'"\ud83d\ude00 \"a\": 1"', '😀 "a": 1'),
        (pl.Date, '"2026-10-02"', date(2026, 10, 2)),
        (UTC_TIME, '"2026-10-02T08:00:00Z"', MORNING),
        (UTC_TIME, '"2026-10-02 10:00:00.000+02:00"', MORNING),
        (UTC_TIME, '"2026-10-02 08:00"', MORNING),
        (pl.Datetime("us", "Europe/Paris"), '"2026-10-02T08:00:00Z"', MORNING),
        (pl.Datetime("us", "Europe/Paris"), '"2026-10-02T10:00:00"', MORNING),
        (pl.Datetime, '"2026-10-02T10:00:00+0200"', MORNING.replace(tzinfo=None)),
        (pl.Decimal(20, 3), "12345678901234567.891", Decimal("12345678901234567.891")),
        (pl.Enum(["x"]), '"x"', "x"),
        (pl.List(pl.String), '["x", null]', ["x", None]),
        (pl.List(pl.List(pl.String)), '[["x"], []]', [["x"], []]),
        (
            pl.List(ITEM),
            '[{"day": "2026-10-02", "price": 1.10}, null]',
            [{"day": date(2026, 10, 2), "price": Decimal("1.10"), "name": None}, None],
        ),
    ],
)
def test_valid_value_is_typed(tmp_path, dtype, text, expected):
    assert read_value(tmp_path, dtype, text) == ([None, expected, None], [])


@pytest.mark.parametrize(
    ("dtype", "texts"),
    [
        (pl.Int64, ['"12"', "1.5", "true", "[1]", "9223372036854775808", "NaN", "1,", "01"]),
        (pl.UInt8, ["256", "-1"]),
        (pl.Float64, ['"1"', "1e999"]),
        (pl.Boolean, ["1", '"true"']),
        (pl.String, ["1.10", "true", "{}", r'"\ud800"', '"open']),
        (pl.Date, ['"02/10/2026"', '"26-10-02"', '"2026-02-30"', "20261002", '""']),
        (pl.Datetime("us", "Europe/Paris"), ['"2026-10-25T02:30:00"', "1790928000"]),
        (pl.Decimal(4, 2), ["1.234", "100", "1e-3", "true"]),
        (pl.Enum(["x"]), ['"y"']),
        (pl.List(pl.String), ['["x", 1]', '"x"', '[["x"]]']),
        (pl.List(pl.Int64), ['[1, "x"]', "1"]),
        (pl.List(ITEM), ['[{"day": "x"}]', '[{"name": 1}]', "[1]"]),
        (pl.Struct({"c": pl.Int64}), ['{"c": "x"}', "1"]),
    ],
)
def test_invalid_value_rejects_its_line(tmp_path, dtype, texts):
    for text in texts:
        assert read_value(tmp_path, dtype, text) == ([None, None], [2]), text


def test_rejected_lines_are_located_across_files(tmp_path):
    first = write_file(tmp_path / "a", 'x^2\n\n{"n": 1}\r\n[1]\n  {"n": 2, "x": [[[[1]]]]}')
    second = write_file(tmp_path / "b", b'\xef\xbb\xbf{"n": 3}\n{"s": "caf\xe9"}\n{"n": 4')
    records, rejects = read_records(JsonLines("file", n=pl.Int64), first, second)
    assert records.rows() == [(first.path, 1), (first.path, 2), (second.path, 3)]
    assert list(rejects.rows()) == [
        (first.path, 1, "x^2"),
        (first.path, 4, "[1]"),
        (second.path, 2, r'{"s": "caf\xe9"}'),
        (second.path, 3, '{"n": 4'),
    ]


def test_error_names_the_key_and_type(tmp_path):
    file = write_file(tmp_path / "in", '{"n": 1}\n{"n": "x"}\n{"n": "y"}\n')
    _, rejects = read_records(JsonLines(n=pl.Int64), file)
    with pytest.raises(NightmillError, match=r"(?s)Line 2 .*'n' is not of type Int64.*--max-rej"):
        rejects.check(0.01)


SCALARS = st.none() | st.booleans() | st.integers(-9, 9) | st.text('a"\\:{é', max_size=3)
KEYS = st.sampled_from(["n", "é", "other"])
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(KEYS, SCALARS)


@given(st.lists(st.tuples(st.dictionaries(KEYS, VALUES), st.booleans()), min_size=1))
def test_records_equal_those_of_the_json_module(tmp_path_factory, objects):
    text = "".join(json.dumps(value, ensure_ascii=escape) + "\n" for value, escape in objects)
    file = write_file(tmp_path_factory.getbasetemp() / "objects.jsonl", text)
    records, _ = read_records(JsonLines(n=pl.Int64, é=pl.String), file)
    pairs = [(value.get("n"), value.get("é")) for value, _ in objects]
    assert records.rows() == [
        (n, s) for n, s in pairs if (n is None or type(n) is int) and isinstance(s, str | None)
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_layout_fast_path_changes_no_result(tmp_path, monkeypatch, newline, separators):
    reader = JsonLines(ok=pl.Boolean, s=pl.String, n=pl.Int8, x=pl.Float64)
    usual = {"id": "a", "n": -5, "size": 1.5, "s": "é: ,}", "x": 1e-7, "ok": True}
    values = [None, "", 'a"b', "1", 0, 127, 128, 1.5, False, [1], {"n": 1}]
    objects = [usual | {key: value} for key in (*usual, "extra") for value in values]
    lines = [
        json.dumps(o, separators=separators, ensure_ascii=False) for o in [usual] * 99 + objects
    ]
    file = write_file(tmp_path / "in", newline.join(["", "x", *lines, "", lines[0][:-1], lines[0]]))
    layouts, read = [], JsonLayout.read
    monkeypatch.setattr(JsonLayout, "read", lambda *args: layouts.append(args[0]) or read(*args))
    records, rejects = read_records(reader, file)
    assert len(layouts) == 1
    assert records.row(0) == (True, "é: ,}", -5, 1e-7)
    monkeypatch.setattr(JsonLayout, "from_line", lambda *args: None)
    expected_records, expected_rejects = read_records(reader, file)
    assert records.rows() == expected_records.rows()
    assert list(rejects.rows()) == list(expected_rejects.rows())
