import json

from tests.support import read_rows, run_luigi


def test_demo_runs_everything_once(tmp_path):
    done = run_luigi("Demo", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    demo = tmp_path / "nightmill-demo"
    assert done.stdout.endswith(f"{demo}/nightly/index.html\n")
    words = (demo / "samples/text.txt").read_text().split()
    assert ("the", str(words.count("the"))) in read_rows(demo / "word-count")
    requests = sum(log.read_text().count("\n") for log in demo.glob("samples/*.log"))
    [window] = demo.glob("nightly/windows/*/summary.json")
    assert json.loads(window.read_text())["hits"] == requests
    assert " ran " not in run_luigi("Demo", cwd=tmp_path).stdout


def test_demo_keeps_out_of_a_directory_in_use(tmp_path):
    (tmp_path / "notes.txt").touch()
    assert "holds notes.txt" in run_luigi("Demo", "--dest", ".", cwd=tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
