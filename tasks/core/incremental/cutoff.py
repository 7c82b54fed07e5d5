"""Early cutoff: deciding whether a rebuilt output has the same rows as the one that it replaces.

If it does, it keeps its build ID, and the tasks that depend on it stay fresh. Rows are compared
only when the sizes agree, so most builds pay nothing.
"""

import re
from collections.abc import Callable, Sequence

lazy import polars as pl
lazy from xxhash import xxh3_128

from tasks.filesystems import open_bytes
from tasks.formats.files import StoredSchema
from tasks.jobcode.imports import parse_module
from tasks.jobcode.loader import InMemoryJobCode, JobCode, is_frame_job
from tasks.targets.directory import OutputDirectory
from tasks.targets.manifest import PART_PREFIX
lazy from tasks.formats.scan import scan_parts

BUFFER_BYTES = 1 << 20
FRAMEWORK_PACKAGES = ("tasks.formats", "tasks.jobs.frame", "tasks.filesystems")
_SORTING_CALL = re.compile(r"attr='\w*(sort|top_k|bottom_k)|id='sorted'|arg='maintain_order'")


def is_row_order_significant(code: JobCode, arguments: Sequence[str]) -> bool:
    """Return False only for a frame job that groups its records and never orders them."""
    if isinstance(code, InMemoryJobCode) or not is_frame_job(code.load()):
        return True
    job = code.create(arguments)
    paths = [
        p for name, p in code.list_modules().items() if not name.startswith(FRAMEWORK_PACKAGES)
    ]
    sorts = any(_SORTING_CALL.search(parse_module(path).tree) for path in paths)
    return sorts or not (job.reduces or job.combines)


def has_same_rows(
    output: OutputDirectory, schema: StoredSchema | None, is_order_significant: Callable[[], bool]
) -> bool:
    """Return whether the parts in `output.staging`, which have `schema`, equal the published."""
    manifest = output.read_manifest()
    if not manifest or manifest.reset or repr(manifest.schema) != repr(schema):
        return False
    old = {part.path: part.size for part in output.list_parts()}
    new = {
        f"{output.staging}/{name}": size
        for name, size in sorted(output.file_system.list_file_sizes(output.staging).items())
        if name.startswith(PART_PREFIX)
    }
    is_parquet = {path.endswith(".parquet") for path in (*old, *new)}
    if is_parquet == {True}:
        counts = [
            scan_parts(list(paths), schema).select(pl.len()).collect() for paths in (old, new)
        ]
        may_be_equal = counts[0].equals(counts[1])
    else:
        may_be_equal = is_parquet == {False} and sum(old.values()) == sum(new.values())
    if not may_be_equal or output.find_integrity_error(manifest):
        return False
    is_ordered = is_order_significant()
    if is_parquet == {False} and (is_ordered or not schema):
        return _hash_bytes(list(old)) == _hash_bytes(list(new))
    return _hash_rows(list(old), schema, is_ordered) == _hash_rows(list(new), schema, is_ordered)


def _hash_bytes(paths: Sequence[str]) -> bytes:
    state = xxh3_128()
    for path in paths:
        with open_bytes(path) as file:
            while data := file.read(BUFFER_BYTES):
                state.update(data)
    return state.digest()


def _hash_rows(paths: Sequence[str], schema: StoredSchema | None, is_ordered: bool) -> object:
    """Return the sum of the rows' hashes, which is independent of their order."""
    rows = scan_parts(paths, schema).select(row=pl.struct(pl.all()))
    hashes = pl.struct(pl.all()).hash().cast(pl.Int128)
    indexed = rows.with_row_index() if is_ordered else rows
    return indexed.select(hashes.sum()).collect(engine="streaming").item()
