import pytest

import pipelines
from tasks.errors import NightmillError
from tasks.formats.line_stats import LineStats
from tasks.targets.rejects import Rejects
from tests.support import RunError, build, read_counters, reference, run_luigi

VALID_LINES = reference.format_log_lines(
    reference.generate_hits(1, 200), [reference.format_combined]
)


def filter_logs(tmp_path, files, **options):
    (tmp_path / "in").mkdir(exist_ok=True)
    for name, lines in files.items():
        (tmp_path / "in" / name).write_text("".join(lines))
    build(pipelines.FilterLog(source=tmp_path / "in", ip="::1", dest=tmp_path / "out", **options))


def test_rejects_are_sampled_with_their_file_and_line(tmp_path, engine):
    files = {
        "a": [*VALID_LINES[:150], "bad\tone\n", *VALID_LINES[150:], "worse"],
        "b": ["#\n", "x\n", VALID_LINES[0]],
    }
    filter_logs(tmp_path, files, engine=engine, mappers=3)
    assert (tmp_path / "out/_rejected.tsv").read_text().splitlines() == [
        f"{tmp_path}/in/a\t151\tbad\\tone",
        f"{tmp_path}/in/a\t202\tworse",
        f"{tmp_path}/in/b\t2\tx",
    ]
    names = "read", "filtered", "skipped", "rejected"
    assert [read_counters(tmp_path / "out")[f"{name}_records"] for name in names] == [
        205,
        201,
        1,
        3,
    ]


def test_limit_is_on_each_file(tmp_path):
    files = {"large": VALID_LINES * 5, "small": [*VALID_LINES[:8], "x\n", "y\n"]}
    with pytest.raises(RunError, match=r"(?s)small has 2 unreadable lines in 10.*--max-rejected"):
        filter_logs(tmp_path, files)
    assert not (tmp_path / "out").exists()
    filter_logs(tmp_path, files, max_rejected=0.2)
    assert read_counters(tmp_path / "out")["rejected_records"] == 2


def test_an_unknown_format_shows_the_line_and_names_the_option(tmp_path):
    with pytest.raises(RunError, match=r"(?s)Line 2 is:\n  'level=info'.*--log-format"):
        filter_logs(tmp_path, {"a": VALID_LINES, "b": ["\n", "level=info\n"]}, max_rejected=1)


def test_summary_reports_rejects(tmp_path):
    (tmp_path / "log").write_text(VALID_LINES[0] + "x\n")
    process = run_luigi("MedianSize", "--source", "log", "--dest", "out", cwd=tmp_path)
    assert "rejected 1 unreadable line: see out/_rejected.tsv" in process.stdout


def test_median_needs_a_format_with_sizes(tmp_path):
    (tmp_path / "log").write_text("1790928000\t192.0.2.7\t/a\n")
    with pytest.raises(RunError, match="log is in a log format without response sizes"):
        build(pipelines.MedianSize(source=tmp_path / "log", dest=tmp_path / "out"))


def test_url_secrets_are_redacted(tmp_path):
    stats = LineStats("https://example.com/a?token=hunter2", 0, 2, 1, 0, 1, [(0, "x")])
    rejects = Rejects([stats], "utf-8")
    rejects.write(str(tmp_path))
    with pytest.raises(NightmillError, match=r"example\.com/a") as error:
        rejects.check(0)
    assert "hunter2" not in (tmp_path / "_rejected.tsv").read_text() + str(error.value)


def test_line_numbers_count_the_lines_between_ranges(tmp_path):
    (tmp_path / "in").write_text("a\nb\nc\nd\n")
    line_stats = [LineStats(f"{tmp_path}/in", offset, 2, 1, 0, 1, [(0, "")]) for offset in (2, 6)]
    assert [line_number for _, line_number, _ in Rejects(line_stats, "utf-8").rows()] == [2, 4]
