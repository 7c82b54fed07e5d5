"""Finds the values of selected keys in a JSON object, checking the structure of all of it."""

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memcmp
from cython.cimports.tasks.formats.native.common import (
    Span,
    Text,
    is_digit,
    is_equal,
    is_letter,
    make_span,
    skip_range,
)
from cython.cimports.tasks.formats.native.program import (
    Instruction,
    Role,
    find_closing_quote,
    hash_key,
)

MAX_DEPTH = cython.declare(cython.int, 64)
UNKNOWN_KEY = cython.declare(cython.int, -1)  # A key of a known object.
UNUSED_KEY = cython.declare(cython.int, -2)  # A key whose value cannot be a field.


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def skip_spaces(start: Text, end: Text) -> Text:
    while start < end and start[0] in b" \t":
        start += 1
    return start


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_key(
    json_object: cython.pointer[cython.const[Instruction]], parent: cython.int, name: Span
) -> cython.int:
    """Return the index, relative to `json_object`, of the key `name` within the key `parent`."""
    if parent < 0:
        return parent
    size = name.end - name.start
    slot: cython.uchar = hash_key(name.start, size, parent)
    while json_object.data[slot]:
        key = json_object + json_object.data[slot]
        if key.size == size and key.argument == parent and is_equal(key.data, name.start, size):
            return json_object.data[slot]
        slot += 1
    return UNUSED_KEY if parent else UNKNOWN_KEY


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def store_value(
    json_object: cython.pointer[cython.const[Instruction]],
    key: cython.int,
    value: Span,
    values: cython.pointer[JsonValues],
) -> cython.void:
    size = value.end - value.start
    if key > 0 and json_object[key].role != Role.IGNORED:
        values.spans[key] = value
        values.found_keys |= cython.cast(uint64_t, 1) << key
    elif key == UNKNOWN_KEY and size:
        values.has_unknown_integer |= skip_range(value.start, value.end, 48, 57) == value.end
        if value.start[0] == ord("/") or (size > 13 and not memcmp(value.end - 9, b" HTTP/", 6)):
            values.has_unknown_path = True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def parse_value(
    json_object: cython.pointer[cython.const[Instruction]],
    key: cython.int,
    start: Text,
    end: Text,
    depth: cython.int,
    values: cython.pointer[JsonValues],
) -> Text:
    """Parse the value of `key`, and return its end or NULL. `null` is stored as an empty string."""
    if start == end:
        return cython.NULL
    if start[0] == ord('"'):
        position = find_closing_quote(start + 1, end)
        store_value(json_object, key, make_span(start + 1, position), values)
        return position + 1 if position < end else cython.NULL
    if start[0] in b"{[":
        return parse_container(json_object, key, start, end, depth + 1, values)
    position = skip_range(start, end, ord("0"), ord("9"))
    while position < end and (
        is_digit(position[0]) or is_letter(position[0]) or position[0] in b"+-."
    ):
        position += 1
    is_null: cython.bint = position - start == 4 and memcmp(start, b"null", 4) == 0
    store_value(json_object, key, make_span(start, start if is_null else position), values)
    return position if position > start else cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def parse_container(
    json_object: cython.pointer[cython.const[Instruction]],
    parent: cython.int,
    start: Text,
    end: Text,
    depth: cython.int,
    values: cython.pointer[JsonValues],
) -> Text:
    """Parse an object or an array, whose first item counts as the value of the key `parent`."""
    is_object: cython.bint = start[0] == ord("{")
    closing_byte: cython.uchar = ord("}") if is_object else ord("]")
    position = skip_spaces(start + 1, end)
    if position < end and position[0] == closing_byte:
        return position + 1
    key = parent
    while position < end and depth <= MAX_DEPTH:
        if is_object:
            if position[0] != ord('"'):
                break
            name = make_span(position + 1, find_closing_quote(position + 1, end))
            position = skip_spaces(name.end + (name.end < end), end)
            if position == end or position[0] != ord(":"):
                break
            position = skip_spaces(position + 1, end)
            key = find_key(json_object, parent, name)
        position = parse_value(json_object, key, position, end, depth, values)
        if not position:
            break
        position = skip_spaces(position, end)
        if position < end and position[0] == closing_byte:
            return position + 1
        if position == end or position[0] != ord(","):
            break
        position, key = skip_spaces(position + 1, end), UNUSED_KEY
    return cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def parse_object(
    json_object: cython.pointer[cython.const[Instruction]],
    start: Text,
    end: Text,
    values: cython.pointer[JsonValues],
) -> cython.bint:
    """Fill `values`, and return whether the text is exactly one JSON object."""
    values.found_keys, values.has_unknown_integer, values.has_unknown_path = 0, False, False
    if start == end or start[0] != ord("{"):
        return False
    position = parse_container(json_object, 0, start, end, 1, values)
    return position != cython.NULL and skip_spaces(position, end) == end
