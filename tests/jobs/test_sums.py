import random
from collections import Counter, defaultdict
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipelines
from tasks.jobs.sums import SumTable, sum_by_key
from tests.fuzz.checks import check_table
from tests.support import ROOT, build, read_rows, reference

KEYS = st.none() | st.text("a\0é", max_size=3) | st.integers(10, 40).map("k".__mul__)
NUMBERS = st.none() | st.integers(-3, 3)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(KEYS, NUMBERS, NUMBERS)), st.integers(0, 9))
def test_sums_match_a_dictionary(records, split_index):
    frame = pl.DataFrame(records, {"a": pl.String, "b": pl.Int8, "value": pl.Int32}, orient="row")
    chunked = pl.concat([frame[:split_index], frame[split_index:]], rechunk=False)
    values = defaultdict(list)
    for a, b, value in records:
        values[a, b].append(value or 0)
    sums = sum_by_key(chunked, ("a", "b"), "value", count="n").collect()
    assert sums.rows() == [(*key, sum(group), len(group)) for key, group in values.items()]
    assert sums.dtypes == [pl.String, pl.Int8, pl.Int64, pl.Int64]


@pytest.mark.parametrize("seed", range(8))
def test_mutated_lines_match_a_counter(seed):
    check_table(random.Random(seed))


def test_a_table_grows_and_is_reused_after_it_is_drained():
    words = [f"{number:0{number % 30}}" for number in range(150_000)]
    lines = pl.DataFrame({"line": [",".join(words), *words[::7]]})
    table = SumTable()
    for _ in range(2):
        table.add_words(lines, delimiters=",")
        assert table.memory_bytes > 24 * len(words)
        assert dict(table.drain().iter_rows()) == Counter(words + words[::7])
        assert table.memory_bytes == 0


def test_dates_are_keys():
    frame = pl.DataFrame({"day": [date(2026, 10, 2)] * 2})
    assert sum_by_key(frame, "day", count="n").collect().rows() == [(date(2026, 10, 2), 2)]


def test_errors():
    with pytest.raises(OverflowError, match="does not fit in Int64"):
        sum_by_key(pl.DataFrame({"key": [1, 1], "value": [2**63 - 1] * 2}), "key", "value")
    with pytest.raises(TypeError, match="'value' of type Float64"):
        sum_by_key(pl.DataFrame({"key": [1], "value": [0.5]}), "key", "value")
    table = SumTable()
    table.add(pl.DataFrame({"word": [1]}), "word", count="count")
    with pytest.raises(ValueError, match="SumTable has the columns"):
        table.add_words(pl.DataFrame({"line": ["a"]}))


def test_the_documented_job_sums_by_key(tmp_path):
    page = (ROOT / "docs/patterns/local-aggregation.md").read_text()
    (tmp_path / "traffic_sums.py").write_text(page.partition("```python")[2].partition("```")[0])
    hits, sizes = reference.generate_hits(1), Counter()
    for hit in hits:
        sizes[hit.client] += hit.size
    (tmp_path / "in").write_text("".join(map(reference.format_common, hits)))
    job, dest = str(tmp_path / "traffic_sums.py"), tmp_path / "out"
    build(pipelines.RunJob(job=job, source=tmp_path / "in", dest=dest))
    assert read_rows(dest) == reference.to_sorted_rows(sizes.items())
