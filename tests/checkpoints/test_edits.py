"""Edited, cleaned and concatenated logs. No record is read twice."""

import gzip
import re

import pytest

from tasks.checkpoints.checkpoint import LogCheckpoint
from tests.checkpoints.log_directory import LogDirectory

FORMAT_1_KEYS = ("length", "digest", "first_line", "milestones", "line_ends", "tail")


@pytest.fixture
def logs(tmp_path):
    return LogDirectory(tmp_path)


def make_records(*bounds):
    template = b'192.0.2.7 - - [02/Oct/2026:10:00:00 +0000] "GET /%d HTTP/1.1" 200 5'
    return [template % index for index in range(*bounds)]


def join_lines(lines):
    return b"".join(line + b"\n" for line in lines)


def ingest_file(logs, name, lines, **options):
    data = join_lines(lines)
    logs.write(name, gzip.compress(data, 1) if name.endswith(".gz") else data)
    return logs.read_lines(**options)


def downgrade_checkpoint(logs):
    """Keep only what release 0.1.0 stored."""
    stored = logs.checkpoint.to_json()
    fingerprints = [{key: log[key] for key in FORMAT_1_KEYS} for log in stored["logs"]]
    logs.checkpoint = LogCheckpoint.from_json(stored | {"format": 1, "logs": fingerprints})


RESOLVABLE_EDITS = {
    "delete the first line": lambda lines: lines[1:],
    "delete a middle line": lambda lines: lines[:3] + lines[4:],
    "delete the last line but one": lambda lines: lines[:-2] + lines[-1:],
    "redact a line": lambda lines: [*lines[:2], lines[2] + b" redacted", *lines[3:]],
    "keep every other line": lambda lines: lines[1::2],
    "keep the last half": lambda lines: lines[len(lines) // 2 :],
    "convert to CRLF": lambda lines: [line + b"\r" for line in lines],
}
REFUSED_EDITS = {
    "was changed or deleted": lambda lines: lines[:-1],
    "reordered": lambda lines: lines[::-1],
    "inserted": lambda lines: [lines[0], *make_records(-2, 0), *lines[1:]],
}


@pytest.mark.parametrize("record_count", [6, 5000])
@pytest.mark.parametrize("edit", RESOLVABLE_EDITS)
def test_only_the_new_lines_of_an_edited_log_are_read(logs, edit, record_count):
    old, new = make_records(record_count), make_records(20_000, 25_000)
    ingest_file(logs, "a.log", old)
    assert ingest_file(logs, "a.log", RESOLVABLE_EDITS[edit](old) + new) == new
    logs.append("a.log", join_lines(new[-1:]))
    assert logs.read_lines() == new[-1:]
    assert ingest_file(logs, "a.log.restored", old) == []


@pytest.mark.parametrize("record_count", [6, 2000])
@pytest.mark.parametrize("cause", REFUSED_EDITS)
def test_an_ambiguous_edit_is_refused_until_the_line_is_given(logs, cause, record_count):
    old, new = make_records(record_count), make_records(20_000, 20_003)
    ingest_file(logs, "a.log", old)
    edited = REFUSED_EDITS[cause](old)
    logs.write("b.log", join_lines(other := make_records(30_000, 30_002)))
    assert ingest_file(logs, "a.log", edited + new, allow_errors=True) == other
    assert logs.read_lines(allow_errors=True) == []
    [message] = logs.checkpoint.errors.values()
    assert re.search(rf"a\.log appears to be an edited version .*{cause}", message)
    resume_after = {logs.get_refusal_id("a.log"): len(edited)}
    assert logs.read_lines(resume_after=resume_after) == new
    logs.append("a.log", join_lines(new[-1:]))
    assert logs.read_lines() == new[-1:]
    reordered = [edited[0], *reversed(edited[1:] + new)]
    assert ingest_file(logs, "a.log", reordered, allow_errors=True, resume_after=resume_after) == []


def test_undoing_a_refused_edit_clears_the_error(logs):
    ingest_file(logs, "a.log", records := make_records(100))
    ingest_file(logs, "a.log", records[::-1], allow_errors=True)
    assert logs.checkpoint.errors
    assert ingest_file(logs, "a.log", make_records(101)) == make_records(100, 101)


def test_an_edited_log_of_repeating_lines_is_refused(logs):
    ingest_file(logs, "a.log", records := make_records(5) * 2000)
    assert ingest_file(logs, "a.log", records[:9989] + records[9990:], allow_errors=True) == []
    assert logs.checkpoint.errors


def test_a_log_with_every_client_masked_is_refused(logs):
    records = [b"%d\t192.0.2.7\t/a" % (1_790_928_000 + index) for index in range(101)]
    ingest_file(logs, "a.log", records[:100])
    masked = [record.replace(b".2.7", b".2.0") for record in records]
    assert ingest_file(logs, "a.log", masked, allow_errors=True) == []
    assert "The stored version had 100 lines" in str(logs.checkpoint.errors)
    assert logs.read_lines(resume_after={logs.get_refusal_id("a.log"): 100}) == masked[100:]


def test_an_excerpt_is_not_read_again(logs):
    ingest_file(logs, "a.log", records := make_records(10_000))
    assert ingest_file(logs, "b.log", records[4000:5000], allow_errors=True) == []


def make_timed_records(count, client=b"192.0.2.7", url=b"/%d"):
    template = b'%s - - [02/Oct/2026:10:%02d:%02d +0000] "GET %s HTTP/1.1" 200 5'
    return [
        template % (client, *divmod(index // 2, 60), url.replace(b"%d", b"%d" % index))
        for index in range(count)
    ]


@pytest.mark.parametrize("is_first_run", [False, True])
@pytest.mark.parametrize("selection", [slice(3001, 3004), slice(2000, 2100), slice(500, 4000, 701)])
def test_a_short_excerpt_of_a_listed_log_adds_nothing(logs, selection, is_first_run):
    logs.write("a.log", join_lines(records := make_timed_records(5000)))
    lines = [] if is_first_run else logs.read_lines()
    assert lines + ingest_file(logs, "b.log", records[selection]) == records
    logs.delete("a.log")
    assert ingest_file(logs, "b.log.gz", records[selection]) == []


@pytest.mark.parametrize("is_first_run", [False, True])
def test_an_excerpt_of_several_listed_logs_adds_nothing(logs, is_first_run):
    records = make_timed_records(6000)
    logs.write("a.log.1", join_lines(records[:3000]))
    logs.write("a.log", join_lines(records[3000:]))
    lines = [] if is_first_run else logs.read_lines()
    lines += ingest_file(logs, "b.log", records[3500:5000:701] + records[500:2000:701])
    assert sorted(lines) == sorted(records)


def test_a_crlf_copy_of_a_listed_log_adds_nothing(logs):
    ingest_file(logs, "a.log", records := make_timed_records(5000))
    assert ingest_file(logs, "b.log", [record + b"\r" for record in records]) == []


@pytest.mark.parametrize("record_count", [50, 100, 110])
def test_a_masked_copy_of_a_listed_log_is_refused(logs, record_count):
    ingest_file(logs, "a.log", make_timed_records(100))
    masked = make_timed_records(record_count, client=b"anonymous")
    assert ingest_file(logs, "b.log", masked, allow_errors=True) == []
    assert logs.read_lines(resume_after={logs.get_refusal_id("b.log"): 100}) == masked[100:]


def test_concurrent_logs_with_equal_health_checks_all_count(logs):
    records, checks = make_timed_records(5000), make_timed_records(5000, url=b"/health")
    records[1001:1100:20] = checks[1001:1100:20]
    ingest_file(logs, "a.log", records)
    assert ingest_file(logs, "b.log", checks[1001:1100:20]) == checks[1001:1100:20]
    others = make_timed_records(5000, url=b"/shop/%d")
    assert ingest_file(logs, "c.log", others) == others


def test_a_repeat_of_the_last_record_after_an_edit_is_new(logs):
    records = make_records(20) + make_records(19, 20)
    ingest_file(logs, "a.log", records)
    assert ingest_file(logs, "a.log", records[1:] + records[-1:]) == records[-1:]


@pytest.mark.parametrize("is_listed", [False, True])
def test_identical_requests_across_a_rotation_all_count(logs, is_listed):
    ingest_file(logs, "a.log", make_records(10_000))
    if is_listed:
        logs.rename("a.log", "a.log.1")
    records = make_records(9997, 20_000)
    assert ingest_file(logs, "a.log", records) == records


@pytest.mark.parametrize("is_format_1", [False, True])
@pytest.mark.parametrize("record_count", [1, 100, 5000])
def test_concatenated_logs_add_only_their_unread_lines(logs, record_count, is_format_1):
    first, second = make_records(record_count), make_records(10_000, 10_000 + record_count)
    gaps = [make_records(start, start + 2000) for start in (20_000, 30_000, 40_000)]
    ingest_file(logs, "a.log", first)
    ingest_file(logs, "b.log", second)
    if is_format_1:
        downgrade_checkpoint(logs)
    logs.delete("a.log")
    logs.delete("b.log")
    lines = first + second + gaps[0] if record_count == 1 else [*gaps[0], *second, *gaps[1], *first]
    assert ingest_file(logs, "all.gz", lines) == gaps[0] + gaps[1] * (record_count > 1)


@pytest.mark.parametrize("is_first_run", [False, True])
def test_a_live_log_still_grows_after_it_is_concatenated(logs, is_first_run):
    logs.write("a.log.1", join_lines(make_records(100)))
    logs.write("a.log", join_lines(make_records(100, 200)))
    lines = [] if is_first_run else logs.read_lines()
    logs.append("a.log", join_lines(make_records(200, 210)))
    lines += ingest_file(logs, "all.gz", make_records(205))
    logs.append("a.log", join_lines(make_records(210, 220)))
    assert sorted(lines + logs.read_lines()) == sorted(make_records(220))


@pytest.mark.parametrize("index", [0, 1, 9989])
def test_an_edit_after_release_0_1_0_is_refused_or_resolved(logs, index):
    ingest_file(logs, "a.log", records := make_records(10_000))
    downgrade_checkpoint(logs)
    release_checkpoint = logs.checkpoint
    logs.read_lines()  # This upgrades the fingerprint while the file is unchanged.
    edited = records[:index] + records[index + 1 :] + (new := make_records(20_000, 20_001))
    assert ingest_file(logs, "a.log", edited) == new

    logs.checkpoint = release_checkpoint
    assert logs.read_lines(allow_errors=True) == logs.read_lines(allow_errors=True) == []
    assert logs.read_lines(resume_after={logs.get_refusal_id("a.log"): 9999}) == new


def test_stored_keys(logs):
    ingest_file(logs, "a.log.gz", make_records(1))
    stored, [file] = logs.checkpoint.to_json(), logs.list_files()
    assert list(stored) == ["format", "logs", "stamps", "errors"]
    new_keys = ("line_count", "first_record", "head_records", "tail_records")
    new_keys += ("first_time", "last_time")
    assert tuple(stored["logs"][0]) == FORMAT_1_KEYS + new_keys
    entry = {"path": file.path, "version": file.version, "digest": stored["logs"][0]["digest"]}
    assert stored["stamps"] == {f"{file.inode} {file.modified} {file.size} isal.igzip": entry}
