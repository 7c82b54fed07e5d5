"""Data stored by release 0.1.0 (commit 94d5da6) opens whole and is continued exactly once.

The archive holds what that release wrote for `IntervalHistogram`, and for two runs each of
`Nightly` and `LoadLog` with a log rotation between them. The logs have the requests `/page/0` to
`/page/24` and one rejected line.
"""

import gzip
import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from pipelines import IntervalHistogram, LoadLog, Nightly
from pipelines.cli import main
from tasks.targets.directory import OutputDirectory
from tests.support import build, read_rows

ARCHIVE = Path(__file__).with_name("release-0.1.0.tar.gz")


@pytest.fixture
def release(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def format_requests(day, indexes):
    line = '192.0.2.1 - - [{:02}/Oct/2026:09:00:00 +0000] "GET /page/{} HTTP/1.1" 200 5\n'
    return "".join(line.format(day, index) for index in indexes)


def append_and_rotate(logs):
    """Add `/page/25` to `/page/29`, and replace the oldest log with the next one, compressed."""
    with (logs / "access.log").open("a") as log:
        log.write(format_requests(2, [25, 26]))
    (logs / "access.log.2.gz").write_bytes(gzip.compress((logs / "access.log.1").read_bytes()))
    (logs / "access.log").replace(logs / "access.log.1")
    (logs / "access.log").write_text(format_requests(3, [27, 28, 29]))


def test_an_output_and_its_step_open_whole(release, capsys):
    assert OutputDirectory(f"{release}/histogram").exists()
    assert OutputDirectory(f"{release}/histogram.steps/word-intervals").exists()
    assert main(["show", f"{release}/histogram"]) == 0
    shown = capsys.readouterr().out
    assert "1\t2\t6" in shown
    assert "histogram.steps/word-intervals" in shown


def test_an_output_is_rebuilt_in_its_own_directories(release):
    (release / "text.txt").write_text("a a a b\n")
    task = IntervalHistogram(source=release / "text.txt", width=2, dest=release / "histogram")
    assert build(task) == ["WordIntervals", "IntervalHistogram"]
    assert read_rows(release / "histogram") == [("1", "2", "1"), ("3", "4", "1")]
    assert [path.name for path in (release / "histogram.steps").iterdir()] == ["word-intervals"]


def test_a_nightly_destination_is_continued(release):
    append_and_rotate(release / "logs")
    logs = {"web1": f"{release}/logs/access.log*"}
    build(Nightly(logs=logs, dest=release / "reports", date="2026-10-03", window_days=3))

    window = release / "reports/windows/2026-10-03"
    hits = dict(line.split("\t")[:2] for line in (window / "urls.tsv").read_text().splitlines())
    assert hits == {f"/page/{index}": "1" for index in range(30)}
    summaries = sorted(release.glob("reports/days/*/summary.json"))
    assert [json.loads(path.read_text())["hits"] for path in summaries] == [12, 15, 3]
    [rejected] = (window / "rejected.tsv").read_text().splitlines()
    assert rejected.endswith("access.log\t7\tnot a log line")


def test_a_log_table_is_continued(release):
    append_and_rotate(release / "logs")
    options = {"database": f"sqlite:///{release}/logs.db", "table": "hits", "server": "web1"}
    build(LoadLog(source=f"{release}/logs/access.log*", **options))

    with closing(sqlite3.connect(release / "logs.db")) as database:
        urls = [url for (url,) in database.execute("SELECT url FROM hits")]
        rejected = database.execute("SELECT line, text FROM nightmill_rejected").fetchall()
    assert sorted(urls) == sorted(f"/page/{index}" for index in range(30))
    assert rejected == [(7, "not a log line")]
