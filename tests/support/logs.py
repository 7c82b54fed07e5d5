"""Reading logs without running a job."""

import polars as pl

from tasks.formats.blocks import InputChunk
from tasks.formats.files import FileRange
from tasks.formats.logs import Logs


def make_block(texts, **range_options):
    """Return a block with one chunk for each of the bytes `texts`."""
    return [InputChunk(FileRange("log", 0, **range_options), text, 0) for text in texts]


def parse_log(data, *columns, reader=None, **range_options):
    """Return the `Batch` of the log text or bytes `data`."""
    data = data if isinstance(data, bytes) else data.encode()
    return (reader or Logs(*columns)).parse(make_block([data], **range_options), "utf-8")


def read_log(path, *columns, **range_options):
    """Return the records and the `LineStats` of a range of the file `path`."""
    reader = Logs(*columns)
    parsers = reader.read([FileRange(str(path), 0, **range_options)], "utf-8")
    batches = [parse() for parse in parsers]
    records = pl.concat([reader.make_empty_records(), *(batch.records for batch in batches)])
    return records, [stats for batch in batches for stats in batch.line_stats]
