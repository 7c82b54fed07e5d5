import json
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import luigi
import polars as pl
import pytest
from luigi.tools.range import RangeDaily

from pipelines import LoadTable
from tasks.database.output_table import OutputRebuiltError, OutputTable
from tasks.formats.parquet import Parquet
from tasks.formats.rows import Tsv
from tasks.formats.text import Lines
from tasks.jobs.frame import FrameJob
from tasks.mapreduce import MapReduceTask
from tasks.targets.directory import OutputDirectory
from tests.support import RunError, build, run_luigi, write_file
from tests.support.databases import db, latin1_postgres, postgres, sqlite

__all__ = ["db", "latin1_postgres", "postgres", "sqlite"]


class CopyToTsvJob(FrameJob):
    reads = Parquet()
    writes = Tsv()

    def map(self, records):
        return records


class CopyToParquetJob(CopyToTsvJob):
    writes = Parquet()


class CopyToTsv(MapReduceTask):
    job = CopyToTsvJob


class CopyToParquet(MapReduceTask):
    job = CopyToParquetJob


class CopyTextJob(FrameJob):
    writes = Lines()


class CopyText(MapReduceTask):
    job = CopyTextJob


class CopyDay(CopyToTsv):
    date = luigi.DateParameter()
    source = "{date}.parquet"
    dest = "out/{date}"


class LoadDay(LoadTable):
    date = luigi.DateParameter()
    database = "sqlite:///logs.db"
    table = "t"

    def requires(self):
        return self.clone(CopyDay)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_output(dest, columns, task_class=CopyToTsv):
    pl.DataFrame(columns).write_parquet("input.parquet")
    build(task_class(source="input.parquet", dest=dest))


def load_output(db, source, table="t"):
    return build(LoadTable(source=source, database=db.url, table=table))


def replace_output(db, dest, **columns):
    build_output(dest, columns)
    load_output(db, dest)


def list_values(db, column="n"):
    return [value for (value,) in db.execute(f"SELECT {column} FROM t ORDER BY n")]


@pytest.mark.parametrize("task_class", [CopyToTsv, CopyToParquet])
def test_scalar_types_keep_their_values(db, task_class):
    moment = datetime(2026, 10, 2, 8, 0, 0, 250_000)
    values = {
        "text": 'a,"b"\t\\N\r\né',
        'My "n" %s :x': -(2**63),
        "real": 0.1 + 0.2,
        "flag": True,
        "day": date(2026, 10, 2),
        "naive": moment,
        "aware": moment.replace(tzinfo=UTC),
        "clock": time(8, 30),
        "price": Decimal("12345678901234567.89"),
        "empty": "",
    }
    build_output("out", {name: [value, None] for name, value in values.items()}, task_class)
    load_output(db, "out")
    expected = list(values.values())
    if db.is_sqlite:
        expected[4:9] = "2026-10-02", *["2026-10-02 08:00:00.250"] * 2, "08:30:00", str(expected[8])
    assert [list(row[:-1]) for row in db.execute("SELECT * FROM t")] == [expected, [None] * 10]


def test_nested_binary_and_duration_columns(db):
    values = {"tags": ["a", None], "point": {"x": 1}, "data": b"\0\xff", "wait": timedelta(400, 1)}
    build_output("out", {name: [value, None] for name, value in values.items()}, CopyToParquet)
    load_output(db, "out")
    row, null_row = db.execute("SELECT tags, point, data, wait FROM t")
    if db.is_sqlite:
        row = (json.loads(row[0]), json.loads(row[1]), row[2], timedelta(microseconds=row[3]))
    assert (list(row), null_row) == (list(values.values()), (None,) * 4)


def test_an_integer_beyond_64_bits_is_stored_or_refused(db):
    build_output("out", {"n": pl.Series([2**64 - 1], dtype=pl.UInt64)})
    if db.is_sqlite:
        with pytest.raises(RunError, match="'n' has a value beyond SQLite's 64-bit"):
            load_output(db, "out")
    else:
        load_output(db, "out")
        assert list_values(db) == [2**64 - 1]


def test_a_rebuilt_output_replaces_only_its_own_rows(db):
    replace_output(db, "a", n=[1, 1])
    replace_output(db, "b", n=[2])
    assert (load_output(db, "a"), list_values(db)) == ([], [1, 1, 2])
    replace_output(db, "a", n=[3])
    assert list_values(db) == [2, 3]
    replace_output(db, "b", n=pl.Series([], dtype=pl.Int64))
    assert (load_output(db, "b"), list_values(db)) == ([], [3])


@pytest.mark.parametrize(
    "statement",
    ["DROP TABLE t", "DELETE FROM t", "DROP TABLE nightmill_loads", "ALTER TABLE t RENAME TO u"],
)
def test_lost_rows_or_records_are_loaded_once(db, statement):
    replace_output(db, "a", n=[1])
    db.execute(statement)
    assert (load_output(db, "a"), list_values(db)) == (["LoadTable"], [1])


def test_a_changed_schema(db):
    replace_output(db, "a", n=[1], kind=[1])
    replace_output(db, "a", n=[1], kind=[0.5])  # No other output has rows, so the type changes.
    replace_output(db, "b", added=["x"], n=[2])
    assert db.execute("SELECT n, kind, added FROM t ORDER BY n") == [(1, 0.5, None), (2, None, "x")]
    with pytest.raises(RunError, match=r"column 'n' of .*b is String, but in the table 't' it is"):
        replace_output(db, "b", n=["007"])
    assert list_values(db) == [1, 2]


def test_an_existing_table_keeps_its_rows_and_constraints(db):
    db.execute("CREATE TABLE t (n integer UNIQUE, note text)", "INSERT INTO t VALUES (0, 'mine')")
    replace_output(db, "a", n=[1])
    with pytest.raises(RunError, match=r"(?i)unique"):
        replace_output(db, "a", n=[2, 0])
    assert db.execute("SELECT n, note FROM t ORDER BY n") == [(0, "mine"), (1, None)]


def test_a_moved_output_or_project_is_not_doubled(tmp_path, sqlite):
    build_output("project/a", {"n": [1]})
    build(LoadTable(source="project/a", database="sqlite:///project/logs.db", table="t"))
    for name in ("logs.db", "a"):
        shutil.move(f"project/{name}", name)
    replace_output(sqlite, "a", n=[2])
    shutil.move("a", "b")
    load_output(sqlite, "b")
    assert list_values(sqlite) == [2]


def test_an_output_that_is_moved_and_then_rebuilt_is_not_doubled(db):
    replace_output(db, "a", n=[1])
    shutil.move("a", "b")
    build_output("b", {"n": [2]})
    replace_output(db, "b", n=[3])
    assert list_values(db) == [3]
    shutil.copytree("b", "copy")
    replace_output(db, "copy", n=[4])
    assert list_values(db) == [3, 4]


def test_a_rebuild_with_equal_rows_is_not_loaded(sqlite):
    replace_output(sqlite, "a", n=[1, 2])
    pl.DataFrame({"n": [1, 2]}).write_parquet("input.parquet", compression="uncompressed")
    assert build(CopyToTsv(source="input.parquet", dest="a"))
    assert load_output(sqlite, "a") == []
    assert list_values(sqlite) == [1, 2]


def test_overlapping_loads_insert_once(db):
    build_output("a", {"n": range(1000)})
    table = OutputTable(db.get_database(), "t")
    with ThreadPoolExecutor(3) as pool:
        row_counts = pool.map(lambda run_id: table.load([OutputDirectory("a")], run_id), "xyz")
        assert sorted(row_counts) == [0, 0, 1000]
    assert list_values(db) == list(range(1000))


def test_a_rebuild_during_the_load_starts_it_again(sqlite, monkeypatch):
    build_output("a", {"n": [1]})
    build_output("new", {"n": [2, 3]})
    load_frames = type(sqlite.get_database()).load_frames

    def load_frames_after_rebuild(*arguments):
        monkeypatch.setattr(type(sqlite.get_database()), "load_frames", load_frames)
        shutil.rmtree("a")
        shutil.move("new", "a")
        load_frames(*arguments)

    monkeypatch.setattr(type(sqlite.get_database()), "load_frames", load_frames_after_rebuild)
    load_output(sqlite, "a")
    assert list_values(sqlite) == [2, 3]


def test_a_rebuild_with_equal_rows_during_the_load_starts_it_again(sqlite, monkeypatch):
    build_output("a", {"n": [1, 2]})
    build_id = OutputDirectory("a").read_manifest().build_id
    database_class = type(sqlite.get_database())
    load_frames = database_class.load_frames

    def rebuild_instead_of_loading(*arguments):
        monkeypatch.setattr(database_class, "load_frames", load_frames)
        pl.DataFrame({"n": [1, 2]}).write_parquet("other.parquet", compression="uncompressed")
        build(CopyToTsv(source="other.parquet", dest="a"))

    monkeypatch.setattr(database_class, "load_frames", rebuild_instead_of_loading)
    with pytest.raises(OutputRebuiltError):
        OutputTable(sqlite.get_database(), "t").load([OutputDirectory("a")], "run")
    assert OutputDirectory("a").read_manifest().build_id == build_id


def test_a_killed_load_keeps_the_earlier_rows(db, tmp_path):
    write_file(
        "fault_injection.py",
        "import os, pipelines, tasks.database.output_table as module\n"
        "module.OutputTable._create_index = lambda *arguments: os.kill(os.getpid(), 9)\n",
    )
    replace_output(db, "a", n=[-1])
    build_output("a", {"n": range(150_000)})
    arguments = ["--source", "a", "--database", db.url, "--table", "t"]
    options = {"cwd": tmp_path, "module": "fault_injection", "env": {"PYTHONPATH": "."}}
    assert (run_luigi("LoadTable", *arguments, **options).returncode, list_values(db)) == (-9, [-1])


def test_a_subclass_loads_a_range_and_then_a_late_change(sqlite):
    days = [date.today() - timedelta(count) for count in (4, 3, 2)]
    for index, day in enumerate(days[:2]):
        pl.DataFrame({"n": [index]}).write_parquet(f"{day}.parquet")
    build(RangeDaily(of=LoadDay, start=days[0], stop=days[2]))
    assert list_values(sqlite) == [0, 1]
    pl.DataFrame({"n": [5, 6]}).write_parquet(f"{days[0]}.parquet")
    titles = build(RangeDaily(of=LoadDay, start=days[0], stop=days[2]))
    assert titles[:-1] == [f"CopyDay {days[0]}", f"LoadDay {days[0]}"]
    assert list_values(sqlite) == [1, 5, 6]


def test_a_source_without_a_schema_creates_nothing(sqlite):
    write_file("text/a.txt", "a\n")
    with pytest.raises(RunError, match="text is not a Nightmill output"):
        load_output(sqlite, "text")
    build(CopyText(source="text", dest="lines"))
    with pytest.raises(RunError, match="lines has no schema"):
        load_output(sqlite, "lines")
    assert not sqlite.get_database().exists()


def test_a_new_sqlite_file_is_as_private_as_the_output(sqlite, tmp_path):
    pl.DataFrame({"n": [1]}).write_parquet("input.parquet")
    (tmp_path / "input.parquet").chmod(0o600)
    build(CopyToTsv(source="input.parquet", dest="a"))
    load_output(sqlite, "a")
    assert stat.S_IMODE((tmp_path / "logs.db").stat().st_mode) == 0o600


def test_an_unstorable_value_names_its_row(latin1_postgres):
    with pytest.raises(RunError, match=r"cannot store row 2 of .*a: .*LATIN1"):
        replace_output(latin1_postgres, "a", n=["é", "€"])
