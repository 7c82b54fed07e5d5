"""Tabular inputs: customers, typed events, and the topics of URLs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from benchmarks.data.dataset import Dataset
from benchmarks.data.requests import CLIENT_COUNT, PAGE_COUNT, format_page_urls
from benchmarks.data.sampler import Sampler

NAMES = ["Ada Okafor", "José Müller", "Li Wei", "Priya Nair", "Sam Smith", '"Smith, Jo"']
NOTES = [
    *["", "prefers delivery in the morning", "called about an invoice", "NA"] * 3,
    '"gift wrap, no receipt"',
    '"said ""call back"""',
    '"12 High Street\nLeeds"',
]
EVENT_COLUMNS = ("id", "user", "kind", "url", "amount")


@dataclass(frozen=True)
class Customers(Dataset):
    """A CSV file with quoted cells, some of which contain line breaks."""

    header = "id,name,email,postcode,balance,notes\n"
    suffix = ".csv"

    def generate_lines(self, sampler: Sampler) -> pl.Series:
        customer_id = pl.Series(sampler.get_indices()).cast(pl.String)
        cells = [
            customer_id,
            sampler.sample_values(NAMES),
            "customer" + customer_id + "@mail.example",
            pl.Series(sampler.sample_uniform(10**5)).cast(pl.String).str.zfill(5),
            pl.Series(sampler.sample_zipf(10**4)).cast(pl.String) + ".50",
            sampler.sample_values(NOTES),
        ]
        return pl.select(pl.concat_str(cells, separator=",")).to_series()


@dataclass(frozen=True)
class Events(Dataset):
    """Records with `EVENT_COLUMNS`. For `parquet`, `size` is that of the same rows as CSV."""

    format: Literal["jsonl", "csv", "parquet"] = "jsonl"

    @property
    def header(self) -> str:
        return ",".join(EVENT_COLUMNS) + "\n" if self.format == "csv" else ""

    @property
    def suffix(self) -> str:
        return f".{self.format}"

    def generate_lines(self, sampler: Sampler) -> pl.Series:
        columns = [
            sampler.get_indices(),
            "user-" + pl.Series(sampler.sample_keys(self.keys, CLIENT_COUNT)).cast(pl.String),
            sampler.sample_values(["view", "click", "purchase", "refund"]),
            format_page_urls(sampler.sample_zipf(PAGE_COUNT)),
            sampler.sample_uniform(10**5),
        ]
        events = pl.DataFrame(dict(zip(EVENT_COLUMNS, columns, strict=True)))
        if self.format == "csv":
            return events.select(pl.concat_str(pl.all(), separator=",")).to_series()
        return events.to_struct().struct.json_encode()

    def write_files(self, directory: Path) -> None:
        if self.format == "parquet":
            for path in replace(self, format="csv").list_files():
                pl.scan_csv(path).sink_parquet(directory / f"{path.stem}{self.suffix}")
        else:
            super().write_files(directory)


@dataclass(frozen=True)
class Topics(Dataset):
    """Topics for 80% of the pages. 2% of the rows override a topic for one query string."""

    size: int = 1_000_000

    suffix = ".tsv"

    def generate_lines(self, sampler: Sampler) -> pl.Series:
        indices = sampler.get_indices()
        has_query = indices % 50 == 1
        urls = format_page_urls((indices - has_query) * 5 // 4)
        queries = pl.Series(["", "?page=2"]).gather(has_query.astype(np.int64))
        delimiters = sampler.sample_values(["\t", "\t", " \t"])
        topics = "topic-" + pl.Series(sampler.sample_uniform(40)).cast(pl.String)
        return urls + queries + delimiters + topics
