import tempfile
import tracemalloc
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.engines.record import sort_buffers, sorted_runs

texts = st.text("ab,é", max_size=3)


def shuffle_records(records, directory, sort_values, reducers=1):
    """Yield the records that each reducer gets."""
    buffers = sort_buffers.sort_records(records, sort_values)
    stored = [sorted_runs.SortedRun.write(buffer, directory) for buffer in buffers]
    for partition in sorted_runs.partition_runs(stored, reducers):
        blocks = sorted_runs.merge_runs(partition, directory, sort_values)
        yield ((key, value) for b in blocks for key, text in b for value in text.split("\n"))


@given(
    records=st.lists(st.tuples(texts, texts), min_size=20, max_size=150) | st.just([]),
    sort_values=st.booleans(),
    reducers=st.integers(1, 5),
    memory=st.sampled_from([1, 2000, 20_000]),
)
def test_the_shuffle_is_a_stable_sort(records, sort_values, reducers, memory):
    with (
        patch.multiple(sort_buffers, BUFFER_BYTES=memory, CHUNK_BYTES=4),
        patch.object(sorted_runs, "FAN_IN", 3),
        tempfile.TemporaryDirectory() as directory,
    ):
        partitions = [
            list(partition)
            for partition in shuffle_records(records, Path(directory), sort_values, reducers)
        ]
    expected = sorted(records) if sort_values else sorted(records, key=lambda record: record[0])
    assert [record for partition in partitions for record in partition] == expected
    assert len(partitions) <= reducers
    assert sum(len(dict(partition)) for partition in partitions) == len(dict(records))


@pytest.mark.parametrize("sort_values", [False, True])
@pytest.mark.parametrize("key", ["frequent", "{}"])
def test_memory_is_bounded(key, sort_values, tmp_path, monkeypatch):
    monkeypatch.setattr(sort_buffers, "BUFFER_BYTES", 1 << 18)
    monkeypatch.setattr(sorted_runs, "FAN_IN", 4)
    records = ((key.format(number), f"{number:01000}") for number in range(6000))  # 6 MB
    tracemalloc.start()
    try:
        assert (
            sum(
                1
                for partition in shuffle_records(records, tmp_path, sort_values)
                for _ in partition
            )
            == 6000
        )
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()
