import csv

import pytest

from pipelines import ExportTable
from tests.support import LOCAL_ENGINES, RunError, build, read_counters, read_output_text, run_luigi
from tests.support.databases import PASSWORD, db, postgres, sqlite

__all__ = ["db", "postgres", "sqlite"]


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "out"


def export_table(db, dest, table="t", **options):
    return build(ExportTable(database=db.url, table=table, dest=dest, **options))


def read_parts(dest):
    """Each part's records, with None for a cell that is empty and not quoted."""
    parts = []
    for part in sorted(dest.glob("part-*")):
        with part.open(newline="", encoding="utf-8") as file:
            parts.append(list(csv.reader(file, quoting=csv.QUOTE_NOTNULL)))
    return parts


@pytest.mark.parametrize(
    ("db", "engine"),
    [("postgres", "embedded"), *(("sqlite", engine) for engine in LOCAL_ENGINES)],
    indirect=["db"],
)
def test_values_and_names_arrive_as_stored_on_every_engine(db, dest, engine):
    name = '"My ""t""; 100%s"'
    db.execute(
        f'CREATE TABLE {name} ("^a.*$" text, "b,""%s"" :x" text, "*" bigint)',
        f"INSERT INTO {name} VALUES ('\ufeff007', 'a,\"b\"\r\n\tc\\N\b', 9007199254740993), "
        "('', NULL, NULL), ('\\N', ' é ', -1), (NULL, NULL, NULL)",
    )
    export_table(db, dest, 'My "t"; 100%s', engine=engine, mappers=2)
    assert [part[0] for part in read_parts(dest)] == [["^a.*$", 'b,"%s" :x', "*"]] * 2
    assert [row for part in read_parts(dest) for row in part[1:]] == [
        ["\ufeff007", 'a,"b"\r\n\tc\\N\b', "9007199254740993"],
        ["", None, None],
        ["\\N", " é ", "-1"],
        [None, None, None],
    ]
    assert read_counters(dest)["map_output_records"] == 4


def test_an_empty_table_gives_its_header(sqlite, dest, engine):
    sqlite.execute("CREATE TABLE t (a text, b text)")
    export_table(sqlite, dest, engine=engine, mappers=3)
    assert read_parts(dest) == [[["a", "b"]]]


def test_a_lone_column_quotes_the_empty_string_and_the_end_marker(db, dest):
    values = r"""(NULL), (''), ('x'), ('\.'), ('a,"b"')"""
    db.execute("CREATE TABLE t (a text)", f"INSERT INTO t VALUES {values}")
    export_table(db, dest)
    assert read_output_text(dest) == 'a\n\n""\nx\n"\\."\n"a,""b"""\n'


def test_an_export_is_fresh_until_the_content_changes(db, dest):
    db.execute("CREATE TABLE t (a text)", "INSERT INTO t VALUES ('x')")
    assert export_table(db, dest) == ["ExportTable"]
    db.execute("CREATE TABLE other (a text)")
    assert export_table(db, dest) == []
    db.execute("UPDATE t SET a = 'y'")
    assert export_table(db, dest) == ["ExportTable"]
    assert read_output_text(dest) == "a\ny\n"
    assert {path.name for path in dest.parent.iterdir()} <= {"out", "logs.db"}


def test_a_change_during_the_run_is_left_for_the_next(sqlite, dest, monkeypatch):
    sqlite.execute("CREATE TABLE t (a text)", "INSERT INTO t VALUES ('x')")
    run_job = ExportTable.run_job

    def run_job_after_update(*args, **options):
        monkeypatch.undo()
        sqlite.execute("UPDATE t SET a = 'y'")
        return run_job(*args, **options)

    monkeypatch.setattr(ExportTable, "run_job", run_job_after_update)
    export_table(sqlite, dest)
    assert read_output_text(dest) == "a\nx\n"
    export_table(sqlite, dest)
    assert read_output_text(dest) == "a\ny\n"


def test_a_table_that_has_gone_fails_and_keeps_the_last_export(sqlite, dest):
    sqlite.execute("CREATE TABLE t (a text)")
    export_table(sqlite, dest)
    sqlite.execute("ALTER TABLE t RENAME TO u")
    with pytest.raises(RunError, match="Give --table one of: u"):
        export_table(sqlite, dest)
    assert read_output_text(dest) == "a\n"


def test_a_missing_sqlite_file_is_a_plain_error_and_stays_missing(tmp_path):
    args = ["--database", "sqlite:///a.db", "--table", "t", "--dest", "out"]
    process = run_luigi("ExportTable", *args, cwd=tmp_path)
    assert process.returncode != 0
    assert f"There is no database at sqlite:///{tmp_path}/a.db" in process.stderr
    assert "Traceback" not in process.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_password_reaches_workers_but_neither_manifest_nor_output(postgres, dest):
    postgres.execute("CREATE TABLE t AS SELECT timestamptz '2026-10-02 10:00+02' AS a")
    url = f"{postgres.url.replace(f':{PASSWORD}', '')}?password={PASSWORD}"
    args = ["--database", url, "--table", "t", "--dest", dest, "--workers", 2]
    process = run_luigi("ExportTable", *args, "--log-level", "DEBUG", cwd=dest.parent)
    assert process.returncode == 0, process.stderr
    assert read_output_text(dest) == "a\n2026-10-02 08:00:00+00\n"
    assert PASSWORD not in process.stdout + process.stderr + (dest / "_manifest.json").read_text()


def test_formulas_stay_text_unless_verbatim(sqlite, dest):
    sqlite.execute('CREATE TABLE t ("=a", b)', "INSERT INTO t VALUES ('=1+1', -1.5), ('@x', '-')")
    export_table(sqlite, dest)
    assert read_output_text(dest) == "'=a,b\n'=1+1,-1.5\n'@x,-\n"
    export_table(sqlite, dest, verbatim=True)
    assert read_output_text(dest) == "=a,b\n=1+1,-1.5\n@x,-\n"


def test_an_export_is_as_private_as_its_sqlite_file(sqlite, dest, tmp_path):
    sqlite.execute("CREATE TABLE t (a text)")
    (tmp_path / "logs.db").chmod(0o600)
    export_table(sqlite, dest)
    assert dest.stat().st_mode & 0o777 == 0o700
