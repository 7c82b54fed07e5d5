"""The canonical form of a client: lower case, no port, and IPv6 as in RFC 5952."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memchr, memcmp, memcpy
from cython.cimports.tasks.formats.native.common import (
    AF_INET6,
    Span,
    Text,
    count_trailing_zeros,
    get_bit,
    inet_pton,
    is_digit,
    make_span,
    match_byte,
    match_range,
)

HEX_DIGITS = cython.declare(cython.p_const_char, b"0123456789abcdef")
IPV4_MAPPED_PREFIX = cython.declare(cython.p_const_char, b"\0\0\0\0\0\0\0\0\0\0\xff\xff")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_numeric_dots(start: Text, end: Text) -> uint64_t:
    """Return a bit for each dot in up to 32 digits and dots, or 0 for any other text."""
    if end - start > 32:
        return 0
    dots: uint64_t = match_byte(start, ord(".")) | match_byte(start + 16, ord(".")) << 16
    digits: uint64_t = match_range(start, 48, 57) | match_range(start + 16, 48, 57) << 16
    is_numeric: cython.bint = count_trailing_zeros(~(dots | digits)) >= end - start
    return dots & get_bit(end - start) - 1 if is_numeric else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_bits(bits: uint64_t, count: cython.int) -> cython.bint:
    """Return whether at least `count` bits are set."""
    for _ in range(count - 1):
        bits &= bits - 1
    return bits != 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_valid_client(start: Text, end: Text) -> cython.bint:
    """Reject an empty client, and what an interrupted write leaves before the next line's."""
    if start == end or (start[0] == ord("-") and end - start > 1 and start[1] != ord(",")):
        return False
    if end - start <= 16 and not has_bits(
        match_byte(start, ord(".")) & get_bit(end - start) - 1, 4
    ):
        return True
    return not has_bits(find_numeric_dots(start, end), 4)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def parse_ipv6(start: Text, end: Text, address: cython.p_uchar) -> cython.bint:
    terminated = cython.declare(cython.char[46])
    if end - start > 45 or memchr(start, 0, end - start):
        return False
    memcpy(terminated, start, end - start)
    terminated[end - start] = 0
    return inet_pton(AF_INET6, terminated, address) == 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_address(start: Text, end: Text) -> cython.bint:
    """Return whether the text is an IP address, or an IPv4 address with a port."""
    address = cython.declare(cython.uchar[16])
    if start == end:
        return False
    if has_bits(find_numeric_dots(start, strip_port(start, end)), 3):
        return True
    colon = cython.cast(Text, memchr(start, ord(":"), min(end - start, 5)))
    return colon != cython.NULL and parse_ipv6(start, end, address)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def strip_port(start: Text, end: Text) -> Text:
    """Return the end of the text without a final colon and digits."""
    position = end
    while position > start and is_digit(position[-1]):
        position -= 1
    return position - 1 if start + 1 < position < end and position[-1] == ord(":") else end


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def select_client(start: Text, end: Text) -> Span:
    """Return the first item of a comma-separated list that is not `unknown` or `-`, or NULLs."""
    while start < end:
        comma = cython.cast(Text, memchr(start, ord(","), end - start))
        item = make_span(start, comma if comma else end)
        start = comma + 1 if comma else end
        while item.start < item.end and item.start[0] == ord(" "):
            item.start += 1
        while item.start < item.end and item.end[-1] == ord(" "):
            item.end -= 1
        size = item.end - item.start
        is_unknown: cython.bint = (
            size == 7 and item.start[0] in b"uU" and not memcmp(item.start + 1, b"nknown", 6)
        )
        if size and not is_unknown and not (size == 1 and item.start[0] == ord("-")):
            return item
    return make_span(cython.NULL, cython.NULL)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_ipv4(address: Text, output: cython.p_uchar) -> cython.p_uchar:
    for index in range(4):
        octet = address[index]
        output[0] = 48 + octet // 100
        output += octet >= 100
        output[0] = 48 + octet // 10 % 10
        output += octet >= 10
        output[0], output[1] = 48 + octet % 10, ord(".")
        output += 2
    return output - 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_ipv6(address: Text, output: cython.p_uchar) -> cython.p_uchar:
    """Unlike `inet_ntop`, this is the same in every C library, and calls no `sprintf`."""
    run_length = 0
    longest_length, longest_start = 1, 8
    for index in range(8):
        run_length = 0 if address[2 * index] | address[2 * index + 1] else run_length + 1
        if run_length > longest_length:
            longest_length, longest_start = run_length, index + 1 - run_length
    for index in range(8):
        is_elided: cython.bint = longest_start <= index < longest_start + longest_length
        if index == longest_start or (index and not is_elided):
            output[0] = ord(":")
            output += 1
        if not is_elided:
            group: cython.int = address[2 * index] << 8 | address[2 * index + 1]
            for shift in range(12, -1, -4):
                output[0] = HEX_DIGITS[group >> shift & 15]
                output += (group >> shift != 0) | (shift == 0)
    output[0] = ord(":")
    return output + (longest_start + longest_length == 8)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_lower_case(start: Text, end: Text, output: cython.p_uchar) -> cython.p_uchar:
    for index in range(end - start):
        output[index] = start[index] + (32 if ord("A") <= start[index] <= ord("Z") else 0)
    return output + (end - start)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def rewrite_client(start: Text, end: Text, output: cython.p_uchar) -> int64_t:
    address = cython.declare(cython.uchar[16])
    item = select_client(start, end)
    if item.start:
        start, end = item.start, item.end
    host = make_span(start, strip_port(start, end))
    if host.end - start > 2 and start[0] == ord("[") and host.end[-1] == ord("]"):
        start, end = start + 1, host.end - 1
        host = make_span(start, end)
    percent = cython.cast(Text, memchr(start, ord("%"), end - start))
    if parse_ipv6(start, percent if percent else end, address):
        zone = make_span(percent if percent else end, end)
    elif not memchr(host.start, ord(":"), host.end - host.start):
        return write_lower_case(host.start, host.end, output) - output
    elif parse_ipv6(host.start, host.end, address):
        zone = make_span(end, end)
    else:
        return write_lower_case(start, end, output) - output
    if memcmp(address, IPV4_MAPPED_PREFIX, 12) == 0:
        return write_ipv4(cython.address(address[12]), output) - output
    return write_lower_case(zone.start, zone.end, write_ipv6(address, output)) - output


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_client(start: Text, end: Text, output: cython.p_uchar) -> int64_t:
    """Write the canonical client and return its size. `output` has 48 bytes more than the text."""
    if count_trailing_zeros(~match_range(start, ord("."), ord("9"))) < end - start:
        return rewrite_client(start, end, output)
    memcpy(output, start, 16)  # An IPv4 address is canonical.
    return end - start
