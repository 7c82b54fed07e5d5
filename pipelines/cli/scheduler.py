"""`nightmill scheduler`: luigid and the run history's pages, on loopback."""

import errno
from argparse import Namespace
from pathlib import Path
from typing import Any
lazy import asyncio

from luigi.setup_logging import DaemonLogging
lazy from tornado.netutil import bind_sockets

from tasks.errors import NightmillError
from tasks.monitoring.locations import get_state_directory
lazy from tasks.monitoring.web.server import serve

ADDRESS = "127.0.0.1"  # luigid has no login.


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "scheduler", help="serve luigid and the run history on loopback until interrupted"
    )
    parser.add_argument("--port", type=int, default=8082, help="default: 8082")
    parser.add_argument(
        "--state",
        help="the directory for luigid's state and log (default: ~/.local/state/nightmill)",
    )


def run(options: Namespace) -> int:
    port = options.port
    if not 0 < port < 2**16:
        raise NightmillError(f"--port takes a number from 1 to 65535, not {port}.")
    directory = Path(options.state).expanduser() if options.state else get_state_directory()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        sockets = bind_sockets(port, ADDRESS)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise NightmillError(
            f"Port {port} is in use, perhaps by a scheduler that is already running. Use that one, "
            "or choose another --port."
        ) from None
    DaemonLogging.setup(Namespace(background=False, logdir=directory))
    print(f"luigid: http://{ADDRESS}:{port}/ (state and log in {directory})")
    print(f"Run history: http://{ADDRESS}:{port}/runs", flush=True)
    asyncio.run(serve(sockets, directory / f"scheduler-{port}.pickle"))
    return 0
