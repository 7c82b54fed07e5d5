"""Durability, checksums and permissions of an `OutputDirectory`, without running a job."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest

from tasks.errors import NightmillError
from tasks.filesystems.local import LocalFileSystem
from tasks.filesystems.permissions import PUBLIC, Permissions
from tasks.targets import checksums
from tasks.targets.directory import OutputDirectory
from tasks.targets.manifest import BuildSpec, Manifest
from tests.support import ROOT, read_manifest_json, wait_until


def publish(output, permissions=PUBLIC, name="part-00000"):
    with output.writing(permissions):
        Path(output.staging, name).write_text("one\n")
        os.utime(Path(output.staging, name), (1, 1))
        output.publish(Manifest(BuildSpec("Job", {}), "build", "run", {}, {}, {}, {}))


def find_integrity_error(output):
    return output.find_integrity_error(output.read_manifest())


def get_mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.fixture
def output(tmp_path):
    publish(output := OutputDirectory(tmp_path / "out"))
    return output


@pytest.fixture
def hashed_names(monkeypatch):
    names, compute_digest = [], checksums.compute_digest
    monkeypatch.setattr(
        checksums, "compute_digest", lambda file: names.append(file.name) or compute_digest(file)
    )
    return names


def test_files_are_synced_before_the_swap_and_the_parent_after(output, tmp_path, monkeypatch):
    events, exchange = [], LocalFileSystem.exchange
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(
        LocalFileSystem,
        "exchange",
        lambda *arguments: events.append("swap") or exchange(*arguments),
    )
    publish(output)
    paths = ("out/part-00000", "out/_manifest.json", "out")
    inodes = [(tmp_path / path).stat().st_ino for path in paths]
    assert events == [*inodes, "swap", tmp_path.stat().st_ino]


def test_an_unchanged_output_is_not_read(output, hashed_names):
    assert output.exists()
    assert hashed_names == []


def test_an_edit_that_keeps_size_and_mtime_is_detected(output):
    part = Path(output, "part-00000")
    published_ctime = part.stat().st_ctime_ns
    part.write_text("two\n")
    wait_until(lambda: os.utime(part, (1, 1)) or part.stat().st_ctime_ns != published_ctime)
    assert find_integrity_error(output) == "part-00000 was edited"


def test_a_copied_or_touched_output_is_intact(output, tmp_path, hashed_names):
    shutil.copytree(output, tmp_path / "copy")
    Path(output, "part-00000").touch()
    assert output.exists()
    assert OutputDirectory(tmp_path / "copy").exists()
    assert hashed_names == ["part-00000"] * 2


def test_a_large_file_is_hashed_once_per_version(output, tmp_path, hashed_names, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(checksums, "MIN_CACHED_BYTES", 0)
    os.utime(part := Path(output, "part-00000"), (2, 2))
    assert [output.exists(), output.exists(), hashed_names] == [True, True, ["part-00000"]]
    part.write_text("two\n")
    assert not output.exists()


def test_a_format_1_manifest_is_checked_by_size(output):
    stored = read_manifest_json(output) | {"format": 1}
    for key in ("checksums", "schema", "dependencies"):
        del stored[key]
    Path(output, "_manifest.json").write_text(json.dumps(stored))
    assert output.exists()
    Path(output, "part-00000").write_text("")
    assert find_integrity_error(output) == "part-00000 was edited"


def test_file_patterns_identify_an_output_with_a_damaged_manifest(output):
    publish(output, name="report.html")
    Path(output, "_manifest.json").write_text("")
    with pytest.raises(NightmillError, match=r"holds report\.html"):
        output.validate_ownership("Job")
    OutputDirectory(output, file_patterns=["*.html"]).validate_ownership("Job")


def test_parts_without_a_manifest_are_foreign(output):
    Path(output, "_manifest.json").unlink()
    with pytest.raises(NightmillError, match="which Nightmill did not write"):
        publish(output)


def test_a_restricted_output_is_never_readable_by_others(output):
    permissions = Permissions(group=os.getegid())
    with output.writing(permissions):
        assert [get_mode(output.workspace), get_mode(output.staging)] == [0o750, 0o750]
    publish(output, permissions)
    output.reset()
    assert get_mode(output) == 0o750
    assert {get_mode(path) for path in Path(output).iterdir()} == {0o640}
    assert [part.permissions for part in output.list_parts()] == [permissions]


def test_rebuilding_keeps_a_directory_private(output):
    os.chmod(output, 0o700)
    publish(output)
    assert get_mode(output) == 0o700


def test_a_manifest_stores_no_url_secret():
    url = "https://host/a?token=s3cret"
    build_spec = BuildSpec("Job", {"url": url}, arguments=[f"--url={url}"], sources={url: [1, "v"]})
    text = Manifest(
        build_spec, "", "", {}, {}, {}, {"source": url}, dependencies={url: [url]}
    ).dumps()
    assert "s3cret" not in text
    assert Manifest.loads(text, "out").build_spec == build_spec


def test_every_manifest_key_is_documented(output):
    stored, page = read_manifest_json(output), (ROOT / "docs/outputs.md").read_text()
    keys = [*stored, *(f"built_from.{key}" for key in stored["built_from"])]
    assert [key for key in keys if f"| `{key}` |" not in page] == []
