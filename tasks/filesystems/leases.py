"""Lease files, which show whether the process that is using something on HDFS is alive.

A lease file is an empty file that its process keeps open, and so holds the NameNode's lease on. No
other process can append to it until that lease has gone a minute without renewal, so no clocks are
compared. Its name holds the host ID and process ID, so processes on the same host need not wait.
Names are never reused, so removing an expired lease file cannot remove a live one.
"""

import hashlib
import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from tasks.filesystems.hdfs_client import connect_to_hdfs

UNKNOWN_HOST = "unknown"


def generate_lease_name() -> str:
    """Return a unique file name that identifies this process."""
    return f"{get_host_id()}-{os.getpid()}-{uuid.uuid4().hex[:12]}"


@contextmanager
def acquire_lease(url: str) -> Iterator[None]:
    """Create and hold the lease file `url`, whose name starts with a `generate_lease_name()`."""
    client = connect_to_hdfs(url)
    file = client.open(url, "xb", permission=0o666)  # Any user's process may have to test it.
    try:
        yield
    finally:
        with suppress(OSError):  # If the lease is lost or HDFS is down, it has already expired.
            file.close()
            client.rm(url)


def is_held(url: str) -> bool:
    """Return whether a live process holds the lease file `url`."""
    host_id, _, remainder = posixpath.basename(url).partition("-")
    process_id = remainder.partition("-")[0]
    if host_id == get_host_id() != UNKNOWN_HOST and not Path("/proc", process_id).exists():
        return False
    try:
        connect_to_hdfs(url).open(url, "ab").close()
    except FileNotFoundError:
        return False
    except FileExistsError:
        return True
    return False


def get_host_id() -> str:
    """Return an ID that is equal for exactly those processes that see each other in `/proc`."""
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text()
        # Other users' processes may be hidden, so each user counts as a host.
        identity = f"{boot_id} {os.readlink('/proc/self/ns/pid')} {os.getuid()}"
    except OSError:
        return UNKNOWN_HOST
    return hashlib.sha256(identity.encode()).hexdigest()[:12]
