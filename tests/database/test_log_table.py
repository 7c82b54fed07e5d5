from concurrent.futures import ThreadPoolExecutor

import pytest

from tasks.checkpoints.checkpoint import LogCheckpoint
from tasks.database.interface import quote_identifier
from tasks.database.log_table import LogTable
from tasks.errors import NightmillError
from tasks.runtime.run_record import RunRecord
from tests.support.databases import SqlClient

ROW = "web\t2026-10-02 08:00:00\t007\tGET\t/a\\tb\\\\N\t200\t5000000000\t\\N\t1e3\n"
EMPTY, FIRST, SECOND = (
    LogCheckpoint(),
    LogCheckpoint(errors={"first": ""}),
    LogCheckpoint(errors={"second": ""}),
)


def append_parts(table, parts, before, after):
    return table.append(before, after, parts, [], lambda: RunRecord("run", 0))


@pytest.fixture
def parts(tmp_path):
    (tmp_path / "part").write_text(ROW * 250)
    return [tmp_path / "part"]


def count_rows(db):
    return db.execute("SELECT count(*) FROM hits")[0][0]


@pytest.mark.parametrize("name", ["hits", 'My "hits"; 100%s :x ?', "a.b", "select", "größe"])
def test_rows_and_checkpoint_are_stored(db, parts, name):
    table = LogTable(db.get_database(), name, "web")
    assert table.read_state().checkpoint == EMPTY
    assert append_parts(table, parts, EMPTY, FIRST)
    assert table.read_state().checkpoint == FIRST
    rows = db.execute(
        f"SELECT client, url, status, size, referrer, agent FROM {quote_identifier(name)}"
    )
    assert rows == [("007", "/a\tb\\N", 200, 5_000_000_000, None, "1e3")] * 250


def test_reading_the_state_creates_no_file(sqlite, tmp_path):
    assert LogTable(sqlite.get_database(), "hits", "web").read_state().checkpoint == EMPTY
    assert list(tmp_path.iterdir()) == []


def test_of_simultaneous_loads_one_commits(db, parts):
    table = LogTable(db.get_database(), "hits", "web")
    with ThreadPoolExecutor(4) as pool:
        for before, after in ((EMPTY, FIRST), (FIRST, SECOND)):
            loads = [pool.submit(append_parts, table, parts, before, after) for _ in range(4)]
            assert sorted(load.result() for load in loads) == [False, False, False, True]
    assert count_rows(db) == 500


def test_first_loads_of_different_tables_share_one_checkpoint_table(db, parts):
    tables = [LogTable(db.get_database(), f"hits{number}", "web") for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda table: append_parts(table, parts, EMPTY, FIRST), tables))
    assert [table.read_state().checkpoint for table in tables] == [FIRST] * 4


def test_a_load_that_fails_midway_leaves_nothing(db, parts, tmp_path):
    table = LogTable(db.get_database(), "hits", "web")
    append_parts(table, parts, EMPTY, FIRST)
    (tmp_path / "big").write_text(ROW * 70_000)
    (tmp_path / "bad").write_text(ROW.replace("200", "OK"))
    with pytest.raises(NightmillError):
        append_parts(table, [tmp_path / "big", tmp_path / "bad"], FIRST, SECOND)
    assert (count_rows(db), table.read_state().checkpoint) == (250, FIRST)


@pytest.mark.parametrize(
    "statements",
    [
        ["DROP TABLE hits"],
        ["DELETE FROM hits"],
        ["ALTER TABLE hits RENAME TO old", "CREATE TABLE hits AS SELECT * FROM old LIMIT 0"],
        ["UPDATE hits SET server = 'other'"],
    ],
)
def test_a_checkpoint_does_not_outlive_its_rows(db, parts, statements):
    table = LogTable(db.get_database(), "hits", "web")
    append_parts(table, parts, EMPTY, FIRST)
    db.execute(*statements)
    assert table.read_state().checkpoint == EMPTY
    assert append_parts(table, parts, EMPTY, SECOND)
    assert table.read_state().checkpoint == SECOND


def test_a_log_without_records_is_checkpointed(db):
    table = LogTable(db.get_database(), "hits", "web")
    append_parts(table, [], EMPTY, FIRST)
    assert (count_rows(db), table.read_state().checkpoint) == (0, FIRST)


def test_rows_without_a_checkpoint_are_not_loaded_again(db, parts):
    append_parts(LogTable(db.get_database(), "old", "web"), parts, EMPTY, FIRST)
    db.execute("ALTER TABLE old RENAME TO hits")
    with pytest.raises(NightmillError, match="could double them"):
        LogTable(db.get_database(), "hits", "web").read_state()


def test_a_table_for_something_else_is_refused(db, parts):
    db.execute("CREATE TABLE hits (server text, url text, status int, size int, agent text)")
    with pytest.raises(NightmillError, match="lacks the columns time, client, method, referrer"):
        append_parts(LogTable(db.get_database(), "hits", "web"), parts, EMPTY, FIRST)


def test_sqlite_has_one_checkpoint_for_all_spellings_of_a_table(sqlite, parts):
    append_parts(LogTable(sqlite.get_database(), "hits", "web"), parts, EMPTY, FIRST)
    assert LogTable(sqlite.get_database(), "HITS", "web").read_state().checkpoint == FIRST


def test_a_name_that_postgres_would_shorten_is_refused(postgres):
    with pytest.raises(NightmillError, match="63 bytes"):
        LogTable(postgres.get_database(), "é" * 32, "web")


def test_a_file_that_is_no_database_is_named(sqlite, tmp_path):
    (tmp_path / "logs.db").write_text("some other kind of file")
    with pytest.raises(NightmillError, match=r"logs\.db: file is not a database"):
        LogTable(sqlite.get_database(), "hits", "web").read_state()


@pytest.fixture
def schema_tables(postgres):
    """The tables a.hits and b.hits, which share the checkpoint table in public."""
    append_parts(LogTable(postgres.get_database(), "other", "web"), [], EMPTY, FIRST)
    postgres.execute("CREATE SCHEMA a", "CREATE SCHEMA b")
    urls = (f"{postgres.url}?options=-csearch_path%3D{name},public" for name in "ab")
    return [LogTable(SqlClient(url).get_database(), "hits", "web") for url in urls]


def convert_to_format_1(postgres):
    """Store the checkpoint of a.hits alone, as release 0.1.0 did: without its schema."""
    postgres.execute(
        "DELETE FROM nightmill_ledger WHERE table_name <> 'a.hits'",
        """UPDATE nightmill_ledger
        SET table_name = 'hits', ledger = replace(ledger, '"format": 2', '"format": 1')""",
    )


def test_each_schema_has_its_own_checkpoint(schema_tables, parts):
    for table, checkpoint in zip(schema_tables, (FIRST, SECOND), strict=True):
        assert append_parts(table, parts, EMPTY, checkpoint)
    assert [table.read_state().checkpoint for table in schema_tables] == [FIRST, SECOND]


def test_a_checkpoint_without_a_schema_stays_with_its_table(postgres, schema_tables, parts):
    table_a, table_b = schema_tables
    append_parts(table_a, parts, EMPTY, FIRST)
    convert_to_format_1(postgres)
    assert append_parts(table_b, parts, EMPTY, SECOND)
    assert append_parts(table_a, [], FIRST, FIRST)
    keys = postgres.execute("SELECT table_name FROM nightmill_ledger ORDER BY 1")
    assert keys == [("a.hits",), ("b.hits",)]


def test_a_checkpoint_that_two_schemas_shared_is_refused(postgres, schema_tables, parts):
    for table in schema_tables:
        append_parts(table, parts, EMPTY, FIRST)
    convert_to_format_1(postgres)
    with pytest.raises(
        NightmillError, match=r"schemas b, a.*change its table_name to SCHEMA\.hits"
    ):
        schema_tables[1].read_state()
    postgres.execute("UPDATE nightmill_ledger SET table_name = 'a.hits'", "DELETE FROM b.hits")
    assert [table.read_state().checkpoint for table in schema_tables] == [FIRST, EMPTY]
