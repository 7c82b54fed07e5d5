"""Which local user is at the other end of a loopback connection."""

import os
import socket
import sys

TCP_ESTABLISHED = "01"  # The table gives a closed socket's owner as 0.


def is_other_user(connection: socket.socket) -> bool:
    """Return whether the client of the IPv4 `connection` is neither this process's user nor root.

    Only Linux tells: on another system the result is False.
    """
    if sys.platform != "linux":
        return False
    addresses = (connection.getpeername(), connection.getsockname())
    expected = [*(_format_address(*address) for address in addresses), TCP_ESTABLISHED]
    with open("/proc/net/tcp") as table:
        user_ids = (int(row[7]) for row in map(str.split, table) if row[1:4] == expected)
        return next(user_ids, None) not in (0, os.geteuid())


def _format_address(host: str, port: int) -> str:
    return f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
