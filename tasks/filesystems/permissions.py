"""Who may read a file, and therefore who may read the data derived from it."""

import stat
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Permissions:
    """The users, besides the owner, who may read a file.

    Attributes:
        is_public: Whether everyone may. Derived files then get the default mode.
        group: Otherwise the one group that may, if any: a local group ID or an HDFS group name.
    """

    is_public: bool = False
    group: int | str | None = None

    @staticmethod
    def from_mode(mode: int, group: int | str) -> Permissions:
        """Return the readers of a file that has the permission bits `mode` and the given group."""
        if not mode & stat.S_IRGRP:
            return OWNER_ONLY
        return PUBLIC if mode & stat.S_IROTH else Permissions(group=group)


PUBLIC = Permissions(is_public=True)
OWNER_ONLY = Permissions()


def intersect_permissions(permissions: Iterable[Permissions]) -> Permissions:
    """Return the readers that all of `permissions` have in common.

    >>> intersect_permissions([PUBLIC, Permissions(group=4)])
    Permissions(is_public=False, group=4)
    >>> intersect_permissions([Permissions(group=4), Permissions(group=5)]) == OWNER_ONLY
    True
    """
    restricted = set(permissions) - {PUBLIC}
    return OWNER_ONLY if len(restricted) > 1 else next(iter(restricted), PUBLIC)
