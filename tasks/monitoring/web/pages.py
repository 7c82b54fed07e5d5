"""The request handlers under `/runs`."""

import json
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, override
from urllib.parse import urlencode

import jinja2
from tornado.web import HTTPError, RequestHandler, StaticFileHandler

from tasks.errors import NightmillError
from tasks.monitoring import formatting
from tasks.monitoring.health import get_pipeline_health, list_pipeline_health
from tasks.monitoring.model import FAILURE_STATUSES, RunEntry, Status, TaskEntry
from tasks.monitoring.store import DAY_SECONDS, Retention, RunFilter, RunStore
from tasks.monitoring.web import dag
from tasks.monitoring.web.calendars import build_calendars
from tasks.monitoring.web.peers import is_other_user
from tasks.runtime.terminal import escape_unprintable

RUNS_PER_PAGE = 50
MAX_CHART_RUNS = 90
MAX_TASK_ROWS = 200
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
)
STATUS_FILTERS: dict[str, tuple[Status, ...]] = {
    "": (),
    "failed": FAILURE_STATUSES,
    "running": (Status.RUNNING,),
    "succeeded": (Status.SUCCEEDED,),
}


def list_routes() -> list[Any]:
    """Return the Tornado routes of the run history."""
    return [
        (r"/runs/?", RunListHandler),
        (r"/runs/static/(.*)", StaticFileHandler, {"path": Path(__file__).with_name("static")}),
        (r"/runs/pipelines/(\w+)", PipelineHandler),
        (r"/runs/([\w-]+)", RunHandler),
        (r"/api/record_run", RecordRunHandler),
    ]


class PageHandler(RequestHandler):
    """Base class of the pages. Subclasses set `template` and implement `get_context`."""

    template: str

    def get_context(self, store: RunStore, *path_arguments: str) -> dict[str, Any]:
        """Return the template's variables, or raise HTTPError."""
        raise NotImplementedError

    @override
    def set_default_headers(self) -> None:
        self.set_header("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        self.set_header("Cache-Control", "no-cache")
        self.set_header("Referrer-Policy", "no-referrer")

    def get(self, *path_arguments: str) -> None:
        with RunStore() as store:  # For each request, so that the user can delete the file.
            store.mark_killed_runs()
            connection: Any = self.request.connection
            if is_restricted := is_other_user(connection.stream.socket):
                store.hide_private_runs()
            context = self.get_context(store, *path_arguments)
        self._render(self.template, context | {"is_restricted": is_restricted})

    @override
    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs["exc_info"][1] if "exc_info" in kwargs else None
        cause = error if isinstance(error, NightmillError) else getattr(error, "__cause__", None)
        message = str(cause) if isinstance(cause, NightmillError) else ""
        self._render(
            "error.html", {"code": status_code, "reason": self._reason, "message": message}
        )

    def get_url(self, **changes: object) -> str:
        """Return this page's query string with `changes`."""
        query = {name: self.get_query_argument(name) for name in self.request.query_arguments}
        return "?" + urlencode({name: value for name, value in (query | changes).items() if value})

    def list_run_page(self, store: RunStore, run_filter: RunFilter) -> dict[str, Any]:
        """Return the variables of the run table: the page of runs that `before` selects."""
        try:
            before = float(self.get_query_argument("before", "0"))
        except ValueError:
            raise HTTPError(400) from NightmillError("`before` takes a Unix timestamp.")
        runs = store.list_runs(replace(run_filter, before=before), RUNS_PER_PAGE + 1)
        return {
            "runs": runs[:RUNS_PER_PAGE],
            "older_url": runs[RUNS_PER_PAGE:] and self.get_url(before=runs[-2].started),
            "newest_url": before and self.get_url(before=None),
        }

    def _render(self, template: str, context: dict[str, Any]) -> None:
        self.write(_get_environment().get_template(template).render(context, now=time.time()))


class RunListHandler(PageHandler):
    """Every pipeline's health, and the runs that match the query's `status`, `since` and `q`."""

    template = "runs.html"

    @override
    def get_context(self, store: RunStore, *path_arguments: str) -> dict[str, Any]:
        query = {name: self.get_query_argument(name, "") for name in ("status", "since", "q")}
        try:
            since = formatting.parse_since(query["since"]) if query["since"] else None
        except NightmillError as error:
            raise HTTPError(400) from error
        statuses = STATUS_FILTERS.get(query["status"], (query["status"],))
        runs = self.list_run_page(store, RunFilter(statuses, since, text=query["q"]))
        return runs | {"pipelines": list_pipeline_health(store), "query": query}


class RunHandler(PageHandler):
    """One run."""

    template = "run.html"

    @override
    def get_context(self, store: RunStore, *path_arguments: str) -> dict[str, Any]:
        try:
            run = store.get_run(path_arguments[0])
        except NightmillError as error:
            raise HTTPError(404) from error
        tasks = store.list_tasks(run)
        rows = tasks
        if not self.get_query_argument("all", ""):
            rows = sorted(tasks, key=_get_priority)[:MAX_TASK_ROWS]
        return {
            "run": run,
            "task_count": len(tasks),
            "tasks": sorted(rows, key=_get_timeline_position),
            "failed_tasks": [task for task in tasks if task.status == Status.FAILED],
            "dag": dag.lay_out_dag(tasks),
        }


class PipelineHandler(PageHandler):
    """One pipeline: its charts, calendars and runs."""

    template = "pipeline.html"

    @override
    def get_context(self, store: RunStore, *path_arguments: str) -> dict[str, Any]:
        (pipeline_id,) = path_arguments
        health = get_pipeline_health(store, pipeline_id)
        if not health.runs:
            raise HTTPError(404) from NightmillError("The history has no run of this pipeline.")
        run_filter = RunFilter(pipeline_id=pipeline_id)
        idle_days = int((time.time() - health.latest.started) // DAY_SECONDS)
        calendars = build_calendars(
            store.list_partitions(pipeline_id), idle_days if health.is_overdue else 0
        )
        return self.list_run_page(store, run_filter) | {
            "pipeline": health,
            "chart_runs": store.list_runs(run_filter, MAX_CHART_RUNS)[::-1],
            "calendars": sorted(calendars, key=lambda c: c.family != health.latest.pipeline_name),
        }


class RecordRunHandler(RequestHandler):
    """Stores what `RunSender` posts, so that the pages show other users' runs."""

    def post(self) -> None:
        if "Origin" in self.request.headers:  # A web page sent it, not a run.
            raise HTTPError(403)
        try:
            message = json.loads(self.get_body_argument("data"))
            run = RunEntry.from_json(message["run"])
            tasks = [TaskEntry.from_json(task) for task in message["tasks"]]
            # The sender's clock may differ from the one that the heartbeat timeout uses.
            if run.status == Status.RUNNING:
                run.updated = time.time()
        except (ValueError, LookupError, TypeError) as error:
            raise HTTPError(400) from error
        retention = Retention.from_config()
        if not retention.keeps_runs:
            raise HTTPError(403)
        with RunStore(timeout=1) as store:
            store.defer_checkpoint()
            if not store.save(run, tasks, is_received=True):
                raise HTTPError(409)
            if run.status != Status.RUNNING:
                store.mark_killed_runs()
                store.prune(retention)


def _get_priority(task: TaskEntry) -> tuple[bool, bool, bool]:
    is_notable = task.status in (*FAILURE_STATUSES, Status.RUNNING, Status.MISSING)
    return not is_notable, not task.attempts, task.status == Status.FRESH


def _get_timeline_position(task: TaskEntry) -> tuple[float, bool, int]:
    started = task.attempts[0].started if task.attempts else float("inf")
    return started, task.status == Status.FRESH, -task.index


def _escape_text(value: object) -> object:
    """Spell out the control characters of a template's value, keeping its line breaks."""
    if type(value) is str and not value.isprintable():
        return "\n".join(map(escape_unprintable, value.split("\n")))
    return value


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_escape_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        duration=formatting.format_duration,
        interval=formatting.format_interval,
        time=formatting.format_time,
        summary_line=formatting.get_summary_line,
        number=lambda count: "" if count is None else f"{count:,}",
    )
    environment.globals.update(
        SHORT_ID_LENGTH=formatting.SHORT_ID_LENGTH,
        NODE_WIDTH=dag.NODE_WIDTH,
        NODE_HEIGHT=dag.NODE_HEIGHT,
    )
    return environment
