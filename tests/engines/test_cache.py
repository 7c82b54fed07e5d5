import io
import tarfile
import zipfile

import pytest

from tasks.engines.cache import localize_cache_entries
from tasks.engines.interface import CacheEntry
from tasks.errors import NightmillError
from tests.support.engines import run_job, write_job


def write_archive(path, files=(), links=(), hard_links=()):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name in files:
                archive.writestr(name, name)
        return path
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as archive:
        for kind, pairs in ((tarfile.SYMTYPE, links), (tarfile.LNKTYPE, hard_links)):
            for name, target in pairs:
                member = tarfile.TarInfo(name)
                member.type, member.linkname = kind, target
                archive.addfile(member)
        for name in files:
            member = tarfile.TarInfo(name)
            member.size = len(name)
            archive.addfile(member, io.BytesIO(name.encode()))
    return path


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz"])
def test_an_archive_is_unpacked_under_its_name(name, tmp_path):
    localize_cache_entries(
        [CacheEntry(write_archive(tmp_path / name, ["x/y"]), "data", True)], tmp_path / "work"
    )
    assert (tmp_path / "work/data/x/y").read_text() == "x/y"


def test_a_link_within_the_archive_is_kept(tmp_path):
    path = write_archive(tmp_path / "a.tar", ["v2"], [("latest", "v2")])
    localize_cache_entries([CacheEntry(path, "data", True)], tmp_path / "work")
    assert (tmp_path / "work/data/latest").read_text() == "v2"


def test_a_job_cannot_change_the_original(tmp_path):
    (tmp_path / "words").write_text("kept")
    localize_cache_entries([CacheEntry(tmp_path / "words", "alias")], tmp_path / "work")
    (tmp_path / "work/alias").write_text("changed")
    assert (tmp_path / "words").read_text() == "kept"


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.zip", {"files": ["../../escaped"]}),
        ("a.zip", {"files": ["..\\escaped"]}),
        ("a.tar", {"files": ["x/../../../escaped"]}),
        ("a.tgz", {"links": [("out", "../..")], "files": ["out/escaped"]}),
        ("a.tar", {"hard_links": [("out", "../../a.tar")]}),
    ],
)
def test_an_archive_that_points_outside_is_refused(name, contents, tmp_path):
    path = write_archive(tmp_path / name, **contents)
    with pytest.raises(NightmillError, match=f"{name} holds .* points outside"):
        localize_cache_entries([CacheEntry(path, "data", True)], tmp_path / "work")
    assert not list(tmp_path.rglob("escaped"))


def test_an_absolute_member_is_refused(tmp_path):
    path = write_archive(tmp_path / "a.tar", [str(tmp_path / "escaped")])
    with pytest.raises(NightmillError, match="points outside"):
        localize_cache_entries([CacheEntry(path, "data", True)], tmp_path / "work")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([("missing", "x", False)], "missing, which does not exist"),
        ([("a", "x", True)], "a is not a zip or tar archive"),
        ([("a", "../x", False)], "plain file name"),
        ([("a", "x", False), ("b", "x", False)], "Two cache entries are named x"),
    ],
)
def test_an_invalid_entry_is_named(entries, message, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    with pytest.raises(NightmillError, match=message):
        localize_cache_entries(
            [CacheEntry(tmp_path / path, *rest) for path, *rest in entries], tmp_path / "work"
        )


def test_a_job_opens_the_cache_and_its_own_files_by_name(engine, tmp_path):
    job = write_job(
        tmp_path / "code [1]/opens.py",
        """
        class Opens(MRJob):
            FILES, DIRS, ARCHIVES = ["own.txt#own"], ["directory"], ["own.tgz#packed"]

            def configure_args(self):
                super().configure_args()
                self.add_file_arg("--extra")

            def mapper(self, _, name):
                with open(self.options.extra if name == "extra" else name) as file:
                    yield name, file.read()
        """,
    )
    code = tmp_path / "code [1]"
    (code / "directory").mkdir()
    for path in (code / "own.txt", code / "directory/in", tmp_path / "option", tmp_path / "a#b,c"):
        path.write_text(path.name)
    write_archive(code / "own.tgz", ["t"])
    cache = [
        CacheEntry(tmp_path / "a#b,c", "alias"),
        CacheEntry(write_archive(tmp_path / "a.zip", ["z"]), "zipped", True),
    ]
    names = b"alias\nzipped/z\nown\ndirectory/in\npacked/t\nextra\n"
    output = run_job(engine, job, [names], tmp_path, ["--extra", f"{tmp_path}/option"], cache=cache)
    contents = [line.split("\t")[1].strip('"') for line in output.lines]
    assert contents == ["a#b,c", "z", "own.txt", "in", "t", "option"]


def test_every_engine_refuses_an_archive_that_points_outside(engine, tmp_path):
    path = write_archive(tmp_path / "a.zip", ["../escaped"])
    with pytest.raises(NightmillError, match="points outside"):
        run_job(engine, "mrjob.examples.mr_wc", [b"a\n"], tmp_path, ["--archives", str(path)])
