"""A report's headline figures."""

from collections.abc import Mapping

type Figures = dict[str, int | None]


def get_figures(totals: Mapping[str, int]) -> Figures:
    """Return the headline figures from `totals`. One that was not logged or stored is None.

    >>> get_figures({"hits": 2, "bytes": 0, "hits_without_size": 2})["bytes"] is None
    True
    """
    names = ("hits", "clients", "bytes", "client_errors", "server_errors", "rejected")
    figures = {name: totals.get(name) for name in names}
    if 0 < totals["hits"] == totals.get("hits_without_size"):
        figures["bytes"] = None
    if 0 < totals["hits"] == totals.get("hits_without_status"):
        figures["client_errors"] = figures["server_errors"] = None
    return figures
