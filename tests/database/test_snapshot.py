import io
from concurrent.futures import ThreadPoolExecutor

import pytest

from tasks.database.snapshot import take_snapshot
from tasks.errors import NightmillError
from tests.support import wait_until


def dump_rows(db, table="t"):
    copy = io.BytesIO()
    take_snapshot(db.get_database(), table, copy)
    return copy.getvalue()


def test_both_databases_write_values_alike(db):
    kind, blob = ("blob", "x'00ff'") if db.is_sqlite else ("bytea", r"'\x00ff'")
    db.execute(
        f"CREATE TABLE t (a text, b bigint, c double precision, d {kind})",
        f"INSERT INTO t VALUES ('é\t\n\r\b\f\v\\b\\N', -9007199254740993, 0.25, {blob})",
        "INSERT INTO t VALUES ('', NULL, NULL, NULL)",
    )
    assert dump_rows(db).decode().split("\n") == [
        "\té\\t\\n\\r\b\f\v\\\\b\\\\N\t-9007199254740993\t0.25\t\\\\x00ff",
        "\t\t\\N\t\\N\t\\N",
        "",
    ]


def test_sqlite_columns_may_hold_anything(sqlite):
    sqlite.execute(
        "CREATE TABLE t (a)",
        "INSERT INTO t VALUES (1), ('007'), (CAST(x'61e900ff' AS text)), (0.1 + 0.2)",
    )
    *cells, real = dump_rows(sqlite).split()
    assert cells == [b"1", b"007", b"a\\\\xe9\0\\\\xff"]
    assert float(real) == 0.1 + 0.2


def test_a_table_as_wide_as_both_databases_allow(db):
    db.execute(
        f"CREATE TABLE t ({', '.join(f'c{n} int' for n in range(1600))})",
        "INSERT INTO t (c1599) VALUES (7)",
    )
    assert dump_rows(db) == b"\t\\N" * 1599 + b"\t7\n"


def test_the_digest_follows_this_table_alone(db):
    db.execute("CREATE TABLE t (a text)", "INSERT INTO t VALUES ('x')")
    digests = [take_snapshot(db.get_database(), "t").digest]
    db.execute("CREATE TABLE other (a text)", "INSERT INTO other VALUES ('x')")
    assert take_snapshot(db.get_database(), "t").digest == digests[0]
    for change in ("UPDATE t SET a = ''", "UPDATE t SET a = NULL", "ALTER TABLE t RENAME a TO b"):
        db.execute(change)
        digests.append(take_snapshot(db.get_database(), "t").digest)
    assert len(set(digests)) == 4


def test_changes_during_a_snapshot_are_not_in_it(db):
    if db.is_sqlite:
        db.execute("PRAGMA journal_mode = WAL")
    db.execute(
        "CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n "
        f"WHERE i < 30000) SELECT '{'old' * 40}' AS a FROM n"
    )

    class UpdatingOutput(io.BytesIO):
        def write(self, data):
            if not self.tell():
                db.execute("UPDATE t SET a = 'new'")
            return super().write(data)

    take_snapshot(db.get_database(), "t", copy := UpdatingOutput())
    assert copy.getvalue().split() == [b"old" * 40] * 30_000


def test_a_missing_table_is_reported_with_those_that_exist(db):
    db.execute("CREATE TABLE users (a text)", "CREATE VIEW names AS SELECT a FROM users")
    with pytest.raises(NightmillError, match=r"no table 'user' .* one of: names, users\.$"):
        dump_rows(db, "user")


def test_a_missing_file_is_not_created(sqlite, tmp_path):
    with pytest.raises(NightmillError, match=r"no database at .*logs\.db"):
        dump_rows(sqlite)
    assert list(tmp_path.iterdir()) == []


def test_a_snapshot_during_a_truncate_has_the_new_rows(postgres):
    postgres.execute("CREATE TABLE t AS SELECT 'old' AS a")
    with ThreadPoolExecutor(1) as pool, postgres.connect() as writer:
        writer.execute("BEGIN; TRUNCATE t; INSERT INTO t VALUES ('new')")
        rows = pool.submit(dump_rows, postgres)
        wait_until(lambda: writer.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall())
        writer.execute("COMMIT")
        assert rows.result() == b"\tnew\n"
