import pytest

from pipelines import RunJob
from tasks.errors import NightmillError
from tests.support import build, read_counters, read_rows, run_luigi
from tests.support.engines import write_job

JOB = """
    import sizes

    class Long(MRJob):
        FILES = ["skipped.txt"]

        def configure_args(self):
            super().configure_args()
            self.add_passthru_arg("--letters", type=int, default=1)

        def mapper_init(self):
            with open("skipped.txt") as file:
                self.skipped = file.read().split()

        def mapper(self, _, line):
            for word in line.split():
                if sizes.size(word) >= self.options.letters and word not in self.skipped:
                    self.increment_counter("words", "kept")
                    yield word, 1

        def reducer(self, word, ones):
            yield word, sum(ones)
    """


@pytest.fixture
def project(tmp_path):
    write_job(tmp_path / "long.py", JOB)
    (tmp_path / "sizes.py").write_text("size = len\n")
    (tmp_path / "skipped.txt").write_text("the\n")
    (tmp_path / "in.txt").write_text("a cat the cat\n")
    return tmp_path


def task(project, **options):
    paths = {"job": f"{project}/long.py", "source": project / "in.txt", "dest": project / "out"}
    return RunJob(**paths | options)


def test_rows_and_counters(engine, project):
    build(task(project, engine=engine, job_args=["--letters", "2"]))
    assert read_rows(project / "out") == [('"cat"', "2")]
    assert read_counters(project / "out")["words.kept"] == 2


def test_what_makes_it_stale(project):
    build(task(project))
    (project / "sizes.py").write_text("size = len  # In letters.\n")
    assert task(project).get_stale_reason() is None
    assert "job_args changed" in task(project, job_args='["--letters", 2]').get_stale_reason()

    (project / "sizes.py").write_text("def size(word): return len(word) - 1\n")
    assert task(project).get_stale_reason() == "job code changed"
    build(task(project))
    assert read_rows(project / "out") == [('"cat"', "2")]

    (project / "skipped.txt").write_text("the cat\n")
    assert task(project).get_stale_reason() == "skipped.txt grew"


@pytest.mark.parametrize("job_args", ["--letters 2", '{"a": 1}', '"x"', "[[1]]"])
def test_job_args_must_be_a_json_list(job_args, project):
    with pytest.raises(NightmillError, match="--job-args takes a JSON list"):
        task(project, job_args=job_args)


def test_large_input_in_a_child_of_luigi(project):
    (project / "in.txt").write_text(("cat " + "the " * 50 + "\n") * 6000)
    options = "--job", "long.py", "--source", "in.txt", "--dest", "out", "--workers", 2
    done = run_luigi(
        "RunJob", *options, "--job-args", '["--letters", "2"]', "--mappers", 2, cwd=project
    )
    assert done.returncode == 0, done.stderr
    assert read_rows(project / "out") == [('"cat"', "6000")]


def test_a_failure_shows_only_the_jobs_traceback(project):
    (project / "sizes.py").write_text("size = int\n")
    done = run_luigi(
        "RunJob", "--job", "long.py", "--source", "in.txt", "--dest", "out", cwd=project
    )
    said = done.stdout + done.stderr
    assert done.returncode != 0
    assert "in.txt" in said
    assert "sizes.size(word)" in said
    assert "/tasks/" not in said
    assert not (project / "out").exists()
