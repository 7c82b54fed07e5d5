"""luigid's application, extended with the run history and restricted to loopback."""

import asyncio
import re
import signal
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any, override

import luigi.server
from luigi.scheduler import Scheduler
from tornado.httpserver import HTTPServer
from tornado.ioloop import PeriodicCallback
from tornado.web import Application, ErrorHandler, RedirectHandler, RequestHandler

from tasks.monitoring.web import pages

PRUNE_INTERVAL_MILLISECONDS = 60_000
LUIGI_STATIC_DIRECTORY = Path(luigi.server.__file__).with_name("static")
# A page on another site can reach a loopback port through a DNS name that it controls.
NON_LOOPBACK_HOST = r"(?!(localhost|127(\.\d+){3}|\[::1\])$).*"
# For each of luigid's files that is edited as it is served: its type, a pattern and a replacement.
LUIGI_FILE_EDITS = {
    "visualiser/index.html": (
        "text/html",
        r'(<ul [^>]*id="topNavbar">)',
        r'\1<li><a href="/runs">Run History</a></li>',
    ),
    "visualiser/lib/AdminLTE/css/AdminLTE.min.css": ("text/css", r"@import url\(https:.*?\);", ""),
}


class TitledScheduler(Scheduler):
    """A scheduler that labels graph nodes with the `title` that a worker passes to `add_task`."""

    @override
    def add_task(self, task_id: str, title: str | None = None, **options: Any) -> None:
        super().add_task(task_id=task_id, **options)
        if title and (task := self._state.get_task(task_id)):
            task.title = re.sub(r"[^\w .:/-]", "_", title)  # luigid inserts it as HTML.

    @override
    def _serialize_task(self, task_id: str, include_deps: bool = True, deps: Any = None) -> Any:
        serialized = super()._serialize_task(task_id, include_deps, deps)
        if include_deps:  # The task list, which has no edges, groups and filters by family.
            serialized["name"] = getattr(self._state.get_task(task_id), "title", serialized["name"])
        return serialized


class EditedFileHandler(RequestHandler):
    """Serves a file of `LUIGI_FILE_EDITS`."""

    def get(self, name: str) -> None:
        content_type, pattern, replacement = LUIGI_FILE_EDITS[name]
        self.set_header("Content-Type", f"{content_type}; charset=utf-8")
        self.write(re.sub(pattern, replacement, (LUIGI_STATIC_DIRECTORY / name).read_text()))


def create_application(scheduler: Scheduler) -> Application:
    application: Application = luigi.server.app(scheduler)
    # Both sets of handlers take precedence over luigid's own, in this order.
    application.add_handlers(NON_LOOPBACK_HOST, [(r".*", ErrorHandler, {"status_code": 403})])
    application.add_handlers(
        r".*",
        [
            *pages.list_routes(),
            (f"/static/({'|'.join(map(re.escape, LUIGI_FILE_EDITS))})", EditedFileHandler),
            (r"/(?:history|tasklist).*", RedirectHandler, {"url": "/runs", "permanent": False}),
        ],
    )
    return application


async def serve(sockets: Sequence[socket.socket], state_path: Path) -> None:
    """Serve on `sockets` until a signal arrives, keeping luigid's state in `state_path`."""
    # Luigi's own task history fails on SQLAlchemy 2.1, and the run history replaces it.
    scheduler = TitledScheduler(state_path=str(state_path), record_task_history=False)
    scheduler.load()
    HTTPServer(create_application(scheduler)).add_sockets(sockets)
    PeriodicCallback(scheduler.prune, PRUNE_INTERVAL_MILLISECONDS).start()
    stopped = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stopped.set)
    await stopped.wait()
    scheduler.dump()
