"""Emits the log lines of one address or CIDR block, unchanged. Map-only."""

from functools import cached_property

import polars as pl

from tasks.formats.addresses import is_in_network, parse_network
from tasks.formats.logs import Logs
from tasks.formats.text import Lines
from tasks.jobs.frame import FrameJob


class FilterLogJob(FrameJob):
    reads = Logs("client", "line")
    writes = Lines()
    passes_records = True

    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--ip", required=True)

    @cached_property
    def _is_selected(self) -> pl.Expr:
        return is_in_network(pl.col("client"), parse_network(self.options.ip))

    def map(self, records: pl.LazyFrame) -> pl.LazyFrame:
        return self.keep(records, self._is_selected).select("line")
