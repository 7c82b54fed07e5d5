"""Seeded input files, generated on first use and cached in `BENCH_DIRECTORY/data`."""

from benchmarks.data.dataset import Dataset as Dataset
from benchmarks.data.logs import Log as Log
from benchmarks.data.tables import Customers as Customers
from benchmarks.data.tables import Events as Events
from benchmarks.data.tables import Topics as Topics
from benchmarks.data.text import Text as Text
