import pytest

import pipelines
from tasks.formats.text import Text
from tests.support import RunError, build, read_rows, run_luigi
from tests.support.frames import read_records, write_file


def count_words(tmp_path, data, **options):
    (tmp_path / "in.txt").write_bytes(data)
    build(pipelines.WordCount(source=tmp_path / "in.txt", dest=tmp_path / "out", **options))
    return dict(read_rows(tmp_path / "out"))


def test_undecodable_text_names_the_file_line_and_option(tmp_path, engine):
    with pytest.raises(RunError, match=r"in\.txt, line 3, is not utf-8 .* --encoding"):
        count_words(tmp_path, b"a\nb\ncaf\xe9\n", engine=engine, mappers=3)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("encoding", "newline"), [("utf-16", "\r\n"), ("cp1252", "\r")])
def test_encoding_applies_to_every_mapper(tmp_path, encoding, newline):
    data = f"café €{newline}café{newline}".encode(encoding)
    assert count_words(tmp_path, data, encoding=encoding, mappers=3) == {"café": "2", "€": "1"}


def test_file_column_and_text_that_starts_like_zlib(tmp_path):
    texts = {"a": "x^2\r\n\n", "b": "\ufeff", "c": "y"}
    a, b, c = (write_file(tmp_path / name, text) for name, text in texts.items())
    records, _ = read_records(Text("file", "line"), a, b, c)
    assert records.rows() == [(a.path, "x^2"), (a.path, ""), (c.path, "y")]


def test_case_is_kept_in_a_case_folding_locale(tmp_path):
    (tmp_path / "in").write_text("a A a A")
    arguments = "--source", "in", "--dest", "out", "--engine", "local"
    assert (
        run_luigi("WordCount", *arguments, cwd=tmp_path, env={"LC_ALL": "en_US.UTF-8"}).returncode
        == 0
    )
    assert read_rows(tmp_path / "out") == [("A", "2"), ("a", "2")]
