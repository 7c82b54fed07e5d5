import pytest

from tasks.errors import NightmillError
from tasks.formats import topics
from tests.support import ROOT


def read_topics(tmp_path, data):
    (tmp_path / "topics").write_bytes(data.encode())
    return dict(topics.read_topics(str(tmp_path / "topics"), "utf-8").rows())


@pytest.mark.parametrize(
    "data",
    [
        "/cars \tauto\n/a,b\t x y",
        "\ufeff/cars\tauto\t\r\n\r\n# note\r\n/a,b\tx y\r\n/cars\tauto\r\n",
        '"/cars","auto"\n"/a,b", "x y"\n',
        "/cars;auto\n/a,b;x y\n",
        "auto\t/cars\nx y\t/a,b\n",
        "Topics\n\nNote;Topic;URL\n;auto;/cars\nnew;x y;/a,b\n",
    ],
)
def test_dialects_give_one_table(tmp_path, data):
    assert read_topics(tmp_path, data) == {"/cars": "auto", "/a,b": "x y"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("/a\tx\n/a\ty\n", "line 2, gives '/a' the topic 'y', but an earlier line gave it 'x'"),
        ("/a\tx\n/b\n", "line 2, is '/b'"),
        ("/a\tx\ty\n", "line 1"),
        ('/a\t"x\n/b\ty\n', "quote closed"),
    ],
)
def test_errors_name_the_line(tmp_path, data, message):
    with pytest.raises(NightmillError, match=message):
        read_topics(tmp_path, data)


def test_table_over_the_limit_names_the_reduce_join(tmp_path):
    with pytest.raises(NightmillError, match=r"over the 64 MiB .* reduce join"):
        read_topics(tmp_path, "/a\tx\n" * (14 << 20))


@pytest.mark.parametrize("name", ["sep-line", "swapped", "third-column", "tab-in-topic"])
def test_saved_files(name):
    table = topics.read_topics(f"{ROOT}/tests/formats/data/{name}.csv", "utf-8")
    assert table.rows() == [("/cars", "motoring\tmore" if name == "tab-in-topic" else "motoring")]
