"""IP networks, matched against clients in their canonical form."""

from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

lazy import polars as pl

type Network = IPv4Network | IPv6Network


def parse_network(text: str) -> Network:
    """Return the network of an address or CIDR block, as IPv4 if it is IPv4-mapped.

    >>> parse_network(" ::ffff:192.0.2.7/120")
    IPv4Network('192.0.2.0/24')
    """
    network = ip_network(text.strip(), strict=False)
    if isinstance(network, IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        return IPv4Network((mapped, network.prefixlen - 96))
    return network


def is_in_network(client: pl.Expr, network: Network) -> pl.Expr:
    """Return whether each canonical `client` is an address in `network`."""
    if network.num_addresses == 1:
        return client == str(network.network_address)
    if isinstance(network, IPv4Network):
        bounds = zip(network.network_address.packed, network.broadcast_address.packed, strict=True)
        octets = ("|".join(map(str, range(low, high + 1))) for low, high in bounds)
        return client.str.contains("^(?:" + r")\.(?:".join(octets) + ")$")

    def check_membership(clients: pl.Series) -> pl.Series:
        distinct = clients.filter(clients.str.contains(":", literal=True)).unique()
        return clients.is_in([text for text in distinct if _is_member(text, network)])

    return client.map_batches(check_membership, pl.Boolean, is_elementwise=True)


@lru_cache(maxsize=1 << 16)
def _is_member(client: str, network: Network) -> bool:
    try:
        return ip_address(client) in network
    except ValueError:
        return False
