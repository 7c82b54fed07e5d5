import sys

import pytest

from tasks.errors import JobError, NightmillError
from tasks.jobcode.loader import JobCode, compute_code_digest
from tests.support.engines import write_job

ONE = "class One(MRJob):\n    def mapper(self, _, line): yield line, 1\n"
TWO = ONE + "class Two(One): pass\n"


@pytest.fixture(autouse=True)
def restore_sys_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("job_name", ["my-job.py", "my-job.py:One", "my-job", "my-job:One"])
def test_ways_to_name_a_job(job_name, tmp_path, monkeypatch):
    write_job(tmp_path / "my-job.py", ONE)
    monkeypatch.chdir(tmp_path)
    code = JobCode.of(job_name)
    assert code == JobCode(tmp_path, "my-job", "One") == JobCode.of(code.load())


def test_the_job_that_the_file_runs_is_chosen(tmp_path):
    path = write_job(tmp_path / "job.py", TWO + "if __name__ == '__main__': Two.run()")
    assert JobCode.of(path).name == "Two"


def test_a_script_in_a_package_still_imports_its_neighbours(tmp_path):
    path = write_job(tmp_path / "kit/job.py", "import neighbour\n" + ONE)
    for name in ("__init__.py", "neighbour.py"):
        (tmp_path / "kit" / name).touch()
    assert set(JobCode.of(path).list_modules()) == {"job", "neighbour"}


@pytest.mark.parametrize(
    ("body", "job_name", "message"),
    [
        ("", "job.py", "job.py defines no subclass"),
        (TWO, "job.py", r"several jobs: One, Two\. Name one, as in .*job.py:Two"),
        (TWO, "job.py:Three", "no job class Three. It has: One, Two"),
        ("print 'old'", "job.py:One", "job.py, line 4, is not valid Python 3.*\n.*print 'old'"),
        ("import not_there", "job.py", r'last\):\n  File ".*job.py", line 4.*\n.*\n.*not_there'),
        (ONE, "other.py", "no Python file .*other.py"),
        (ONE, "no.such:Job", "no module no.such.*PYTHONPATH"),
    ],
)
def test_an_invalid_job_is_named(body, job_name, message, tmp_path, monkeypatch):
    write_job(tmp_path / "job.py", body)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NightmillError, match=message):
        JobCode.of(job_name).load()


@pytest.mark.parametrize("name", ["random.py", "tasks.py", "job.v2.py"])
def test_a_file_that_cannot_be_imported_by_its_name(name, tmp_path):
    with pytest.raises(NightmillError, match="Rename the file"):
        JobCode.of(write_job(tmp_path / name, ONE))


def test_bad_arguments_are_a_message_and_a_bug_is_a_traceback(tmp_path):
    with pytest.raises(NightmillError, match=r"^Bad arguments for One: .*--nope$"):
        JobCode.of(write_job(tmp_path / "job.py", ONE)).create(["--nope"])
    buggy = write_job(tmp_path / "buggy.py", ONE + "    def configure_args(self): int('x')")
    with pytest.raises(JobError, match="in configure_args"):
        JobCode.of(buggy).create([])


def test_jobs_and_helpers_of_one_name_are_kept_apart(tmp_path):
    codes = {}
    for directory in ("east", "west"):
        path = write_job(tmp_path / directory / "job.py", f"import helper\n{ONE}    at = helper.AT")
        (tmp_path / directory / "helper.py").write_text(f"AT = {directory!r}")
        codes[directory] = JobCode.of(path)
    assert [codes[directory].load().at for directory in ("east", "west", "east")] == [
        "east",
        "west",
        "east",
    ]
    (tmp_path / "east/helper.py").write_text("AT = 'edited'")
    assert codes["east"].load().at == "edited"


def test_the_digest_follows_code_but_not_comments_and_imports_nothing(tmp_path):
    code = JobCode.of(write_job(tmp_path / "job.py", "import kit.deep\nraise OSError") + ":One")
    helper = tmp_path / "kit/deep.py"
    helper.parent.mkdir()

    def compute_digests(source):
        helper.write_text(source)
        return code.compute_digest(), compute_code_digest(helper)

    first = compute_digests("x = 1")
    assert compute_digests('"""Words."""\nx = (1)  # More words.') == first
    assert not set(compute_digests("x = 2")) & set(first)


def test_the_job_files_are_listed(tmp_path, monkeypatch):
    job = """
        class Ships(MRJob):
            FILES, DIRS, ARCHIVES, LIBJARS = ["f#alias"], ["d"], ["a.zip"], ["lib.jar", "/node.jar"]

            def configure_args(self):
                super().configure_args()
                self.add_file_arg("--table")

            def steps(self):
                return [JarStep("step.jar"), JarStep("s3://bucket/other.jar")]
        """
    code = JobCode.of(write_job(tmp_path / "job.py", job))
    (tmp_path / "d/__pycache__").mkdir(parents=True)
    names = ["a.zip", "d/inner", "f", "lib.jar", "more", "step.jar", "table"]
    for name in (*names, "d/__pycache__/x.pyc", "unrelated"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    assert code.list_job_files(["--table=table", "--files=more"]) == [tmp_path / n for n in names]
    with pytest.raises(NightmillError, match=r"Ships needs .*gone, which does not exist"):
        code.list_job_files(["--table=gone"])
