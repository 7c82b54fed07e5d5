"""The fields of synthetic HTTP requests, independent of any log format."""

from functools import cache

import numpy as np
import polars as pl

from benchmarks.data.sampler import IntArray, KeyDistribution, KeyStyle, Sampler

CLIENT_COUNT = 200_000
PAGE_COUNT = 50_000
URL_PREFIXES = {"ascii": "", "non-ascii": "/каталог/商品", "long": "/catalogue/category" * 8}
SECTIONS = ["cars", "news", "sport", "static/img", "api/v2/items", "blog/2026", "travel"]
AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/141.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 "
    "(KHTML, like Gecko) Version/18.6 Mobile/15E148 Safari/604.1",
    "Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0",
    "Mozilla/5.0 (compatible; ExampleBot/2.1; +https://bot.example/about)",
    "curl/8.14.1",
]
REFERRERS = ["-", "https://shop.example/", "https://search.example/?q=cars", "https://a.example/b"]


def generate_requests(
    sampler: Sampler,
    client_keys: KeyDistribution,
    url_keys: KeyDistribution,
    url_style: KeyStyle,
    ipv6_interval: int,
) -> pl.DataFrame:
    """Return `sampler.count` requests. One client in every `ipv6_interval` is IPv6."""
    pages = sampler.sample_keys(url_keys, PAGE_COUNT)
    status = sampler.sample_values([200] * 12 + [304, 304, 404, 301, 500])
    queries = sampler.sample_values([""] * 20 + [f"?page={number}" for number in range(1, 9)])
    clients = sampler.sample_keys(client_keys, CLIENT_COUNT)
    has_body = (status != 304).to_numpy()
    return pl.DataFrame(
        {
            "client": _format_clients(clients, sampler, ipv6_interval),
            "method": sampler.sample_values(["GET"] * 20 + ["POST", "POST", "HEAD"]),
            "url": URL_PREFIXES[url_style] + format_page_urls(pages) + queries,
            "status": status,
            "size": (200 + pages * 7919 % 60_000 + sampler.sample_zipf(500)) * has_body,
            "referrer": sampler.sample_values(REFERRERS),
            "agent": sampler.sample_values(AGENTS),
        }
    )


def format_page_urls(pages: IntArray) -> pl.Series:
    sections = pl.Series([f"/{section}/" for section in SECTIONS]).gather(pages % len(SECTIONS))
    return sections + pl.Series(pages).cast(pl.String)


def _format_clients(keys: IntArray, sampler: Sampler, ipv6_interval: int) -> pl.Series:
    """Return an address per key. 0.5% of IPv4 and 10% of IPv6 values are not canonical."""
    high, low = np.divmod((keys + 1) * 2_654_435_761 % 2**32, 2**16)
    clients = _format_uint16("{0}.{1}.").gather(high) + _format_uint16("{0}.{1}").gather(low)
    is_ipv6, variant = (keys - 7) % ipv6_interval == 0, sampler.sample_uniform(200)
    ipv4_mapped = np.flatnonzero(~is_ipv6 & (variant == 0))
    clients.scatter(ipv4_mapped, "::ffff:" + clients.gather(ipv4_mapped))
    for is_selected, prefix_template, suffix_template in (
        (variant >= 20, "2001:db8:{2:x}::", "{2:x}"),
        (variant < 20, "2001:DB8:{2:X}:0:0:0:0:", "{2:X}"),
        (variant < 10, "2001:0db8:{2:04x}:0000:0000:0000:0000:", "{2:04x}"),
    ):
        indices = np.flatnonzero(is_ipv6 & is_selected)
        prefixes = _format_uint16(prefix_template).gather(np.maximum(high[indices], 1))
        suffixes = _format_uint16(suffix_template).gather(np.maximum(low[indices], 1))
        clients.scatter(indices, prefixes + suffixes)
    return clients


@cache
def _format_uint16(template: str) -> pl.Series:
    """Return `template.format(high_byte, low_byte, number)` for every 16-bit number."""
    return pl.Series([template.format(*divmod(number, 256), number) for number in range(2**16)])
