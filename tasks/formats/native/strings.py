"""Escape sequences, request lines and URLs."""

import cython
from cython.cimports.libc.string import memchr, memcmp, memcpy, strchr
from cython.cimports.tasks.formats.native.common import (
    Span,
    Text,
    find_byte,
    is_digit,
    is_letter,
    make_span,
)

JSON_ESCAPES = cython.declare(cython.p_const_char, b'"\\/bfnrt')
JSON_ESCAPED_BYTES = cython.declare(cython.p_const_char, b'"\\/\b\f\n\r\t')


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def parse_escape(start: Text, end: Text, letter: cython.uchar, size: cython.int) -> cython.int:
    """Return the value of a backslash, `letter` and `size` hexadecimal digits, or -1."""
    if end - start < 2 + size or start[0] != ord("\\") or start[1] != letter:
        return -1
    value = 0
    for index in range(2, 2 + size):
        if is_digit(start[index]):
            value = value * 16 + start[index] - ord("0")
        elif ord("a") <= start[index] | 32 <= ord("f"):
            value = value * 16 + (start[index] | 32) - ord("a") + 10
        else:
            return -1
    return value


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_utf8(code_point: cython.int, output: cython.p_uchar) -> cython.p_uchar:
    size: cython.int = 1 + (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)
    for index in range(size - 1, 0, -1):
        output[index] = 0x80 | code_point & 0x3F
        code_point >>= 6
    output[0] = code_point | (0xF00 >> size if size > 1 else 0)
    return output + size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def unescape_json(start: Text, end: Text, output: cython.p_uchar) -> Span:
    """Return the value of a JSON string's content, written to `output` if it has escapes.

    The value is never longer. An escape that JSON does not define stands for itself.
    """
    if find_byte(start, end, ord("\\")) == end:
        return make_span(start, end)
    position = output
    while start < end:
        if start[0] == ord("\\") and end - start >= 2 and start[1]:
            escape = strchr(JSON_ESCAPES, start[1])
            if escape:
                position[0] = JSON_ESCAPED_BYTES[escape - JSON_ESCAPES]
                position, start = position + 1, start + 2
                continue
            code_point = parse_escape(start, end, ord("u"), 4)
            if code_point >= 0:
                start += 6
                low = parse_escape(start, end, ord("u"), 4)
                if 0xD800 <= code_point < 0xDC00 <= low < 0xE000:
                    code_point = 0x10000 + ((code_point & 0x3FF) << 10 | low & 0x3FF)
                    start += 6
                position = write_utf8(0xFFFD if code_point >> 11 == 0x1B else code_point, position)
                continue
        position[0] = start[0]
        position, start = position + 1, start + 1
    return make_span(output, position)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def decode_escaped_character(start: Text, end: Text) -> cython.int:
    r"""Return the non-ASCII code point whose UTF-8 bytes are written as `\xNN`, or -1."""
    lead = parse_escape(start, end, ord("x"), 2)
    if not 0xC2 <= lead <= 0xF4:
        return -1
    size: cython.int = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    code_point = lead & 0x7F >> size
    for index in range(1, size):
        byte = parse_escape(start + 4 * index, end, ord("x"), 2)
        if not 0x80 <= byte < 0xC0:
            return -1
        code_point = code_point << 6 | byte & 0x3F
    is_overlong: cython.bint = code_point < (0x10000 if size == 4 else 0x800 if size == 3 else 0x80)
    return -1 if is_overlong or code_point >> 11 == 0x1B or code_point > 0x10FFFF else code_point


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_decoded(start: Text, end: Text, output: cython.p_uchar) -> cython.p_uchar:
    r"""Copy text, decoding the `\xNN` escapes that form UTF-8, and return the end of the copy.

    Other escapes remain. Those of bytes from 0x80 up are put in lower case.
    """
    if find_byte(start, end, ord("\\")) == end:
        memcpy(output, start, end - start)
        return output + (end - start)
    while start < end:
        code_point = decode_escaped_character(start, end)
        if code_point >= 0:
            size = write_utf8(code_point, output) - output
            output, start = output + size, start + 4 * size
        elif parse_escape(start, end, ord("x"), 2) >= 0x80:
            output[0], output[1], output[2], output[3] = b"\\", b"x", start[2] | 32, start[3] | 32
            output, start = output + 4, start + 4
        else:
            size = 2 if end - start >= 2 and start[0] == start[1] == ord("\\") else 1
            memcpy(output, start, size)
            output, start = output + size, start + size
    return output


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_authority(start: Text, end: Text) -> Text:
    """Return the position after a leading `scheme://`, or NULL."""
    position = start
    while position < end and is_letter(position[0]):
        position += 1
    if position > start and end - position >= 3 and memcmp(position, b"://", 3) == 0:
        return position + 3
    return cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def split_request(
    start: Text, end: Text, method: cython.pointer[Span], target: cython.pointer[Span]
) -> cython.bint:
    """Set `method` and `target`, and return whether the text is an HTTP request line."""
    if start == end or not is_letter(start[0]):
        return False
    position = start
    while position < end and (is_letter(position[0]) or position[0] in b"-_"):
        position += 1
    if position == end or position[0] != ord(" "):
        return False
    method[0] = make_span(start, position)
    version = end
    while version > position and (is_digit(version[-1]) or version[-1] == ord(".")):
        version -= 1
    has_protocol: cython.bint = version - position >= 6 and memcmp(version - 6, b" HTTP/", 6) == 0
    if has_protocol:
        end = version - 6
    while position < end and position[0] == ord(" "):
        position += 1
    while position < end and end[-1] == ord(" "):
        end -= 1
    target[0] = make_span(position, end)
    return position < end and (
        has_protocol or position[0] == ord("/") or find_authority(position, end) != cython.NULL
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_url(target: Span, query: Span, output: cython.p_uchar) -> cython.p_uchar:
    """Write `target` without its scheme and host, then `query` unless `target` includes one.

    `output` has room for both and two more bytes. Return the end of what was written.
    """
    path = find_authority(target.start, target.end)
    if path:
        while path < target.end and path[0] not in b"/?":
            path += 1
        output[0] = ord("/")
        output += path == target.end or path[0] != ord("/")
        target.start = path
    output = write_decoded(target.start, target.end, output)
    if query.start == query.end or memchr(target.start, ord("?"), target.end - target.start):
        return output
    output[0] = ord("?")
    return write_decoded(query.start, query.end, output + (query.start[0] != ord("?")))
