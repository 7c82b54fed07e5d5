"""A real scheduler, seen through HTTP and Chromium.

Its history is not that of the runs, as if another user had started them.
"""

import datetime
import http.client
import os
import re
import signal
import socket
import subprocess
import urllib.request
from contextlib import closing
from pathlib import Path
from urllib.error import HTTPError

import luigi
import psutil
import pytest
from playwright.sync_api import expect

import pipelines
from tasks.monitoring.model import Attempt, Status, TaskEntry
from tasks.monitoring.sender import RunSender
from tasks.monitoring.store import RunFilter, RunStore
from tests.monitoring import sample_tasks as samples
from tests.monitoring.entries import DAY, make_run
from tests.support import BIN, wait_until
from tests.support.browser import is_external, open_page
from tests.support.scheduler import SchedulerProcess, open_url

MARKUP = "<img src=x onerror=alert(1)>\"'</pre>"


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scheduler")
    (directory / "luigi.cfg").write_text("[scheduler]\nrecord_task_history = true\n")
    with SchedulerProcess(directory, cwd=directory) as scheduler:
        yield scheduler
    assert (directory / f"nightmill/scheduler-{scheduler.port}.pickle").exists()


@pytest.fixture(scope="module")
def shared_page():
    with open_page() as page:
        yield page


@pytest.fixture
def page(shared_page):
    """A page that must make no external request, raise no error and open no dialog."""
    page, problems = shared_page, []
    page.set_viewport_size({"width": 1280, "height": 900})
    page.on("request", lambda request: is_external(request.url) and problems.append(request.url))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: problems.append(dialog.message) or dialog.dismiss())
    yield page
    page.goto("about:blank")
    assert problems == []


def get_status_code(url, data=None, **headers):
    try:
        with open_url(urllib.request.Request(url, data, headers)) as response:
            return response.status
    except HTTPError as error:
        with error:
            return error.code


def find_task(scheduler, family):
    tasks = scheduler.call("task_list").values()
    return max((task for task in tasks if task["name"] == family), key=lambda t: t["last_updated"])


def test_only_loopback_is_served(scheduler):
    sockets = psutil.Process(scheduler.process.pid).net_connections()
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
    for path in ("/runs", "/api/task_list", "/static/visualiser/js/luigi.js", "/history"):
        hosts = ("localhost:9", "[::1]", "example.test", "127.0.0.1.example.test")
        codes = [get_status_code(scheduler.url + path, Host=host) for host in hosts]
        assert codes == [200, 200, 403, 403]


def test_invalid_requests_are_refused(scheduler):
    paths = ("/runs/none", "/runs/pipelines/none", "/runs?since=soon", "/runs?before=x")
    assert [get_status_code(scheduler.url + path) for path in paths] == [404, 404, 400, 400]
    url = f"{scheduler.url}/api/record_run"
    assert get_status_code(url, b"data={}") == 400
    assert get_status_code(url, b"data={}", Origin="http://example.test") == 403
    second = subprocess.run(scheduler.command, capture_output=True, text=True)
    assert (second.returncode, "is in use" in second.stderr) == (1, True)


def test_pages_show_health_keep_text_as_text_and_fit_a_phone(scheduler, page):
    sender = RunSender(scheduler.url)
    for age, day in ((6, 1), (5, 2), (4, 4), (3, 5)):
        run = make_run(age * DAY, input_records=day, pipeline_name="Stopped")
        status = Status.FAILED if day == 2 else Status.SUCCEEDED
        task = TaskEntry(0, "Daily", "Daily", status, date=f"2026-10-0{day}")
        assert sender.send(sender.encode(run, [task]))
    text = MARKUP + "long" * 50
    fields = dict.fromkeys(("task", "pipeline_name", "target", "cause", "command", "user"), text)
    run = make_run(60, Status.FAILED, pipeline_id="markup", **fields)
    attempts = [Attempt(run.started, run.updated, Status.FAILED, text, text)]
    task = TaskEntry(
        0, text, text, Status.FAILED, text, [], text, "2026-10-02", attempts, {text: 1}
    )
    task.error, task.tracking_url = text, "javascript:alert(1)"
    assert sender.send(sender.encode(run, [task]))

    def check_page():
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        assert page.locator("main img, a[href^=javascript]").count() == 0

    page.goto(scheduler.url)
    page.get_by_role("link", name="Run History").click()
    page.set_viewport_size({"width": 320, "height": 700})
    expect(page.locator("#pipelines .row", has_text=MARKUP)).to_contain_text("failing")
    stopped = page.locator("#pipelines .row", has_text="Stopped")
    expect(stopped).to_contain_text("No run for 3 d; usually every 24 h.")
    check_page()

    stopped.get_by_role("link", name="Stopped").click()
    expect(page.locator("#calendars .totals span")).to_have_text(
        ["3 built", "1 failed", "4 missing"]
    )
    heights = page.locator("#chart-input_records i").evaluate_all("e => e.map(i => i.style.height)")
    assert heights == ["20%", "40%", "80%", "100%"]
    check_page()

    page.goto(f"{scheduler.url}/runs")
    page.get_by_label("Search").fill(MARKUP)
    page.get_by_label("Status").select_option("failed")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("#history a.row")).to_have_count(1)
    page.locator("#history a.row").click()
    page.locator(".dag a").click()
    expect(page.locator("#task-0 .details")).to_be_visible()
    for section in ("#cause", "#dag", "#timeline", "#counters", "#rerun"):
        expect(page.locator(section)).to_contain_text(MARKUP)
    check_page()

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light


def test_a_run_page_updates_across_a_kill_of_the_scheduler(scheduler, page, start_run):
    process = start_run("AfterGate", scheduler=scheduler, gated=True)
    page.goto(f"{scheduler.url}/runs?q=AfterGate")
    page.locator("#history a.row").click()
    expect(page.locator("#task-1 .status")).to_have_text("40%")
    page.locator("#task-1 summary").click()
    expect(page.get_by_role("link", name=samples.TRACKING_URL)).to_be_visible()

    scheduler.process.kill()
    scheduler.process.wait()
    expect(page.locator("#offline")).to_be_visible()
    scheduler.start()
    expect(page.locator("#offline")).to_be_hidden()
    process.terminate()
    expect(page.locator("#timeline .status")).to_have_text(["succeeded", "interrupted", "not run"])
    expect(page.get_by_role("link", name=samples.TRACKING_URL)).to_be_visible()


@pytest.mark.parametrize(("signal_number", "workers"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_a_rerun_starts_at_once_after_a_signal(
    scheduler, start_run, list_runs, signal_number, workers
):
    name = f"signal-{workers}"
    process = start_run(
        "GatedMarker", "--name", name, "--workers", workers, scheduler=scheduler, gated=True
    )
    process.send_signal(signal_number)
    assert "Interrupted" in process.communicate()[1]
    assert list_runs()[0]["status"] == "interrupted"
    Path("gate").unlink()
    assert luigi.build([samples.GatedMarker(name)], scheduler_url=scheduler.url)
    assert Path(name).exists()


def test_luigid_shows_the_current_attempt_of_a_job(scheduler, page, start_run):
    def run_job(text):
        Path("in").write_text(text)
        luigi.build([samples.GatedJob(source="in", dest="out")], scheduler_url=scheduler.url)
        task = find_task(scheduler, "GatedJob")
        return task["status"], task["progress_percentage"], task["status_message"]

    def click_button(title):
        page.goto("about:blank")
        page.goto(scheduler.url)
        page.locator("#taskTable tr", has_text="GatedJob").get_by_title(title).click()

    assert run_job("a\nb\n")[:2] == ("DONE", 100)
    click_button("Status message")
    expect(page.locator("#statusMessageModal")).to_contain_text("map_input_records: 2")
    expect(page.locator("#statusMessageModal")).to_contain_text("<i>own</i>: 1")

    status, percentage, message = run_job("raise\n")
    assert (status, percentage != 100, message) == ("FAILED", True, None)
    click_button("Show error")
    expect(page.locator("#errorModal")).to_contain_text("ValueError: <b>bad</b> line")

    Path("in").write_text("repaired\n")
    process = start_run("GatedJob", "--source=in", "--dest=out", scheduler=scheduler, gated=True)
    wait_until(lambda: find_task(scheduler, "GatedJob")["progress_percentage"])
    assert re.fullmatch(
        r"Running for 0:00:\d\d", find_task(scheduler, "GatedJob")["status_message"]
    )
    Path("gate").unlink()
    assert process.wait() == 0
    assert Path("out/part-00000").read_text() == "repaired\n"


def test_luigid_labels_graph_nodes_with_titles(scheduler, page):
    Path("log").write_text("1\ta\t/\n")
    task = pipelines.ReduceJoin(first="log", second="log", dest="<img src=x onerror=alert(1)>")
    luigi.build([task], scheduler_url=scheduler.url)
    page.goto(
        f"{scheduler.url}/static/visualiser/index.html#tab=graph&taskId={task.task_id}&hideDone=0"
    )
    labels = page.locator("#graphPlaceholder svg text")
    for title in ("TagClients first", "TagClients second"):
        expect(labels.filter(has_text=title)).to_have_count(1)
    page.get_by_role("link", name="Task List").click()
    expect(page.locator("#taskTable tr", has_text="ReduceJoin")).to_contain_text("<img src=x")


def test_the_scheduler_users_own_run_is_listed_once(scheduler, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(scheduler.state_home))
    luigi.build([samples.DatedMarker(datetime.date(2026, 1, 1))], scheduler_url=scheduler.url)
    with RunStore() as store:
        assert [run.status for run in store.list_runs(RunFilter(text="DatedMarker"))] == [
            "succeeded"
        ]


@pytest.mark.skipif(os.geteuid() != 0, reason="connecting as another user takes root")
def test_another_user_sees_only_runs_that_used_the_scheduler(scheduler):
    private, shared = (make_run(pipeline_id="mixed", uses_scheduler=used) for used in (False, True))
    with RunStore(scheduler.state_home / "nightmill") as store:
        for run in (private, shared):
            store.save(run, [])

    def list_visible_runs(path, user_id):
        client = http.client.HTTPConnection("127.0.0.1", scheduler.port)
        os.seteuid(user_id)
        try:
            client.sock = socket.socket()
        finally:
            os.seteuid(0)
        with closing(client):
            client.sock.connect((client.host, client.port))
            client.request("GET", path)
            response = client.getresponse()
            text = response.read().decode()
        return response.status, [run for run in (private, shared) if f"/runs/{run.id}" in text]

    for path in ("/runs", "/runs/pipelines/mixed"):
        assert list_visible_runs(path, 0) == (200, [private, shared])
        assert list_visible_runs(path, 65534) == (200, [shared])
    assert list_visible_runs(f"/runs/{private.id}", 65534) == (404, [])


def test_a_stock_luigid_works_and_an_absent_one_is_recorded(tmp_path, start_run, list_runs):
    stock = SchedulerProcess(tmp_path)
    stock.command = [BIN / "luigid", "--address=127.0.0.1", f"--port={stock.port}"]
    stock.command += [f"--state-path={tmp_path}/luigid.pickle", f"--logdir={tmp_path}"]
    with stock:
        process = start_run("AfterGate", scheduler=stock)
        assert (process.communicate()[1], process.returncode) == ("", 0)
    Path("luigi.cfg").write_text("[core]\nrpc-retry-attempts = 1\n")
    assert "No Luigi scheduler answers" in start_run("Marker", scheduler=stock).communicate()[1]
    refused, succeeded = list_runs()
    assert (refused["status"], succeeded["status"]) == ("failed", "succeeded")
    assert "No Luigi scheduler answers" in refused["cause"]
