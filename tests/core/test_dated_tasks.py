"""Templates, Luigi's ranges, and input that arrives late or expires."""

import gzip
import os
import shutil
from datetime import date, datetime, timedelta
from pathlib import Path

import luigi
import pytest
from luigi.tools.range import RangeDaily, RangeHourly

from pipelines.cli import main
from tasks.mapreduce import FreshnessMixin, MapReduceTask
from tests.support import RunError, build, read_output_text, write_file
from tests.support.jobs import SumLines

FIRST_DAY, SECOND_DAY = date(2026, 10, 1), date(2026, 10, 2)


class DaySum(MapReduceTask):
    job = SumLines
    version = luigi.IntParameter(default=1)  # Ranges must find the date although it is not first.
    date = luigi.DateParameter()
    source = "events/{date}"
    dest = "out/{date:%Y/%m/%d}"


class TwoDaySum(MapReduceTask):
    job = SumLines
    date = luigi.DateParameter()
    dest = "two-days/{date}"

    def requires(self):
        return [self.clone(DaySum, date=self.date - timedelta(days)) for days in range(2)]


class DayMarker(luigi.ExternalTask):
    date = luigi.DateParameter()

    def output(self):
        return luigi.LocalTarget(f"events/{self.date}/_READY")


class ReadyDaySum(DaySum):
    def wait_for(self):
        return DayMarker(self.date)


class HourSum(MapReduceTask):
    job = SumLines
    hour = luigi.DateHourParameter()
    source = "events/{hour}"
    dest = "out/{hour}"


class MisspelledSum(DaySum):
    dest = "out/{day}"


def create_range(task_class, first_day, last_day, **options):
    dates = {"start": date(2026, 10, first_day), "stop": date(2026, 10, last_day + 1)}
    return RangeDaily(of=task_class, **dates, **{"days_back": 36_500} | options)


def write_days(*days, age_days=0):
    for day in days:
        write_file(f"events/2026-10-{day:02}/a", f"{day}\n", age_days)


def test_a_late_file_rebuilds_only_its_date_and_what_depends_on_it():
    write_days(1, 2, 3, 4)
    backfill = create_range(TwoDaySum, 2, 4)
    build(backfill)
    assert [read_output_text(f"two-days/2026-10-0{day}") for day in (2, 3, 4)] == [
        "3\n",
        "5\n",
        "7\n",
    ]
    assert build(backfill) == []

    write_file("events/2026-10-02/late", "10\n")
    expected = ["DaySum 2026-10-02", "RangeDaily", "TwoDaySum 2026-10-02", "TwoDaySum 2026-10-03"]
    assert sorted(build(backfill)) == expected
    assert read_output_text("two-days/2026-10-03") == "15\n"


def test_an_hourly_range():
    for hour in (5, 6):
        write_file(f"events/2026-10-01T0{hour}", f"{hour}\n")
    start = datetime(2026, 10, 1, 5)
    build(RangeHourly(of=HourSum, start=start, stop=start.replace(hour=7), hours_back=10**6))
    assert (read_output_text("out/2026-10-01T05"), read_output_text("out/2026-10-01T06")) == (
        "5\n",
        "6\n",
    )


@pytest.mark.parametrize(
    ("task_class", "message"), [(DaySum, "matches no file"), (ReadyDaySum, "missing external")]
)
def test_dates_without_input_fail_but_do_not_starve_the_others(task_class, message):
    write_days(4, 5)
    for day in (4, 5):
        write_file(f"events/2026-10-0{day}/_READY", "")
    with pytest.raises(RunError, match=message):
        build(create_range(task_class, 1, 5, task_limit=2))
    assert sorted(path.name for path in Path("out/2026/10").iterdir()) == ["04", "05"]


def test_a_range_says_what_its_limits_leave_out(luigi_log):
    write_days(1, 2, 3)
    assert build(create_range(DaySum, 1, 3, days_back=10, now=2_000_000_000)) == []
    assert "--days-back 10 allows no date before 2033-05-08" in luigi_log.text
    assert len(build(create_range(DaySum, 1, 3, task_limit=1))) == 2
    assert "leaves 2 incomplete dates for later runs" in luigi_log.text


def test_an_output_serves_its_dependents_after_its_input_and_marker_expire(capsys):
    write_days(1, 2)
    write_file("events/2026-10-01/_READY", "")
    build(DaySum(date=SECOND_DAY), ReadyDaySum(date=FIRST_DAY))
    shutil.rmtree("events")
    assert build(ReadyDaySum(date=FIRST_DAY)) == []
    assert main(["plan", "DaySum", "--date=2026-10-02"]) == 0
    assert "out/2026/10/02 is kept as it is: events/2026-10-02 has" in capsys.readouterr().out


def test_a_day_that_has_partly_expired_keeps_all_its_rows():
    write_file("events/2026-10-01/a", "1\n", age_days=31)
    write_file("events/2026-10-01/b", "2\n", age_days=30)
    write_file("events/2026-10-01/c", "4\n", age_days=29)
    task = DaySum(date=FIRST_DAY)
    build(task)
    Path("events/2026-10-01/c").unlink()  # Retention never removes the newest file first.
    assert build(task) == [task.title]
    Path("events/2026-10-01/a").unlink()
    assert build(task) == []
    assert read_output_text(task.dest) == "3\n"


def test_a_late_file_does_not_replace_an_expired_day_until_it_is_reset():
    write_days(1, age_days=40)
    task = DaySum(date=FIRST_DAY)
    build(task)
    shutil.rmtree("events")
    write_file("events/2026-10-01/late", "10\n")
    with pytest.raises(RunError, match=r"would lose rows.*nightmill reset out/2026/10/01"):
        build(task)
    assert read_output_text(task.dest) == "1\n"
    assert main(["reset", task.dest]) == 0
    build(task)
    assert read_output_text(task.dest) == "10\n"


def test_compressing_an_old_file_is_not_expiry():
    write_days(1, age_days=40)
    build(task := DaySum(date=FIRST_DAY))
    Path("events/2026-10-01/a").unlink()
    Path("events/2026-10-01/a.gz").write_bytes(gzip.compress(b"1\n5\n"))
    build(task)
    assert read_output_text(task.dest) == "6\n"


def test_an_expired_output_does_not_stand_for_other_parameters():
    write_days(1)
    build(DaySum(date=FIRST_DAY))
    shutil.rmtree("events")
    with pytest.raises(RunError, match=r"although version changed.* has expired"):
        build(DaySum(date=FIRST_DAY, version=2))


def test_a_template_names_only_parameters():
    with pytest.raises(RunError, match=r"template 'out/\{day\}'.* parameters are date,"):
        build(MisspelledSum(date=FIRST_DAY))


class DayDownload(luigi.Task):
    date = luigi.DateParameter()

    def output(self):
        return luigi.LocalTarget(f"raw/{self.date}")

    def run(self):
        write_file(self.output().path, Path("remote").read_text())


class DownloadSum(DaySum):
    source = None

    def requires(self):
        return DayDownload(self.date)


def test_a_removed_download_is_fetched_again():
    for content in ("1\n", "2\n"):
        write_file("remote", content)
        build(task := DownloadSum(date=FIRST_DAY))
        assert read_output_text(task.dest) == content
        shutil.rmtree("raw")


class WrappedDaySum(luigi.WrapperTask):
    label = luigi.Parameter(default="")
    day = luigi.DateParameter()

    def requires(self):
        return DaySum(date=self.day)


def test_a_range_of_a_wrapper_task_with_a_named_date_parameter():
    write_days(1, 2)
    build(create_range(WrappedDaySum, 1, 2, param_name="day"))
    assert read_output_text("out/2026/10/02") == "2\n"


class PlainDayReport(DayDownload):
    def requires(self):
        return DaySum(date=self.date)

    def run(self):
        write_file(self.output().path, read_output_text(self.input().path))


def test_a_range_of_ordinary_tasks_says_what_they_leave_stale(luigi_log):
    write_days(1, 2)
    build(backfill := create_range(PlainDayReport, 1, 2))
    build(backfill)
    assert "is complete" not in luigi_log.text
    write_file("events/2026-10-02/late", "10\n")
    build(backfill)
    assert "Luigi will not rebuild DaySum 2026-10-02, which is stale" in luigi_log.text
    build(DaySum(date=SECOND_DAY))
    build(backfill)
    assert "does not have the newer rows of DaySum 2026-10-02" in luigi_log.text


def test_files_of_equal_age_expire_and_later_growth_is_refused():
    for name in "abc":
        write_file(f"events/2026-10-01/{name}", "1\n")
        os.utime(f"events/2026-10-01/{name}", (10**9, 10**9))
    build(task := DaySum(date=FIRST_DAY))
    Path("events/2026-10-01/a").unlink()
    assert build(task) == []
    write_file("events/2026-10-01/b", "1\n5\n")
    with pytest.raises(RunError, match=r"b has new data, but .*a has expired"):
        build(task)
    assert read_output_text(task.dest) == "3\n"


def test_renaming_an_old_file_is_not_expiry():
    write_days(1, age_days=40)
    build(task := DaySum(date=FIRST_DAY))
    Path("events/2026-10-01/a").rename("events/2026-10-01/b")
    assert build(task) == [task.title]


class UndatedSum(MapReduceTask):
    job = SumLines


class SteppedDaySum(DaySum):
    def requires(self):
        return self.step(UndatedSum, "sum")


class DayEvents(DayMarker):
    def output(self):
        return luigi.LocalTarget(f"events/{self.date}/a")


class CopyDayEvents(FreshnessMixin, DayDownload):
    def requires(self):
        return DayEvents(self.date)

    def run(self):
        write_file(self.output().path, Path(self.input().path).read_text())


class CopiedDaySum(DownloadSum):
    def requires(self):
        return CopyDayEvents(self.date)


@pytest.mark.parametrize("task_class", [SteppedDaySum, CopiedDaySum])
def test_input_may_expire_behind_a_step_or_an_ordinary_task(task_class):
    write_days(1)
    build(task := task_class(date=FIRST_DAY))
    shutil.rmtree("events")
    assert build(task) == []
