import csv
import io
import re
from datetime import date
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.errors import NightmillError
from tasks.formats import blocks
from tasks.formats.csv import Csv
from tasks.formats.csv_records import find_record_ends
from tests.support.frames import read_records, write_file

TYPED = Csv(id=pl.Int64, name=pl.String, day=pl.Date, price=pl.Decimal(9, 2), paid=pl.Boolean)
HEADER = "id,name,day,price,paid\n"


@pytest.mark.parametrize(
    "data",
    [
        HEADER + "1,Ann,2026-10-02,1.50,true\n2,,,,\n",
        'paid,note,price,day,name,id\r\nTRUE,"a\nb",1.5,2026/10/02,"Ann",+1\r\n,,,,,2',
        "\ufeffsep=;\n ID ;Name;DAY;Price;Paid\n 1 ;Ann;2026-10-02 00:00:00;1,50;1\n2.0;\n",
        "Orders,,\n,,\n# a, b\n" + HEADER + f"1,Ann,2026-10-02,1.5,t\n\n,,,,\n{HEADER}2,,, ,\n",
        "id, name, day, price, paid\n1, Ann, 2026-10-02, 1.5, true\n2, , , , \n",
        'id, "name", day, price, paid\n1, "Ann", 2026-10-02, 1.50, true,\n2,,,,,\n',
    ],
)
def test_typed_columns_are_selected_by_name(tmp_path, data):
    records, rejects = read_records(TYPED, write_file(tmp_path / "in.csv", data))
    assert records.rows() == [
        (1, "Ann", date(2026, 10, 2), Decimal("1.50"), True),
        (2, None, None, None, None),
    ]
    assert not list(rejects.rows())


@pytest.mark.parametrize("block_bytes", [40, 1 << 20])
def test_invalid_records_are_rejected_with_their_lines(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    invalid = ["x,,,,", "1,,02/10/2026,,", "1,,,1.234,", '1,,,"1,5",', "1,,,,,6", "7", "1,,,,no"]
    data = HEADER + '1,"two\nlines",,,\n\n' + "\n".join(invalid) + "\n2,,,,\n"
    file = write_file(tmp_path / "in.csv", data)
    records, rejects = read_records(TYPED, file)
    assert records["id"].to_list() == [1, 2]
    assert list(rejects.rows()) == [(file.path, n, line) for n, line in enumerate(invalid, 5)]
    with pytest.raises(NightmillError, match=r"(?s)7 unreadable.*Line 5 .*'id' is not of type Int"):
        rejects.check(0.5)


def test_comma_that_may_group_thousands_is_rejected(tmp_path):
    file = write_file(tmp_path / "in.csv", "a;b\n1,234;\n0,234;\n1,2345;\n")
    assert read_records(Csv(a=pl.Float64), file)[0]["a"].to_list() == [0.234, 1.2345]


@pytest.mark.parametrize(
    ("header", "message"),
    [("a,c", "has no column 'b'. Its header has: 'a', 'c'"), ("b,b", "has 2 columns 'b'")],
)
def test_declared_column_must_occur_once(tmp_path, header, message):
    with pytest.raises(NightmillError, match=message):
        read_records(Csv(b=pl.Int64), write_file(tmp_path / "in.csv", f"{header}\n1,2\n"))


def test_file_column(tmp_path):
    file = write_file(tmp_path / "in.csv", "a,b\n1,2\n")
    assert read_records(Csv("file"), file)[0].rows() == [(file.path, "1", "2")]
    assert read_records(Csv("file", b=pl.Int8), file)[0].rows() == [(file.path, 2)]


@given(
    st.lists(st.lists(st.text('a"\n\r, é', max_size=4), min_size=2, max_size=2)), st.integers(1, 40)
)
def test_records_are_equal_for_any_block_size(tmp_path_factory, table, block_bytes):
    saved = io.StringIO(newline="")
    csv.writer(saved).writerows([["a", "b"], *table])
    file = write_file(tmp_path_factory.getbasetemp() / "blocks.csv", "sep=,\n" + saved.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", block_bytes + 7)
        records, _ = read_records(Csv(), file)
    assert list(map(list, records.fill_null("").rows())) == table


@given(st.text('a"\n\r,', max_size=14))
def test_text_is_regular_only_if_it_follows_rfc_4180(data):
    cell = r'(?:"(?:[^"]|"")*"|[^"\r\n,]*)'
    length = re.match(rf"(?:{cell},{cell}\r?\n)*", data + "\n").end()
    is_regular = re.fullmatch(rf'(?:{cell},)*"(?:[^"]|"")*|', (data + "\n")[length:])
    ends = find_record_ends(data.encode() + b"\n", b",", 2)
    assert (None if ends is None else max(ends, default=0)) == (length if is_regular else None)
