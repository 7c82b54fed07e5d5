"""The encoding of records between a mapper and a reducer: the text of the job's protocol.

Every key and value is encoded the moment it is yielded, and sorted by that text, as under mrjob.
So tuples arrive as lists, `1` and `1.0` sort apart, and changing a yielded value has no effect.

`RecordCodec` calls the job's protocols for each record. `JsonRecordCodec` gets the same results for
mrjob's default protocol several times faster: it decodes whole blocks, and each key only once.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from inspect import isgeneratorfunction
from itertools import chain, groupby, islice, repeat, starmap
from json.encoder import c_make_encoder, encode_basestring_ascii  # type: ignore[attr-defined]
from typing import Any

from mrjob.protocol import StandardJSONProtocol, TextValueProtocol

from tasks.engines.record.sort_buffers import (
    CHUNK_BYTES,
    OBJECT_BYTES,
    Block,
    Record,
    get_key,
    get_text,
)
from tasks.errors import NightmillError
from tasks.jobcode.loader import overrides_any

type Pairs = Iterable[tuple[Any, Any]]

COUNTER_BYTES = 96 << 20
COUNTER_BATCH_SIZE = 1024

# The encoder that `json.dumps` builds anew for each call, which is most of what that call costs.
_encoder = c_make_encoder(
    None, json.JSONEncoder().default, encode_basestring_ascii, None, ": ", ", ", False, False, True
)


class RecordCodec:
    """A record is its line, split before the first tab. Latin-1 keeps the bytes and their order."""

    padding = 1  # The bytes of a record's line that are in neither its key nor its value.

    def __init__(self, step: int) -> None:
        self.step = step

    def encode(self, job: Any, kind: str, pairs: Pairs) -> Iterator[Record]:
        """Encode the `pairs` that the task `kind` of `job` yields."""
        write = job.pick_protocols(self.step, kind)[1]
        return self.parse(write(key, value) + b"\n" for key, value in pairs)

    def parse(self, blocks: Iterable[bytes]) -> Iterator[Record]:
        """Split `blocks` of encoded lines into records."""
        for block in blocks:
            for line in block[:-1].decode("latin-1").split("\n"):
                key, tab, value = line.partition("\t")
                yield key, tab + value

    def reduce(self, job: Any, kind: str, blocks: Iterable[Block]) -> Pairs:
        """Return the output of the job's combiner or reducer, `kind`, for sorted `blocks`."""
        read = job.pick_protocols(self.step, kind)[0]
        pairs = (
            read((key + value).encode("latin-1").rstrip(b"\r"))
            for key, values in chain.from_iterable(blocks)
            for value in values.split("\n")
        )
        hook = job.combine_pairs if kind == "combiner" else job.reduce_pairs
        return hook(pairs, self.step)  # type: ignore[no-any-return]


class JsonRecordCodec(RecordCodec):
    """A record is the JSON of its key and the JSON of its value."""

    padding = 2

    def encode(self, job: Any, kind: str, pairs: Pairs) -> Iterator[Record]:
        return _encode_json(pairs) if job.sort_values() else _count_and_encode_json(pairs)

    def parse(self, blocks: Iterable[bytes]) -> Iterator[Record]:
        for block in blocks:
            for line in block[:-1].decode().split("\n"):
                key, tab, value = line.partition("\t")
                if not tab:
                    raise NightmillError(
                        f"The job wrote {line[:80]!r} to standard output, which carries its "
                        "records. Print to sys.stderr instead."
                    )
                yield key, value

    def reduce(self, job: Any, kind: str, blocks: Iterable[Block]) -> Pairs:
        step = job.steps()[self.step]
        init, function, final = step[f"{kind}_init"], step[kind], step[f"{kind}_final"]
        yield from (init and init()) or ()
        for key, group in groupby(_decode_json(blocks), get_key):
            yield from function(key, chain.from_iterable(map(get_text, group))) or ()
        yield from (final and final()) or ()


def select_codec(job: Any, step: int) -> RecordCodec:
    """Return the fastest codec that is exact for `step`. All its tasks get the same one."""
    kinds = job._steps_desc()[step]
    used = list(job.pick_protocols(step, "combiner")) if "combiner" in kinds else []
    used += job.pick_protocols(step, "mapper")[1:] if "mapper" in kinds else []
    used += job.pick_protocols(step, "reducer")[:1] if "reducer" in kinds else []
    is_json = all(_is_method_of(method, StandardJSONProtocol) for method in used)
    hooks = overrides_any(job, "combine_pairs", "reduce_pairs", "_combine_or_reduce_pairs")
    return JsonRecordCodec(step) if is_json and not hooks else RecordCodec(step)


def map_pairs(job: Any, step_index: int, pairs: Pairs) -> Pairs:
    """Return `job.map_pairs(pairs, step_index)`, without its generator where that is equivalent."""
    step = job.steps()[step_index]
    # `starmap` would take a `StopIteration` from a plain function for the end of the input.
    if (
        overrides_any(job, "map_pairs")
        or step["mapper_raw"]
        or not isgeneratorfunction(step["mapper"])
    ):
        return job.map_pairs(pairs, step_index)  # type: ignore[no-any-return]

    def list_outputs() -> Iterator[Pairs]:
        yield (step["mapper_init"] and step["mapper_init"]()) or ()
        yield chain.from_iterable(starmap(step["mapper"], pairs))
        yield (step["mapper_final"] and step["mapper_final"]()) or ()

    return chain.from_iterable(list_outputs())


def read_block(read: Callable[[bytes], Any], block: bytes) -> Pairs:
    """Return the pairs that the input protocol's `read` gives for the lines of `block`."""
    if _is_method_of(read, TextValueProtocol) and b"\r" not in block:
        try:
            return zip(repeat(None), block[:-1].decode().split("\n"))
        except UnicodeDecodeError:
            pass  # A previous step wrote these bytes. The protocol decodes them as Latin-1.
    return (read(line.rstrip(b"\r")) for line in block[:-1].split(b"\n"))


def write_lines(write: Callable[[Any, Any], bytes], pairs: Pairs) -> Iterator[bytes]:
    """Return the lines that the output protocol's `write` gives for `pairs`."""
    if _is_method_of(write, StandardJSONProtocol):
        return (f"{key}\t{value}\n".encode() for key, value in _encode_json(pairs))
    return (write(key, value) + b"\n" for key, value in pairs)


def _is_method_of(method: object, protocol: type) -> bool:
    return type(getattr(method, "__self__", None)) is protocol


def _encode_json(pairs: Pairs) -> Iterator[Record]:
    for key, value in pairs:
        yield (
            encode_basestring_ascii(key) if type(key) is str else "".join(_encoder(key, 0)),
            f"{value}" if type(value) is int else "".join(_encoder(value, 0)),
        )


def _count_and_encode_json(pairs: Pairs) -> Iterator[Record]:
    """Encode `pairs`. As long as all are `(str, 1)`, count them and encode each key only once."""
    return chain.from_iterable(_count_leading_ones(iter(pairs)))


def _count_leading_ones(pairs: Iterator[tuple[Any, Any]]) -> Iterator[Iterable[Record]]:
    counts: Counter[str] = Counter()
    used_bytes, one = 0, 1
    while True:
        keys: list[str] = []
        remaining = None
        for key, value in islice(pairs, COUNTER_BATCH_SIZE):
            if value is not one or type(key) is not str:
                remaining = _encode_json(chain([(key, value)], pairs))
                break
            keys.append(key)
        previous_length = len(counts)
        counts.update(keys)
        new_keys = len(counts) - previous_length
        used_bytes += sum(map(len, islice(reversed(counts), new_keys)), 2 * OBJECT_BYTES * new_keys)
        is_last_batch = len(keys) < COUNTER_BATCH_SIZE
        if is_last_batch or used_bytes > COUNTER_BYTES:
            yield _expand_counts(counts)
            counts, used_bytes = Counter(), 0
        if is_last_batch:
            yield remaining or ()
            return


def _expand_counts(counts: Counter[str]) -> Iterator[Record]:
    chunk_length = CHUNK_BYTES // 2
    texts = ["\n".join("1" * length) for length in range(chunk_length + 1)]
    for key, count in zip(map(encode_basestring_ascii, counts), counts.values(), strict=True):
        while count > chunk_length:
            yield key, texts[chunk_length]
            count -= chunk_length
        yield key, texts[count]


def _decode_json(blocks: Iterable[Block]) -> Iterator[tuple[Any, list[Any]]]:
    """The chunks of a key share one decoded object, so grouping survives a reducer mutating it."""
    last_text = last_key = None
    for block in blocks:
        texts, joined = list(map(get_key, block)), map(get_text, block)
        keys = json.loads(f"[{','.join(texts)}]")
        lists = json.loads(f"[[{'],['.join(joined).replace('\n', ',')}]]")
        for text, key, values in zip(texts, keys, lists, strict=True):
            if text != last_text:
                last_text, last_key = text, key
            yield last_key, values
