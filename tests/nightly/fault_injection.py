"""Simulates SIGKILL within the test process, which is much cheaper than starting another.

Just before a chosen rename or removal, the directory is copied and the run is aborted. The copy
then replaces whatever the run's exception handlers left.
"""

import functools
import re
import shutil
import sys

import pytest

# The index of the audit event's argument that holds the path that is created or removed.
PATH_ARGUMENTS = {"os.rename": 1, "os.remove": 0, "shutil.rmtree": 0}
_listeners = []


class SimulatedKillError(Exception):
    pass


@functools.cache
def _install_audit_hook():
    def dispatch_event(event, arguments):
        if _listeners and event in PATH_ARGUMENTS:
            _listeners[0](str(arguments[PATH_ARGUMENTS[event]]))

    sys.addaudithook(dispatch_event)


def kill_at(path_pattern, directory, run):
    """Call `run()`, and leave `directory` as it was before a path matched `path_pattern`."""
    snapshot = directory.with_name("snapshot")

    def check_path(path):
        if re.search(path_pattern, path):
            _listeners.clear()
            shutil.copytree(directory, snapshot)
            raise SimulatedKillError

    _install_audit_hook()
    _listeners.append(check_path)
    try:
        with pytest.raises(SimulatedKillError):
            run()
    finally:
        _listeners.clear()
    shutil.rmtree(directory)
    snapshot.rename(directory)
