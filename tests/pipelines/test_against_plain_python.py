"""Each pipeline against plain Python. `local` starts processes, so it runs fewer cases."""

import csv
import gzip
import io
import ipaddress
import random

import pytest

import pipelines
from tests.support import build, read_counters, read_output_text, read_rows, reference

in_process = pytest.mark.parametrize("engine", ["embedded", "inline"])


@pytest.fixture
def options(engine, tmp_path):
    return {"engine": engine, "dest": tmp_path / "out", "mappers": 2, "reducers": 2}


def write_source(path, lines):
    """Half in a plain file with special characters in its name, and half compressed."""
    path.mkdir()
    (path / "a,b [1].log").write_bytes("".join(lines[: len(lines) // 2]).encode())
    (path / "z.gz").write_bytes(gzip.compress("".join(lines[len(lines) // 2 :]).encode()))
    return path


def write_prose(tmp_path):
    prose = reference.generate_prose(1)
    return prose, write_source(tmp_path / "my logs", [line + "\n" for line in prose.split("\n")])


@pytest.mark.parametrize(
    ("engine", "strategy"),
    [
        *(("embedded", strategy) for strategy in ("none", "combiner", "per-line", "in-mapper")),
        ("inline", "per-line"),
        ("local", "combiner"),
    ],
)
def test_word_count(options, tmp_path, strategy):
    prose, source = write_prose(tmp_path)
    build(pipelines.WordCount(source=source, strategy=strategy, **options))
    assert read_rows(options["dest"]) == reference.to_sorted_rows(
        reference.count_words(prose).items()
    )


@in_process
def test_interval_histogram(options, tmp_path):
    prose, source = write_prose(tmp_path)
    build(pipelines.IntervalHistogram(source=source, width=5, **options))
    assert read_rows(options["dest"]) == reference.compute_histogram(prose, 5)


@in_process
def test_reduce_join(options, tmp_path):
    logs = reference.generate_hits(1), reference.generate_hits(2, 100)
    first, second = (
        write_source(tmp_path / str(n), reference.format_log_lines(logs[n])) for n in (0, 1)
    )
    build(pipelines.ReduceJoin(first=first, second=second, **options))
    assert read_rows(options["dest"]) == reference.compute_preferred_logs(*logs)
    assert {side for _, side in read_rows(options["dest"])} == {"first", "second", "tie"}


def test_map_join(options, tmp_path):
    hits = reference.generate_hits(3)
    topics = tmp_path / "my topics #1.tsv"
    topics.write_text("".join(f"{url} \t{topic}\n" for url, topic in reference.TOPICS.items()))
    source = write_source(tmp_path / "logs", reference.format_log_lines(hits))
    build(pipelines.MapJoin(source=source, topics=topics, **options))
    assert read_rows(options["dest"]) == reference.compute_top_topics(hits)
    unmatched = sum(not reference.get_topic(hit.url) for hit in hits)
    measured = read_counters(options["dest"])
    assert (measured["matched_records"], measured["unmatched_records"]) == (
        300 - unmatched,
        unmatched,
    )


@in_process
def test_median_size(options, tmp_path):
    hits = reference.generate_hits(4, 90)
    source = write_source(
        tmp_path / "logs", reference.format_log_lines(hits, reference.SIZED_FORMATS)
    )
    build(pipelines.MedianSize(source=source, **options))
    assert read_rows(options["dest"]) == reference.compute_medians(hits)


@pytest.mark.parametrize(
    ("engine", "ip"),
    [("embedded", "192.0.2.64/26"), ("inline", "2001:db8::/32"), ("local", "192.0.2.7")],
)
def test_filter_log(options, tmp_path, ip):
    hits = reference.generate_hits(5)
    lines = reference.format_log_lines(hits)
    build(pipelines.FilterLog(source=write_source(tmp_path / "logs", lines), ip=ip, **options))
    network = ipaddress.ip_network(ip)
    expected = [
        line
        for hit, line in zip(hits, lines, strict=True)
        if hit.client != "host.example" and ipaddress.ip_address(hit.client) in network
    ]
    assert expected
    assert read_output_text(options["dest"]) == "".join(expected)
    measured = read_counters(options["dest"])
    assert (measured["filtered_records"], measured["shuffle_records"]) == (300 - len(expected), 0)


def test_drop_column(options, tmp_path):
    generator = random.Random(6)
    cells = ["007", "1,50", "", " a ", "x\ny", "x\r\ny", 'say "hi"', "\\", "\t", "é;"]
    (tmp_path / "in").mkdir()
    expected = []
    for number, separator in enumerate(",;\t"):
        table = [["a", "b", "c"]] + [generator.choices(cells, k=3) for _ in range(50)]
        with (tmp_path / f"in/{number}.csv").open("w", newline="") as file:
            csv.writer(file, delimiter=separator).writerows(table)
        expected.append([[a, c] for a, _, c in table])
    build(pipelines.DropColumn(source=tmp_path / "in", column="b", **options))
    parts = sorted(options["dest"].glob("part-*"))
    assert [
        list(csv.reader(io.StringIO(part.read_bytes().decode(), newline=""), delimiter=separator))
        for part, separator in zip(parts, ",;\t", strict=True)
    ] == expected


@in_process
def test_an_empty_file_gives_an_empty_complete_output(options, tmp_path):
    (tmp_path / "empty").touch()
    task = pipelines.IntervalHistogram(source=tmp_path / "empty", **options)
    build(task)
    assert task.complete()
    assert read_rows(options["dest"]) == []
