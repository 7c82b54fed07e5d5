import gzip
import os
import re
import subprocess
import sys
import time
import urllib.request
from datetime import UTC, datetime

import pytest

from pipelines import LoadLog
from tests.support import (
    BIN,
    LOCAL_ENGINES,
    RunError,
    build,
    find_free_port,
    make_luigi_command,
    run_luigi,
)
from tests.support.databases import PASSWORD, db, latin1_postgres, postgres, sqlite
from tests.support.web import web_server

__all__ = ["db", "latin1_postgres", "postgres", "sqlite", "web_server"]


def format_lines(*numbers):
    template = '192.0.2.7 - - [02/Oct/2026:10:00:00 +0200] "GET /{} HTTP/1.1" 200 5\n'
    return "".join(map(template.format, numbers))


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs/access.log"


def append_text(path, text):
    with path.open("a") as file:
        file.write(text)


def load_logs(db, log, **options):
    return build(LoadLog(source=log.parent, database=db.url, table="hits", **options))


def list_loaded(db):
    return sorted(int(url[1:]) for (url,) in db.execute("SELECT url FROM hits"))


def get_arguments(db, log):
    return ["--source", log.parent, "--database", db.url, "--table", "hits"]


@pytest.mark.parametrize(
    ("db", "engine"),
    [("postgres", "embedded"), *(("sqlite", engine) for engine in LOCAL_ENGINES)],
    indirect=["db"],
)
def test_every_format_gives_its_rows_on_every_engine(db, log, engine):
    log.write_bytes(
        b'::0:1 - - [02/Oct/2026:10:00:01 +0200] "GET /a\\\\N HTTP/1.1" 404 - "\\N" "\0\xe9"\n'
        b'192.0.2.7 - - [02/Oct/2026:10:00:02 +0200] "-" 408 5000000000\n'
        b"# A comment\n"
        b"1790928003.25\t007\t/b\n"
        b'{"remote_addr": "a", "time_iso8601": "2026-10-02T08:00:04Z", "request_uri": "/\\t\\n"}\n'
    )
    load_logs(db, log, engine=engine, mappers=2, server="007")
    rows = db.execute("SELECT * FROM hits ORDER BY time")
    assert [row[2:] for row in rows] == [
        ("::1", "GET", "/a\\\\N", 404, 0, "\\N", "\\x00\\xe9"),
        ("192.0.2.7", None, None, 408, 5_000_000_000, None, None),
        ("007", None, "/b", None, None, None, None),
        ("a", None, "/\t\n", None, None, None, None),
    ]
    times = [f"2026-10-02 08:00:{seconds}" for seconds in ("01", "02", "03.250", "04")]
    if not db.is_sqlite:
        times = [datetime.fromisoformat(text).replace(tzinfo=UTC) for text in times]
    assert [row[:2] for row in rows] == [("007", when) for when in times]


def test_times_beyond_the_calendar_do_not_block_a_load(postgres, log):
    log.write_text(
        format_lines(1).replace("2026", "0000") + format_lines(2).replace("2026", "9999")
    )
    load_logs(postgres, log)
    assert list_loaded(postgres) == [1, 2]


def test_each_record_is_loaded_once_as_a_log_grows_and_rotates(db, log):
    log.write_text(format_lines(1, 1))
    assert load_logs(db, log) == ["LoadLog"]
    assert load_logs(db, log) == []
    append_text(log, format_lines(2))
    load_logs(db, log)
    assert list_loaded(db) == [1, 1, 2]

    append_text(log, format_lines(3))
    rotated = log.rename(f"{log}.1")
    log.with_name("access.log.1.gz").write_bytes(gzip.compress(rotated.read_bytes()))
    log.write_text(format_lines(1, 4))
    load_logs(db, log)
    rotated.unlink()
    assert load_logs(db, log) == []
    assert list_loaded(db) == [1, 1, 1, 2, 3, 4]


def test_a_last_line_without_an_end_waits_a_minute(sqlite, log):
    log.write_text(format_lines(1, 2).rstrip())
    load_logs(sqlite, log)
    assert list_loaded(sqlite) == [1]
    os.utime(log, (time.time() - 61,) * 2)
    load_logs(sqlite, log)
    assert list_loaded(sqlite) == [1, 2]
    append_text(log, "00\n" + format_lines(3))
    load_logs(sqlite, log)
    assert list_loaded(sqlite) == [1, 2, 3]


def test_servers_may_have_identical_logs_and_are_reloaded_after_a_drop(db, log):
    log.write_text(format_lines(1))
    for _ in range(2):
        for server in ("web1", "web2", "web1"):
            load_logs(db, log, server=server)
        assert db.execute("SELECT server FROM hits ORDER BY 1") == [("web1",), ("web2",)]
        db.execute("DROP TABLE hits")


def test_an_empty_log_gives_an_empty_table(db, log):
    log.touch()
    assert (load_logs(db, log), load_logs(db, log), list_loaded(db)) == (["LoadLog"], [], [])


def test_rejects_are_judged_by_the_whole_file_and_sampled(db, log):
    log.write_text(format_lines(*range(300)))
    load_logs(db, log)
    append_text(log, "odd\0\nodder\n")
    load_logs(db, log)
    assert db.execute("SELECT file, line, text FROM nightmill_rejected ORDER BY line") == [
        (str(log), 301, "odd\\x00"),
        (str(log), 302, "odder"),
    ]
    append_text(log, "oddest\n" * 2 + format_lines(300))
    with pytest.raises(RunError, match="4 unreadable lines in 305"):
        load_logs(db, log)
    assert list_loaded(db) == list(range(300))
    load_logs(db, log, max_rejected=0.02)
    assert list_loaded(db) == list(range(301))


def test_a_file_that_is_no_log_stops_only_itself(sqlite, log):
    log.write_text(format_lines(1))
    log.with_name("notes.txt").write_text("Dear diary\n")
    with pytest.raises(RunError, match=r"notes\.txt is not in a known log format"):
        load_logs(sqlite, log)
    assert list_loaded(sqlite) == [1]


@pytest.mark.parametrize("event", ["rotation", "growth", "another run"])
def test_what_happens_during_the_job_doubles_and_loses_nothing(sqlite, log, monkeypatch, event):
    log.write_text(format_lines(1, 2))
    run_job = LoadLog.run_job

    def run_job_after_event(*args):
        monkeypatch.undo()
        if event == "rotation":
            log.rename(f"{log}.1")
        append_text(log, format_lines(3, 4))
        if event == "another run":
            assert run_luigi("LoadLog", *get_arguments(sqlite, log), cwd=log.parent).returncode == 0
        return run_job(*args)

    monkeypatch.setattr(LoadLog, "run_job", run_job_after_event)
    load_logs(sqlite, log)
    assert list_loaded(sqlite) == ([1, 2] if event == "growth" else [1, 2, 3, 4])
    load_logs(sqlite, log)
    assert list_loaded(sqlite) == [1, 2, 3, 4]


def test_a_run_killed_between_rows_and_checkpoint_has_no_effect(db, log, tmp_path):
    (tmp_path / "fault_injection.py").write_text(
        "import os, pipelines, tasks.database.log_table as module\n"
        "module.RunRecord.to_json = lambda record: os.kill(os.getpid(), 9)\n"
    )
    log.write_text(format_lines(0))
    load_logs(db, log)
    append_text(log, format_lines(*range(1, 50_000)))
    args = [*get_arguments(db, log), "--scratch", tmp_path]
    killed = run_luigi(
        "LoadLog", *args, cwd=tmp_path, module="fault_injection", env={"PYTHONPATH": "."}
    )
    assert (killed.returncode, list_loaded(db)) == (-9, [0])
    load_logs(db, log)
    assert list_loaded(db) == list(range(50_000))


def test_a_run_with_nothing_new_does_without_polars(sqlite, log):
    log.write_text(format_lines(1))
    load_logs(sqlite, log)
    log.rename(f"{log}.1")
    luigi = [
        sys.executable,
        "-X",
        "importtime",
        *make_luigi_command("LoadLog", *get_arguments(sqlite, log)),
    ]
    process = subprocess.run(luigi, cwd=log.parent, capture_output=True, text=True, check=True)
    assert "fresh" in process.stdout
    assert "polars" not in process.stderr


def test_two_databases_are_two_tasks_and_two_passwords_one():
    first, same, other = (
        LoadLog(source="logs", database=f"postgresql://ada:{url}", table="hits")
        for url in ("hush1@127.0.0.1/a", "hush2@127.0.0.1/a", "hush1@127.0.0.1/b")
    )
    assert first.task_id == same.task_id != other.task_id
    assert "hush" not in f"{first!r} {first.to_str_params()} {first.param_kwargs}"


def test_the_command_line_that_luigi_mails_loses_its_password(monkeypatch):
    url = "postgresql://127.0.0.1/a?password=hush"
    monkeypatch.setattr(sys, "argv", ["luigi", f"--database={url}"])
    LoadLog(source="logs", database=url, table="hits")
    assert sys.argv == ["luigi", "--database=postgresql://127.0.0.1/a"]


@pytest.fixture
def luigid(tmp_path):
    port = find_free_port()
    args = ["--address", "127.0.0.1", "--port", str(port), "--state-path", tmp_path / "state"]
    with subprocess.Popen(
        [BIN / "luigid", *args], cwd=tmp_path, stderr=subprocess.DEVNULL
    ) as server:
        yield f"http://127.0.0.1:{port}"
        server.kill()


def test_the_password_reaches_workers_but_neither_luigid_nor_output(postgres, log, luigid):
    log.write_text(format_lines(1) + "odd\n")
    (log.parent.parent / "luigi.cfg").write_text("[core]\nrpc-retry-attempts=60\n")
    postgres.execute("CREATE TABLE other (a text)")
    output = ""
    for table, status in (("hits", 0), ("other", 30)):
        luigi = make_luigi_command("LoadLog", *get_arguments(postgres, log)[:-1], table)[:-1]
        luigi += ["--scheduler-url", luigid, "--workers", "2", "--log-level", "DEBUG"]
        process = subprocess.run(luigi, cwd=log.parent.parent, capture_output=True, text=True)
        assert process.returncode == status, process.stderr
        output += process.stdout + process.stderr
    assert list_loaded(postgres) == [1]
    assert "rejected 1 unreadable line: see the table nightmill_rejected" in output
    assert "is not for log records" in output
    assert "Traceback" not in output
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{luigid}/api/graph") as response:
        graph = response.read().decode()
    assert "postgresql://ada@127.0.0.1" in graph
    assert PASSWORD not in output + graph


@pytest.mark.parametrize("junk", ["junk\n", "2026/10/02 10:00:00 [error] open() failed\n"])
def test_deleting_junk_lines_loads_only_the_new_records(sqlite, log, junk):
    log.write_text(junk + format_lines(*range(1000)) + junk)
    load_logs(sqlite, log)
    append_text(log, junk * 50 + format_lines(*range(1000, 1010)))
    with pytest.raises(RunError, match="52 unreadable lines"):
        load_logs(sqlite, log)
    log.write_text(log.read_text().replace(junk, ""))
    load_logs(sqlite, log)
    assert list_loaded(sqlite) == list(range(1010))


def test_a_refused_edit_is_loaded_as_its_message_says(sqlite, log):
    log.write_text(format_lines(*range(20)))
    load_logs(sqlite, log)
    log.write_text(format_lines(*range(19), 20))
    with pytest.raises(RunError, match="Line 19 is the last") as caught:
        load_logs(sqlite, log)
    file_id = re.search(r"--resume-after (\w+):LINE", str(caught.value))[1]
    load_logs(sqlite, log, resume_after=f"{file_id}:19")
    assert (load_logs(sqlite, log), list_loaded(sqlite)) == ([], list(range(21)))


@pytest.mark.parametrize("is_repaired", [False, True])
def test_a_truncated_archive_fails_each_run_but_stops_only_itself(sqlite, log, is_repaired):
    archive, data = log.with_name("old.gz"), gzip.compress(format_lines(9).encode())
    archive.write_bytes(data[:-9])
    for index in range(2):
        append_text(log, format_lines(index))
        with pytest.raises(RunError, match=r"Cannot read .*old\.gz"):
            load_logs(sqlite, log)
    assert list_loaded(sqlite) == [0, 1]
    archive.write_bytes(data) if is_repaired else archive.unlink()
    assert (load_logs(sqlite, log), load_logs(sqlite, log)) == (["LoadLog"], [])
    assert list_loaded(sqlite) == [0, 1] + [9] * is_repaired


def test_a_file_removed_after_the_listing_is_not_an_error(sqlite, log, monkeypatch):
    log.write_text(format_lines(1))
    (rotated := log.with_name("access.log.1")).write_text(format_lines(2))
    plan_reads = LoadLog.plan_reads

    def plan_reads_after_removal(*arguments):
        rotated.unlink(missing_ok=True)
        return plan_reads(*arguments)

    monkeypatch.setattr(LoadLog, "plan_reads", plan_reads_after_removal)
    load_logs(sqlite, log)
    assert list_loaded(sqlite) == [1]


def test_a_partial_line_over_http_waits_and_the_query_is_not_stored(sqlite, web_server, tmp_path):
    text = format_lines(1) + "junk\n" + format_lines(2).replace(" 5\n", " 12")
    for suffix, sizes in (("", [5]), ("345\n", [5, 12345])):
        web_server.add_response("/a.log", (text + suffix).encode())
        source = f"{web_server.url}/a.log?token=hush"
        build(LoadLog(source=source, database=sqlite.url, table="hits"))
        assert sqlite.execute("SELECT size FROM hits ORDER BY size") == [(n,) for n in sizes]
    assert sqlite.execute("SELECT line, text FROM nightmill_rejected") == [(2, "junk")]
    assert b"hush" not in (tmp_path / "logs.db").read_bytes()


def test_a_new_sqlite_file_is_as_private_as_the_log(sqlite, log, tmp_path):
    log.write_text(format_lines(1))
    log.chmod(0o640)
    load_logs(sqlite, log)
    assert (tmp_path / "logs.db").stat().st_mode & 0o777 == 0o640


def test_a_character_that_the_database_lacks_stops_only_its_file(latin1_postgres, log):
    log.write_text(format_lines(1) + "junk €\n")
    log.with_name("b.log").write_text(format_lines(2) + format_lines(3)[:-1] + ' "-" "€"\n')
    with pytest.raises(RunError, match=r"cannot store '€' in .*/b\.log, line 2"):
        load_logs(latin1_postgres, log)
    assert list_loaded(latin1_postgres) == [1]
