"""A frame job's map output as Arrow files, which a later run reads in place of the input."""

from collections.abc import Callable, Iterable, Iterator

import polars as pl

from tasks.filesystems import get_file_system, open_bytes
from tasks.jobs.frame.shuffle import batch_by_size
from tasks.jobs.map_output import MAX_SIZE_FRACTION, MapOutput

FILE_BYTES = 16 << 20
TOLERANCE_BYTES = 1 << 20  # The first batches of a task need not be typical of its input.


def keep_frames(
    frames: Iterable[pl.DataFrame],
    output: MapOutput,
    prefix: str,
    get_read_bytes: Callable[[], int],
) -> Iterator[pl.DataFrame]:
    """Yield `frames`, and write them to the files `<prefix>-<number>` of `output`.

    The files are abandoned once they are too large for the `get_read_bytes()` of input so far.
    """
    files: dict[str, str] = {}
    total_bytes = 0.0
    for batch in batch_by_size(frames, lambda: FILE_BYTES, lambda frame: frame):
        total_bytes += sum(frame.estimated_size() for frame in batch)
        limit = MAX_SIZE_FRACTION * get_read_bytes() + TOLERANCE_BYTES
        if total_bytes > limit or pl.Object in batch[0].dtypes:
            for path in files:
                get_file_system(path).remove(path)
            files.clear()
            total_bytes = float("inf")
        else:
            files[path := f"{prefix}-{len(files)}"] = ""
            with open_bytes(path, "wb") as file:
                # The oldest layout stores only these rows' text, not the buffers that they view.
                pl.concat(batch).write_ipc_stream(
                    file, compression="lz4", compat_level=pl.CompatLevel.oldest()
                )
        yield from batch
    output.files = None if total_bytes == float("inf") else files


def read_frame(path: str) -> pl.DataFrame:
    with open_bytes(path) as file:
        return pl.read_ipc_stream(file.read())
