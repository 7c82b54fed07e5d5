"""What holds for a plain job on every engine that runs on this machine."""

import bz2
import gzip
import lzma
import os
import subprocess
import sys
import tempfile
import zipfile
from compression import zstd
from pathlib import Path

import pytest

from tasks.engines.runners.launcher import BUNDLE_DIRECTORY, LAUNCHER, write_bundle, write_launcher
from tasks.errors import JobError, NightmillError
from tasks.formats.files import FileRange
from tasks.jobcode.loader import JobCode
from tests.support import LOCAL_ENGINES, ROOT
from tests.support.engines import run_job, write_job
from tests.support.web import web_server

__all__ = ["web_server"]
WORDS = "mrjob.examples.mr_word_freq_count"
BY_FILE = "mrjob.examples.mr_count_lines_by_file"
# `local` shares its reading of input with `inline`, and is slow to start.
in_process = pytest.mark.parametrize("engine", ["embedded", "inline"])


@pytest.fixture
def packaged_job(tmp_path):
    job = """
        from . import shapes
        import loud

        class Shout(MRJob):
            def mapper(self, _, line):
                yield shapes.wrap(loud.shout(line)), 1
        """
    path = write_job(tmp_path / "code/kit/shout.py", job)
    (tmp_path / "code/kit/__init__.py").touch()
    (tmp_path / "code/kit/shapes.py").write_text("def wrap(x): return f'<{x}>'")
    (tmp_path / "code/loud.py").write_text("shout = str.upper")
    return path


def test_a_job_in_a_package_with_helpers_and_no_main_block(engine, packaged_job, tmp_path):
    assert run_job(engine, packaged_job, [b"hi\n"], tmp_path).lines == ['"<HI>"\t1']


def test_the_bundle_is_all_that_a_bare_python_needs(packaged_job, tmp_path):
    code = JobCode.of(packaged_job)
    write_launcher(code, tmp_path, is_remote=True)
    with zipfile.ZipFile(write_bundle(code, tmp_path)) as bundle:
        bundle.extractall(tmp_path / BUNDLE_DIRECTORY)
        assert {str(path.relative_to(ROOT)) for path in ROOT.glob("tasks/**/*.so")} <= {
            *bundle.namelist()
        }
    (tmp_path / "code").rename(tmp_path / "gone")
    command = [sys.executable, "-IS", LAUNCHER, "--mapper"]
    result = subprocess.run(command, cwd=tmp_path, input=b"hi\n", capture_output=True)
    assert (result.stdout, result.stderr) == (b'"<HI>"\t1\n', b"")


def test_counters(engine, tmp_path):
    job = """
        import sys

        class Count(MRJob):
            def mapper(self, _, line):
                self.increment_counter("lines", "seen, all")
                print("reporter:counter:lines,by hand,2", file=sys.stderr)
                for word in line.split():
                    yield word, 1

            def reducer(self, word, counts):
                yield word, sum(counts)

            combiner = reducer
        """
    output = run_job(engine, write_job(tmp_path / "count.py", job), [b"a bb a\na\n"], tmp_path)
    assert output.lines == ['"a"\t3', '"bb"\t1']
    assert output.counters == {
        "map_input_records": 2,
        "map_output_records": 4,
        "map_output_bytes": 25,
        "combine_input_records": 4,
        "combine_output_records": 2,
        "shuffle_records": 2,
        "shuffle_bytes": 13,
        "reduce_output_records": 2,
        "lines.seen; all": 2,
        "lines.by hand": 4,
    }


def test_a_name_with_glob_characters_is_read_once_and_known_to_the_job(engine, tmp_path):
    path = tmp_path / "my logs/a,b [1].log"
    path.parent.mkdir()
    path.write_text("x\ny")
    (path.parent / "a,b 1.log").write_text("z\n")
    assert run_job(engine, BY_FILE, [path], tmp_path).lines == [f'"file://{path}"\t2']


@in_process
@pytest.mark.parametrize(
    ("name", "data", "encoding"),
    [
        ("a.gz", gzip.compress(b"a\n") + gzip.compress("é".encode()), "utf-8"),
        ("a.bz2", bz2.compress(b"a\n") + bz2.compress("é".encode()), "utf-8"),
        ("a.xz", lzma.compress("a\né".encode()), "utf-8"),
        ("a.zst", zstd.compress("a\né".encode()), "utf-8"),
        ("marked", "a\r\né\r\n".encode("utf-8-sig"), "utf-8"),
        ("wide", "a\r\né\r\n".encode("utf-16"), "utf-16"),
        ("wide", "\ufeffa\né\n".encode("utf-16-be"), "utf-16-be"),
        ("mac", "a\né".encode("mac-roman"), "mac-roman"),
        ("carriage returns", "a\ré\r".encode(), "utf-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_stored_forms(engine, name, data, encoding, tmp_path):
    (tmp_path / name).write_bytes(data)
    job = "class Echo(MRJob):\n  def mapper(self, _, line): yield line, 1"
    job = write_job(tmp_path / "echo.py", job)
    output = run_job(engine, job, [tmp_path / name], tmp_path, encoding=encoding, mappers=3)
    assert output.lines == ['"a"\t1', '"\\u00e9"\t1']


@in_process
@pytest.mark.parametrize(
    ("name", "data", "encoding", "message"),
    [
        ("cut.gz", gzip.compress(b"a b c\n" * 99)[:-12], "utf-8", "Cannot read .*cut.gz"),
        ("wide.txt", "a\n".encode("utf-16"), "utf-8", "wide.txt is not utf-8 .* --encoding"),
        ("high.txt", b"\xe9\n", "ascii", "high.txt, line 1, is not ascii .* --encoding"),
        ("stray", b"a\ncaf\xc3\xa9 \xff\n", "utf-8", "stray, line 2, is not utf-8 .* --encoding"),
    ],
    ids=["cut", "wide", "high", "stray"],
)
def test_unreadable_input_is_named(engine, name, data, encoding, message, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(NightmillError, match=message):
        run_job(engine, WORDS, [tmp_path / name], tmp_path, encoding=encoding)


@in_process
def test_a_url_reaches_the_job_without_its_query(engine, web_server, tmp_path):
    job = """
        import os

        class Leaks(MRJob):
            def mapper(self, _, line):
                yield line, [value for value in os.environ.values() if "a.log" in value]
                assert line
        """
    job = write_job(tmp_path / "leaks.py", job)
    (web_server.directory / "a.log").write_text("x\n")
    url = FileRange(f"{web_server.url}/a.log?token=s3cret", 2)
    [line] = run_job(engine, job, [url], tmp_path).lines
    assert f'"{web_server.url}/a.log?redacted-' in line
    (web_server.directory / "a.log").write_text("\n")
    with pytest.raises(JobError, match=r"reading http://.*/a\.log") as failure:
        run_job(engine, job, [url], tmp_path)
    assert "s3cret" not in line + str(failure.value)


@in_process
def test_a_byte_protocol_gets_the_stored_bytes(engine, tmp_path):
    job = """
        class Bytes(MRJob):
            INPUT_PROTOCOL = OUTPUT_PROTOCOL = BytesValueProtocol

            def mapper(self, _, line):
                yield None, line
        """
    data = b"caf\xc3\xa9 \xff\n"
    assert run_job(engine, write_job(tmp_path / "raw.py", job), [data], tmp_path).parts == [data]


@pytest.mark.parametrize(
    ("engine", "call", "message"),
    [
        *((engine, "_exit(0)", r"called os\._exit\(0\)") for engine in LOCAL_ENGINES),
        ("embedded", "sys.exit(0)", "SystemExit"),
        ("local", "posix._exit(0)", "exited with status 0 before the task was finished"),
    ],
)
def test_a_mapper_that_exits_has_failed(engine, call, message, tmp_path):
    job = f"import posix, sys\nfrom os import _exit\nclass Exits(MRJob):\n def mapper(*_): {call}"
    with pytest.raises(JobError, match=f"(?s)The mapper of Exits.*{message}"):
        run_job(engine, write_job(tmp_path / "exits.py", job), [b"x"], tmp_path)


@pytest.mark.parametrize("inputs", [[], [b""]])
def test_no_input_gives_an_empty_part(engine, inputs, tmp_path):
    assert run_job(engine, WORDS, inputs, tmp_path).parts == [b""]


@in_process
def test_mappers_and_reducers(engine, tmp_path):
    text = "".join(f"w{number:03}\n" for number in range(300)).encode()
    per_mapper = run_job(engine, "mrjob.examples.mr_count_lines_wrong", [text], tmp_path, mappers=3)
    assert per_mapper.lines == ["null\t100"] * 3
    output = run_job(engine, WORDS, [text], tmp_path, mappers=7, reducers=4)
    assert len(output.parts) == 4
    assert output.lines == [f'"w{number:03}"\t1' for number in range(300)]
    own_setting = ["-D", "mapreduce.job.reduces=1"]
    assert len(run_job(engine, WORDS, [text], tmp_path, own_setting, reducers=4).parts) == 1


def test_mapper_raw_gets_each_file_whole(engine, tmp_path):
    job = """
        class Whole(MRJob):
            def mapper_raw(self, path, uri):
                with open(path) as file:
                    yield uri.rpartition("/")[2], file.read()
        """
    (tmp_path / "a b").write_text("1\n2")
    (tmp_path / "c.gz").write_bytes(gzip.compress(b"3"))
    inputs = [tmp_path / "a b", tmp_path / "c.gz"]
    output = run_job(engine, write_job(tmp_path / "whole.py", job), inputs, tmp_path, mappers=5)
    assert output.lines == ['"a b"\t"1\\n2"', '"c.gz"\t"3"']


FAILING = """
    from tasks.errors import NightmillError

    class Failing(MRJob):
        def mapper(self, _, line):
            if line == "invalid":
                raise NightmillError("Repair café,\\nplease.")
            yield line, 1 / len(line)
    """


def test_an_exception_shows_the_jobs_traceback_and_the_input(engine, tmp_path):
    job = write_job(tmp_path / "failing.py", FAILING)
    (tmp_path / "bad.txt").write_text("a\n\n")
    with pytest.raises(JobError) as failure:
        run_job(engine, job, [b"fine\n", tmp_path / "bad.txt"], tmp_path)
    lines = str(failure.value).splitlines()
    assert lines[0] == f"The mapper of Failing (step 1, reading {tmp_path}/bad.txt) failed:"
    assert [line for line in lines if "File" in line] == [f'  File "{job}", line 11, in mapper']
    assert lines[-1] == "ZeroDivisionError: division by zero"


def test_a_message_for_the_user_arrives_as_it_is(engine, tmp_path):
    with pytest.raises(NightmillError) as failure:
        run_job(engine, write_job(tmp_path / "failing.py", FAILING), [b"invalid"], tmp_path)
    assert (failure.type, str(failure.value)) == (NightmillError, "Repair café,\nplease.")


def test_commands(tmp_path):
    grep = "mrjob.examples.mr_grep"
    assert run_job("embedded", grep, [b"ab\ncd\n"], tmp_path, ["-e", "c"]).lines == ["cd"]
    with pytest.raises(NightmillError, match=r"runs a command.*--engine local"):
        run_job("inline", grep, [b"ab\n"], tmp_path, ["-e", "c"])
    job = "class Broken(MRJob):\n  def mapper_cmd(self): return 'sh -c \"echo oh >&2; exit 3\"'"
    with pytest.raises(JobError, match=r"(?s)mapper of Broken .*status 3.*\noh"):
        run_job("local", write_job(tmp_path / "broken.py", job), [b"a\n"], tmp_path)


def test_a_jar_step_needs_hadoop(engine, tmp_path):
    with pytest.raises(NightmillError, match=r"Step 1 .* is a jar\. Use --engine hadoop"):
        run_job(engine, "mrjob.examples.mr_jar_step_example", [b"a\n"], tmp_path)


def test_mrjob_conf_is_honoured_and_leaves_no_lock(tmp_path, monkeypatch):
    (tmp_path / "mrjob.conf").write_text(
        "runners: {local: {setup: [export B=2], cmdenv: {A: '1'}}, inline: {cmdenv: {A: '3'}}}"
    )
    monkeypatch.setenv("MRJOB_CONF", str(tmp_path / "mrjob.conf"))
    job = (
        "import os\nclass Env(MRJob):\n  def mapper(self, *_): yield os.getenv('A'), os.getenv('B')"
    )
    job = write_job(tmp_path / "env.py", job)
    locks = set(Path("/tmp").glob("wrapper.lock.nightmill*"))
    assert run_job("local", job, [b"x"], tmp_path).lines == ['"1"\t"2"']
    assert run_job("embedded", job, [b"x"], tmp_path).lines == ['"3"\tnull']
    assert set(Path("/tmp").glob("wrapper.lock.nightmill*")) == locks


@in_process
def test_the_process_is_left_as_it_was(engine, tmp_path, monkeypatch):
    job = """
        class Lazy(MRJob):
            FILES = ["lib/shipped.py"]

            def mapper(self, *_):
                import shipped
                yield shipped.VERSION, 1
        """
    job = write_job(tmp_path / "lazy.py", job)
    for name in ("lib", "tmp"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    before = os.getcwd(), dict(os.environ)
    for version in (1, 2):
        (tmp_path / "lib/shipped.py").write_text(f"VERSION = {version}")
        assert run_job(engine, job, [b"x"], tmp_path).lines == [f"{version}\t1"]
    assert (os.getcwd(), dict(os.environ)) == before
    assert not list((tmp_path / "tmp").iterdir())


def test_a_frame_job_that_exits_has_failed(tmp_path):
    job = """
        import os
        from tasks.jobs.frame import FrameJob

        class Exits(FrameJob):
            def map(self, records):
                os._exit(0)
        """
    with pytest.raises(JobError, match=r"called os\._exit\(0\)"):
        run_job("embedded", write_job(tmp_path / "exits.py", job), [b"x"], tmp_path)
