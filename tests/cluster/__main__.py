"""Start, stop or inspect the test clusters, or print the shell exports that clients need."""

import argparse
import shlex
import sys

from tests.cluster.clusters import DAEMONS, start, stop
from tests.cluster.tools import ClusterError, get_environment


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.cluster", description=__doc__)
    parser.add_argument("action", choices=["start", "stop", "status", "env"])
    parser.add_argument("cluster", nargs="?", choices=list(DAEMONS), help="default: both")
    arguments = parser.parse_args()

    if arguments.action == "env":
        for name, value in get_environment().items():
            print(f"export {name}={shlex.quote(value)}")
        return 0

    all_running = True
    for cluster in [arguments.cluster] if arguments.cluster else DAEMONS:
        if action := {"start": start, "stop": stop}.get(arguments.action):
            action(cluster)
        for daemon in DAEMONS[cluster]:
            pid = daemon.get_pid()
            all_running &= pid is not None
            print(f"{cluster} {daemon.name}: {f'running as {pid}' if pid else 'stopped'}")
    return 0 if all_running or arguments.action == "stop" else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ClusterError as error:
        sys.exit(str(error))
