import random
import re

import pytest

import pipelines
from tasks.errors import NightmillError
from tasks.jobs.drop_column import DropColumnJob
from tests.support import ROOT, build, read_output_text
from tests.support.frames import JobOutput, read_records, write_file


def read_case(name):
    return (ROOT / "tests/formats/data" / name).read_text()


def drop_column(tmp_path, data, column):
    file = write_file(tmp_path / "in.csv", data)
    return read_output_text(
        JobOutput(DropColumnJob, [file], tmp_path, args=[f"--column={column}"]).directory
    )


def test_pipeline_publishes_csv(tmp_path):
    (tmp_path / "in.csv").write_text("id;email\n1;a@example.com\n")
    build(pipelines.DropColumn(source=tmp_path / "in.csv", column="email", dest=tmp_path / "out"))
    assert read_output_text(tmp_path / "out") == "id\n1\n"


@pytest.mark.parametrize(
    ("data", "column", "expected"),
    [
        ('a,b\n"x\ny",2\n', "b", 'a\n"x\ny"\n'),
        ("\ufeffid; Email ;price\r\n007;a@example.org;1,50\r\n", "email", "id;price\n007;1,50\n"),
        ("sep=;\na,b;c\n1,2;3\n", "c", "a,b\n1,2\n"),
        ("a,b\n", "b", "a\n"),
        ("", "b", ""),
        ("a,b\n,1\n\n2,\n", "b", 'a\n""\n2\n'),
        ('a,b,c\n5" disk,x,1\n"y\nz",x,2\n', "b", 'a,c\n"5"" disk",1\n"y\nz",2\n'),
        ("a,b,c\n1\n1,2,3,,\n", "b", "a,c\n1,\n1,3\n"),
        ("a,,a,*,^.*$,b\n1,2,3,4,5,6\n", "b", "a,,a,*,^.*$\n1,2,3,4,5\n"),
        ("mail,x,mail\n1,2,3\n", "mail", "x\n2\n"),
        ("Mail,mail\n1,2\n", "mail", "Mail\n1\n"),
        ("a,b\nx^2,1\n", "b", "a\nx^2\n"),
        (
            read_case("leading-quotes.tsv"),
            "email",
            'id\ttitle\n1\t"""Big Mill"" at night"\n2\tplain\n',
        ),
        (read_case("title-row.csv"), "email", "id,name\n1,Ann\n"),
        ('a, b, c\n1, "Lee, Ann", x\n', "c", 'a, b\n1,"Lee, Ann"\n'),
        ('a,b\n1,"x\ny,z"\n2,"u,v"\n', "a", 'b\n"x\ny,z"\n"u,v"\n'),
        ('sep=,\na,b\n1,"x\ny,z"\n', "a", 'b\n"x\ny,z"\n'),
        ("a,b\r1,2\r", "a", "b\n2\n"),
        ('a,b\r1,"x\ny"\r3,4\r', "a", 'b\n"x\ny"\n4\n'),
    ],
)
def test_other_cells_are_unchanged(tmp_path, data, column, expected):
    assert drop_column(tmp_path, data, column) == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a,c\n1,2\n", r"--column 'email' is not in .*: 'a', 'c'.*in\.csv"),
        ("email\n1\n", "only column"),
        ('a,email\n"x\ny",1\n1,2,3\n4,5\n', r"in\.csv, line 4, has 3 cells"),
        ("name,email,note\nLee, Ann,a@example.com,\nBo,b@example.com,\n", "line 2, has 4 cells"),
        ('a,email\n1,"open\n2,3\n', r"in\.csv, line 2, has a quote that is not closed"),
        ("a,b;c\n1,2;3\n", "could be separated by ',' or by ';'"),
        (",,\nid,name,email\n", "line 1, is a header without column names"),
        (read_case("open-quote.tsv"), "line 2, has a quote that may be text"),
        (read_case("space-before-quote.csv"), "line 2, has a quote that may be text"),
        (read_case("backslash-quote.csv"), "line 2, has a quoted cell with text after"),
    ],
)
def test_unreadable_input_is_explained(tmp_path, data, message):
    with pytest.raises(NightmillError, match=message):
        drop_column(tmp_path, data, "email")


def generate_file(rng):
    """Return a table with secrets in the column `email`, as one of several programs saves it."""
    dialect, separator = rng.choice(["rfc", "unquoted", "padded", "backslash"]), rng.choice(",;\t")
    alphabet = 'a"" \\' + ("" if dialect == "unquoted" else f"\n{separator}{separator}")
    names = rng.sample(["email", "a", "b", "c"][: (width := rng.randint(2, 4))], width)
    rows = [
        [
            "SECRET" if name == "email" else "".join(rng.choices(alphabet, k=rng.randrange(5)))
            for name in names
        ]
        for _ in range(rng.randint(1, 4))
    ]

    def quote(cell):
        if dialect == "unquoted" or not re.search(f'["\n{separator}]', cell):
            return cell
        if dialect == "backslash":
            return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"'
        return '"' + cell.replace('"', '""') + '"'

    delimiter = separator + " " * (dialect == "padded")
    return "".join(delimiter.join(map(quote, row)) + "\n" for row in [names, *rows])


def test_dropped_values_never_reach_the_output(tmp_path):
    job, rng, readable_count = DropColumnJob(["--column=email"]), random.Random(0), 0
    for _ in range(600):
        data = generate_file(rng)
        try:
            records, _ = read_records(job.reads, write_file(tmp_path / "in.csv", data))
        except NightmillError as error:
            assert re.search(r"in\.csv, line \d+", str(error)), data  # noqa: PT017
        else:
            assert "SECRET" not in job.map(records.lazy()).collect().write_csv(), data
            readable_count += 1
    assert readable_count > 300
