"""A real `nightmill scheduler`, on a free loopback port."""

import json
import os
import socket
import subprocess
import urllib.request

from tests.support import BIN, find_free_port, wait_until

open_url = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


class SchedulerProcess:
    """Context manager for a scheduler whose history is under `state_home`."""

    def __init__(self, state_home, cwd=None):
        self.state_home, self.cwd = state_home, cwd
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [BIN / "nightmill", "scheduler", f"--port={self.port}"]

    def start(self):
        environment = os.environ | {"XDG_STATE_HOME": str(self.state_home)}
        self.process = subprocess.Popen(
            self.command, cwd=self.cwd, env=environment, stdout=subprocess.DEVNULL
        )
        wait_until(self._is_listening)
        self.call("is_paused")  # It binds the port before it handles signals.

    def call(self, method, **arguments):
        """Return the response of one of luigid's RPC methods."""
        body = urllib.parse.urlencode({"data": json.dumps(arguments)}).encode()
        with open_url(f"{self.url}/api/{method}", body) as response:
            return json.load(response)["response"]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait()

    def _is_listening(self):
        assert self.process.poll() is None, "the scheduler exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
