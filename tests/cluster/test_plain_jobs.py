"""Record-by-record jobs, jar steps and Spark steps."""

import gzip
import tarfile
from pathlib import Path

import pytest

from pipelines import RunJob
from tests.cluster import LIBRARY_JAR, WORD_COUNT_JAR
from tests.cluster.hdfs_files import download_output, write_url
from tests.support import RunError, build, read_counters, read_rows, reference

pytestmark = pytest.mark.cluster

JOBS = Path(__file__).with_name("jobs.py")


def build_job(name, source, dest, engine, *args, **options):
    task = RunJob(
        job=f"{JOBS}:{name}", job_args=args, source=source, dest=dest, engine=engine, **options
    )
    build(task)
    return dest


def read_lines(dest):
    data = b"".join(part.read_bytes() for part in sorted(dest.glob("part-*")))
    return data.split(b"\n")[:-1]


@pytest.mark.parametrize("runner", ["hadoop", "spark", "local[2]"])
def test_a_job_with_every_edge_case_gives_the_embedded_rows(runner, request, bare_python, tmp_path):
    engine = request.getfixturevalue("hadoop" if runner == "hadoop" else "spark")
    (source := tmp_path / "in").mkdir()
    (source / "a,b [1].txt").write_bytes(b"a a a a caf\xe9 the of\nlone\rreturn a\n")
    (source / "c.gz").write_bytes(gzip.compress(b"a b"))
    (tmp_path / "stop.txt").write_text("the")
    (tmp_path / "x.txt").write_text("of")
    with tarfile.open(tmp_path / "archive", "w:gz") as archive:
        archive.add(tmp_path / "x.txt", "x.txt")
    cache = [f"--files={tmp_path}/stop.txt", f"--archives={tmp_path}/archive#more"]
    (conf := tmp_path / "mrjob.conf").write_text("{}")
    settings = {
        "hadoop": [f"--python-bin={bare_python}"],  # A plain job needs no library there.
        "spark": [],
        "local[2]": [f"--conf-path={conf}", "--spark-master=local[2]"],
    }[runner]

    embedded = build_job("EdgeCases", source, tmp_path / "embedded", "embedded", *cache)
    dest = build_job("EdgeCases", source, tmp_path / "out", engine, *cache, *settings, reducers=2)
    assert sorted(read_lines(dest)) == sorted(read_lines(embedded))
    assert read_lines(dest).count(b"c.gz:one two 61=1 62=1 \xe9") == 1
    counter_values = read_counters(dest)
    assert counter_values["edge_cases.lines"] == 3
    assert (counter_values["combine_input_records"], counter_values["combine_output_records"]) == (
        9,
        5,
    )
    assert counter_values["shuffle_records"] == 5 + 5
    assert counter_values["shuffle_bytes"] > 0


def test_a_map_only_job_on_hdfs_counts_a_retried_task_once(cluster, hdfs, tmp_path):
    data = [b"z no tab", b"ends in a tab\t", b"", b"\tbegins with one", b"a\tb\tc", b"caf\xe9"]
    source = write_url(f"{hdfs}/my logs/a,b [1]{{x}}.log", b"\n".join(data))
    write_url(f"{hdfs}/my logs/a,b 1x.log", "what the name would match as a glob")
    dest = download_output(build_job("Echo", source, f"{hdfs}/out", cluster), tmp_path / "out")
    assert read_lines(dest) == data
    assert (
        read_counters(dest)["echo.lines"] == read_counters(dest)["map_input_records"] == len(data)
    )
    if cluster == "hadoop":
        assert read_counters(dest)["hadoop.failed_map_tasks"] == 1
        assert read_counters(dest)["hadoop.launched_reduce_tasks"] == 0


def test_the_traceback_of_a_task_reaches_the_user(cluster, tmp_path, monkeypatch):
    monkeypatch.delenv("HADOOP_LOG_DIR")  # As on a real cluster, whose logs are elserunner.
    (source := tmp_path / "in.txt").write_text("x\n")
    with pytest.raises(RunError) as failure:
        build_job("Broken", source, tmp_path / "out", cluster)
    message = str(failure.value)
    assert message.startswith(f"The mapper of Broken (step 1, reading {source}) failed")
    assert 'yield line, 1 / len(line.strip("x"))' in message
    assert message.endswith("ZeroDivisionError: division by zero")
    assert not (tmp_path / "out").exists()


def test_a_stray_byte_on_hdfs_fails_a_text_job(cluster, hdfs, tmp_path):
    source = write_url(f"{hdfs}/in", b"a\ncaf\xc3\xa9 \xff\n")
    with pytest.raises(RunError, match=f"^{source}, .* is not utf-8 text.*--encoding"):
        build_job("Broken", source, tmp_path / "out", cluster)


def test_java_and_python_steps_chain(hadoop, tmp_path):
    (source := tmp_path / "in.txt").write_text(prose := reference.generate_prose(3))
    jars = [f"--jar={WORD_COUNT_JAR}", f"--libjars={LIBRARY_JAR}"]
    dest = build_job("JavaThenPython", source, tmp_path / "out", hadoop, *jars)
    assert read_rows(dest) == sorted(
        (w, str(2 * n)) for w, n in reference.count_words(prose).items()
    )
    assert (dest / "part-00000").read_bytes() == b""


def test_a_jar_step_has_hadoops_own_byte_counts(hadoop, tmp_path):
    (source := tmp_path / "in.txt").write_text("to be or not to be\n")
    counter_values = read_counters(
        build_job("Java", source, tmp_path / "out", hadoop, f"--jar={WORD_COUNT_JAR}")
    )
    # A record is a length byte, the word and an int. The shuffle adds 2 to each, and 6 in all.
    assert counter_values["map_output_bytes"] == 6 * (1 + 4) + len("tobeornottobe")
    assert counter_values["shuffle_bytes"] == 4 * (1 + 4 + 2) + len("tobeornot") + 6


def test_mapper_raw_gets_whole_files(hadoop, tmp_path):
    (source := tmp_path / "my file").write_bytes(b"\0\r\n\xff")
    assert read_rows(build_job("WholeFiles", source, tmp_path / "out", hadoop)) == [
        (str(source), "000d0aff")
    ]


def test_a_spark_step(spark, tmp_path):
    (source := tmp_path / "in.txt").write_text("a\nb\n")
    assert read_rows(build_job("Shout", source, tmp_path / "out", spark)) == [("A",), ("B",)]


def test_what_an_engine_would_misread_is_refused(spark, hdfs, tmp_path):
    source = write_url(f"{hdfs}/in.xz", b"never read")
    with pytest.raises(RunError, match=r"Hadoop cannot read .*in\.xz"):
        build_job("Broken", source, tmp_path / "out", "hadoop")
    with pytest.raises(RunError, match="Use --engine hadoop"):
        build_job("WholeFiles", source, tmp_path / "out", spark)
