"""The files of examples/algorithms, compared with plain Python."""

import csv
import json
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from examples.algorithms.cooccurrence_pairs import Pairs
from examples.algorithms.cooccurrence_stripes import Stripes, StripesJob
from examples.algorithms.inverted_index import InvertedIndex
from examples.algorithms.pagerank import PageRank
from examples.algorithms.sessions import Sessions
from examples.algorithms.top_n import TopN
from tasks.targets import scan_output
from tasks.testing import check_job
from tests.support import build, write_file


def run_task(task_class, tmp_path, **options):
    dest = tmp_path / task_class.__name__
    build(task_class(source=tmp_path / "in", dest=dest, mappers=3, reducers=2, **options))
    return scan_output(dest).collect().rows()


@pytest.fixture
def documents(tmp_path):
    """The words of each line of each file, by path."""
    rng, words = random.Random(0), ["mill", "night", "wheel", "grain", "café", "x"]
    files = {
        str(tmp_path / "in" / name): [rng.choices(words, k=rng.randrange(5)) for _ in range(count)]
        for name, count in [("a", 3), ("b", 40), ("c", 9)]
    }
    for path, lines in files.items():
        write_file(path, "".join(", ".join(line) + "\n" for line in lines))
    return files


def test_inverted_index(tmp_path, documents):
    expected = defaultdict(list)
    for path, lines in documents.items():
        for word, count in Counter(word for line in lines for word in line).items():
            expected[word].append({"file": path, "count": count})
    assert dict(run_task(InvertedIndex, tmp_path)) == expected


def test_pairs_and_stripes(tmp_path, documents):
    lines = [line for lines in documents.values() for line in lines]
    counts = Counter(pair for line in lines for pair in permutations(set(line), 2))
    expected = sorted((*pair, count) for pair, count in counts.items())
    assert sorted(run_task(Pairs, tmp_path)) == expected
    stripes = sorted(run_task(Stripes, tmp_path))
    assert [(word, *entry.values()) for word, stripe in stripes for entry in stripe] == expected


def test_check_job_shows_parquet_rows_as_json():
    assert check_job(StripesJob, ["a b", "b a", "c"]) == [
        '{"word":"a","stripe":[{"neighbor":"b","count":2}]}',
        '{"word":"b","stripe":[{"neighbor":"a","count":2}]}',
    ]


def test_sessions(tmp_path):
    rng, midnight = random.Random(0), datetime(2026, 10, 2, tzinfo=UTC)
    events = [
        (rng.choice("abc"), midnight + timedelta(minutes=10 * rng.randrange(60)), f"/{index}")
        for index in range(60)
    ]
    objects = ({"user": user, "time": t.isoformat(), "page": page} for user, t, page in events)
    write_file(tmp_path / "in", "\n".join(map(json.dumps, objects)))
    sessions = defaultdict(list)
    for user, time, page in sorted(events):
        if not sessions[user] or time - sessions[user][-1][-1][0] > timedelta(minutes=30):
            sessions[user].append([])
        sessions[user][-1].append((time, page))
    assert sorted(run_task(Sessions, tmp_path)) == [
        (user, number, visits[0][0], visits[-1][0] - visits[0][0], [page for _, page in visits])
        for user in sessions
        for number, visits in enumerate(sessions[user], 1)
    ]


def test_top_n(tmp_path):
    scores = [(f"name{index}", index * 7 % 11) for index in range(60)]
    for part in range(3):
        rows = "".join(f"{score},{name}\n" for name, score in scores[part::3])
        write_file(tmp_path / f"in/{part}.csv", "score,name\n" + rows)
    assert run_task(TopN, tmp_path, top=7) == sorted(scores, key=lambda s: (-s[1], s[0]))[:7]


def test_pagerank_converges_and_follows_its_input(tmp_path):
    graph = {"a": "bcd", "b": "ce", "c": "ade", "d": "", "e": ""}
    edges = "".join(f"{page},{link}\n" for page, links in graph.items() for link in links)
    write_file(tmp_path / "edges.csv", "page,link\n" + edges)
    expected = dict.fromkeys(graph, 1 / len(graph))
    for _ in range(100):
        previous, expected = expected, dict.fromkeys(graph, 0.15 / len(graph))
        for page, links in graph.items():
            for link in links or graph:
                expected[link] += 0.85 * previous[page] / len(links or graph)

    task = PageRank(edges=tmp_path / "edges.csv", directory=str(tmp_path / "out"), tolerance=1e-3)

    def read_ranks():
        lines = (tmp_path / "out/ranks.csv").read_text().splitlines()
        return {row["page"]: float(row["rank"]) for row in csv.DictReader(lines)}

    build(task)
    assert read_ranks() == pytest.approx(expected, abs=1e-3)
    assert build(task) == []
    write_file(tmp_path / "edges.csv", "page,link\na,b\nb,a\n")
    build(task)
    assert read_ranks() == pytest.approx({"a": 0.5, "b": 0.5})
