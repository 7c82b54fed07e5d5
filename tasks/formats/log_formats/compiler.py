"""Translates a pattern to the scanner's instructions.

A pattern is translated from its end to its start, so each step refers only to steps that exist
already, and a program has no loops. Two optimizations reduce the steps that a line takes: a short
literal is merged into the step before it, and nested choices become one table lookup by next byte.
"""

from array import array
from dataclasses import replace
from functools import cache
from string import digits

from tasks.formats.log_formats.patterns import (
    ALL_BYTES,
    Choice,
    JsonObject,
    Pattern,
    Step,
    make_byte_table,
)
from tasks.formats.native.program import Operation, Program, Role

# The limits of the scanner's fixed-size arrays and masks. See `program.pxd`.
MAX_CHOICE_DEPTH = 64
MAX_ALTERNATIVES = 64
MAX_KEYS_WITH_ROLES = 63
MAX_KEYS = 200
MAX_LITERAL_SIZE = 8

# A set of next bytes is an integer with bit `64 * byte` set for each, so that shifting and adding
# the sets of a choice's alternatives gives its table of 64-bit masks.
_END_OF_LINE = 1 << 64 * 256
_TABLE_SIZE = 8 * 257
_FAILURE_INDEX = 0


def compile_pattern(pattern: Pattern) -> Program:
    """Return the program for `pattern`. A path that reaches neither `ACCEPT` nor `SKIP` fails."""
    compiler = _Compiler()
    start_index = compiler.add_pattern(pattern, _FAILURE_INDEX)
    if max(compiler.depths) > MAX_CHOICE_DEPTH:
        raise ValueError(f"A log format has more than {MAX_CHOICE_DEPTH} consecutive choices")
    steps = [
        replace(step, next_index=start_index) if step.next_index < 0 else step
        for step in compiler.steps
    ]
    return Program(steps, start_index)


class _Compiler:
    """Accumulates steps. Each method returns the index of the first step of what it added."""

    def __init__(self) -> None:
        self.steps = [Step(Operation.AHEAD, data=make_byte_table(b""))]
        self.next_bytes = [0]  # For each step, the bytes at which it can succeed.
        self.depths = [0]  # For each step, how many choices can be pending after it.

    def add_pattern(self, pattern: Pattern, next_index: int) -> int:
        match pattern:
            case str():
                literal = pattern.encode()
                for start in reversed(range(0, len(literal), MAX_LITERAL_SIZE)):
                    step = Step(Operation.LITERAL, literal=literal[start:][:MAX_LITERAL_SIZE])
                    next_index = self._add_step(step, next_index)
            case Step():
                return self._add_step(pattern, next_index)
            case Choice():
                starts = [self.add_pattern(item, next_index) for item in pattern.alternatives]
                return self._add_choice(starts)
            case JsonObject():
                return self._add_json_object(pattern)
            case _:
                for item in reversed(pattern):
                    next_index = self.add_pattern(item, next_index)
        return next_index

    def _append(self, step: Step, next_bytes: int = 0, depth: int = 0) -> int:
        self.steps.append(step)
        self.next_bytes.append(next_bytes)
        self.depths.append(depth)
        return len(self.steps) - 1

    def _add_step(self, step: Step, next_index: int) -> int:
        next_bytes = _get_next_bytes(step, self.next_bytes[next_index])
        following, literal = self.steps[next_index], step.literal
        merged = literal + following.literal
        if following.operation == Operation.LITERAL and len(merged) <= MAX_LITERAL_SIZE:
            literal, next_index = merged, following.next_index
        step = replace(step, literal=literal, next_index=next_index)
        return self._append(step, next_bytes, self.depths[next_index])

    def _add_choice(self, starts: list[int]) -> int:
        nested = [self.steps[start].alternatives or (start,) for start in starts]
        flattened = list(dict.fromkeys(start for group in nested for start in group))
        starts = flattened if len(flattened) <= MAX_ALTERNATIVES else starts
        table = next_bytes = 0
        for bit, start in enumerate(starts):
            table |= self.next_bytes[start] << bit
            next_bytes |= self.next_bytes[start]
        data = table.to_bytes(_TABLE_SIZE, "little") + array("Q", starts).tobytes()
        step = Step(Operation.CHOICE, data=data, alternatives=tuple(starts))
        return self._append(step, next_bytes, 1 + max((self.depths[i] for i in starts), default=0))

    def _add_json_object(self, pattern: JsonObject) -> int:
        """Add the object's step, directly followed by its keys in order of priority."""
        roles = dict.fromkeys(pattern.nested, Role.NESTED)
        for role, paths in sorted(pattern.keys, key=lambda item: item[0] == Role.IGNORED):
            roles |= {path: role for path in paths if path not in roles}
        for path in list(roles):
            while path := path.rpartition(".")[0]:
                roles.setdefault(path, Role.IGNORED)
        if len(roles) > MAX_KEYS or any(list(roles.values())[MAX_KEYS_WITH_ROLES:]):
            raise ValueError(f"A JSON format has too many keys: {len(roles)}")

        # `compile_pattern` replaces -1 by the start of the program.
        nested_starts = {
            path: -1 if nested is None else self.add_pattern(nested, _FAILURE_INDEX)
            for path, nested in pattern.nested.items()
        }
        step = Step(Operation.JSON_OBJECT, pattern.required_role, bytes(256), pattern.is_strict)
        object_index = self._append(step, 1 << 64 * ord("{"))
        key_indexes = {path: index for index, path in enumerate(["", *roles])}
        for path, role in roles.items():
            parent, _, name = path.rpartition(".")
            key = Step(Operation.JSON_KEY, role, name.encode(), argument=key_indexes[parent])
            self._append(replace(key, next_index=nested_starts.get(path, _FAILURE_INDEX)))
        return object_index


def _get_next_bytes(step: Step, following_bytes: int) -> int:
    """Return the bytes at which `step` can succeed, given those of the step after it."""
    match step.operation:
        case Operation.LITERAL:
            return 1 << 64 * step.literal[0]
        case Operation.RUN | Operation.WORD_LIST if not step.argument:
            return _make_byte_set(step.data) | following_bytes
        case Operation.RUN | Operation.AHEAD:
            return _make_byte_set(step.data)
        case Operation.TIMESTAMP:
            return _make_byte_set(make_byte_table(digits.encode()))
        case Operation.END:
            return _END_OF_LINE
        case Operation.MARK | Operation.ABSENT:
            return following_bytes
    return _make_byte_set(make_byte_table(ALL_BYTES)) | _END_OF_LINE


@cache
def _make_byte_set(table: bytes) -> int:
    return int.from_bytes(array("Q", list(table)), "little")
