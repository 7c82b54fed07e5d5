"""Matches one line against a program.

The matcher backtracks, but a program has no loops and no instruction is retried at another
length. So the number of paths is fixed by the program, and the time is linear in the line's size.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tasks.formats.native.clients import (
    is_address,
    is_valid_client,
    select_client,
    strip_port,
)
from cython.cimports.tasks.formats.native.common import (
    Span,
    Text,
    count_trailing_zeros,
    find_byte,
    get_bit,
    is_equal,
    load_word,
    make_span,
    parse_digits,
    skip_range,
)
from cython.cimports.tasks.formats.native.json_objects import JsonValues, parse_object
from cython.cimports.tasks.formats.native.program import (
    END_OF_LINE,
    FIRST_ALTERNATIVE,
    MAX_CHOICE_DEPTH,
    Instruction,
    Operation,
    Role,
    find_closing_quote,
)
from cython.cimports.tasks.formats.native.strings import unescape_json
from cython.cimports.tasks.formats.native.times import (
    parse_clock,
    parse_date,
    parse_timestamp,
    parse_unix_time,
    parse_zone,
)

MAX_SIZE_DIGITS = cython.declare(cython.int, 14)  # Under 100 TB, so that sums fit in 64 bits.

# A choice that has alternatives left to try, and the state in which to try them.
ChoicePoint = cython.struct(
    table=cython.pointer[uint64_t], remaining=uint64_t, position=Text, present=uint64_t
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def parse_integer(start: Text, end: Text) -> int64_t:
    """Return the value of up to `MAX_SIZE_DIGITS` digits, or -1."""
    if 0 < end - start <= MAX_SIZE_DIGITS and skip_range(start, end, ord("0"), ord("9")) == end:
        return parse_digits(start, end)
    return -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def parse_time(role: Role, start: Text, end: Text, record: cython.pointer[Record]) -> Text:
    """Store the time at `start` in `record`, and return its end or NULL."""
    result = cython.address(record.numbers[cython.cast(cython.int, Role.TIME)])
    record.present |= get_bit(Role.TIME)
    cache = cython.address(record.cached_time)
    compared_size = min(end - start, cache.size + 3)
    if (
        compared_size == cache.compared_size
        and role == cache.role
        and is_equal(start, cache.text, compared_size)
    ):
        result[0] = cache.value
        return start + cache.size
    if role == Role.UNIX_SECONDS:
        time_end = parse_unix_time(start, end, False, result)
    else:
        has_zone: cython.bint = record.present & get_bit(Role.ZONE) != 0
        offset = record.numbers[cython.cast(cython.int, Role.ZONE)] if has_zone else 0
        time_end = parse_timestamp(start, end, role == Role.TIME, offset, result)
        if not time_end:
            return parse_unix_time(start, end, True, result)
    if time_end and time_end - start <= 40 and role != Role.LOCAL_TIME:
        cache.role, cache.size, cache.value = role, time_end - start, result[0]
        cache.compared_size = min(end - start, cache.size + 3)
        memcpy(cache.text, start, cache.compared_size)
    return time_end


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def store_field(role: Role, start: Text, end: Text, record: cython.pointer[Record]) -> cython.bint:
    """Store the text in `record` unless it means "no value", and return whether it is valid."""
    while start < end and start[0] == ord(" "):
        start += 1
    while start < end and end[-1] == ord(" "):
        end -= 1
    if role == Role.URL_WITH_DASH:
        role = Role.URL
        end -= start < end and end[-1] == ord("-") and find_byte(start, end, ord("?")) == end
    is_dash: cython.bint = end - start == 1 and start[0] == ord("-")
    number = cython.address(record.numbers[cython.cast(cython.int, role)])
    if role in (Role.CLIENT, Role.CLIENT_AND_PORT, Role.CLIENT_ADDRESS):
        if role == Role.CLIENT_AND_PORT:
            end = strip_port(start, end)
        elif role == Role.CLIENT_ADDRESS:
            client = select_client(start, end)
            if not is_address(client.start, client.end):
                return False
        role = Role.CLIENT
        if not is_valid_client(start, end):
            return False
    elif role == Role.SIZE:
        number[0] = 0 if is_dash else parse_integer(start, end)
        if number[0] < 0:
            return False
    elif role == Role.STATUS:
        if is_dash:
            return True
        number[0] = parse_integer(start, end)
        if number[0] < 0 or (end - start != 3 and number[0] != 0):
            return False
    elif role in (Role.TIME, Role.LOCAL_TIME, Role.UNIX_SECONDS):
        return parse_time(role, start, end, record) == end
    elif role in (Role.ADDRESS, Role.NAME):
        return is_address(start, end) == (role == Role.ADDRESS)
    elif role == Role.DATE:
        if parse_date(start, end, number) != end:
            return False
    elif role == Role.ZONE:
        if parse_zone(start, end, number) != end:
            return False
    elif role == Role.CLOCK:
        if parse_clock(start, end, number) != end:
            return False
    elif (
        start == end or is_dash or (role == Role.FORWARDED and not select_client(start, end).start)
    ):
        return True
    record.spans[cython.cast(cython.int, role)] = make_span(start, end)
    record.present |= get_bit(role)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def match_json(
    program: cython.pointer[cython.const[Instruction]],
    json_object: cython.pointer[cython.const[Instruction]],
    text: Span,
    scratch: cython.p_uchar,
    nesting: cython.int,
    record: cython.pointer[Record],
) -> Outcome:
    """Match a JSON object. Of several keys with one role, the first in the program is used."""
    values = cython.declare(JsonValues)
    if not parse_object(json_object, text.start, text.end, cython.address(values)):
        return Outcome.REJECTED
    found_roles: uint64_t = 0
    while values.found_keys:
        index = count_trailing_zeros(values.found_keys)
        values.found_keys &= values.found_keys - 1
        key, value = json_object + index, values.spans[index]
        found_roles |= get_bit(key.role)
        if value.start == value.end or record.present & get_bit(
            Role.TIME if key.role == Role.LOCAL_TIME else key.role
        ):
            continue
        value = unescape_json(value.start, value.end, scratch + (value.start - text.start))
        if key.role != Role.NESTED:
            if not store_field(key.role, value.start, value.end, record):
                return Outcome.REJECTED
        elif nesting < MAX_NESTING:
            while value.start < value.end and value.end[-1] in b"\r\n":
                value.end -= 1
            nested_scratch = scratch + (text.end - text.start)
            outcome = match_line(
                program, key.next_index, value, nested_scratch, nesting + 1, record
            )
            if outcome != Outcome.REJECTED:
                return outcome
            record.present = 0

    url_roles = get_bit(Role.URL) | get_bit(Role.REQUEST) | get_bit(Role.PATH)
    integer_roles = get_bit(Role.STATUS) | get_bit(Role.SIZE)
    required_roles = get_bit(Role.TIME) | get_bit(Role.CLIENT)
    if (
        record.present & required_roles != required_roles
        or (json_object.role != Role.IGNORED and not found_roles & get_bit(json_object.role))
        or (json_object.argument and values.has_unknown_path and not found_roles & url_roles)
        or (json_object.argument and values.has_unknown_integer and ~found_roles & integer_roles)
    ):
        return Outcome.REJECTED
    return Outcome.ACCEPTED


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def skip_run(
    instruction: cython.pointer[cython.const[Instruction]], start: Text, end: Text
) -> Text:
    while start < end and instruction.data[start[0]]:
        start = skip_range(start + 1, end, instruction.low, instruction.high)
    return start


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def match_word_list(
    instruction: cython.pointer[cython.const[Instruction]], start: Text, end: Text
) -> Text:
    position = skip_run(instruction, start, end)
    while start < position < end and position[0] == ord(" "):
        if position[-1] == ord(","):
            position = skip_run(instruction, position + 1, end)
        elif end - position > 3 and position[1] == ord(":") and position[2] == ord(" "):
            position = skip_run(instruction, position + 3, end)
        else:
            break
    return position


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_literal(
    instruction: cython.pointer[cython.const[Instruction]], start: Text, end: Text
) -> Text:
    """Return the position of the instruction's data, or `end`."""
    while True:
        start = find_byte(start, end, instruction.data[0])
        if end - start < instruction.size:
            return end
        if instruction.size == 1 or is_equal(start, instruction.data, instruction.size):
            return start
        start += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def match_line(
    program: cython.pointer[cython.const[Instruction]],
    index: cython.int,
    line: Span,
    scratch: cython.p_uchar,
    nesting: cython.int,
    record: cython.pointer[Record],
) -> Outcome:
    """Run `program` from the instruction `index` on `line`, and fill `record`.

    Unescaped values are written to `scratch`, at their offsets in the line. It must have the size
    of the line once for each level of nesting, of which there are at most `MAX_NESTING + 1`.
    """
    choices = cython.declare(ChoicePoint[MAX_CHOICE_DEPTH])
    choice_count: cython.int = 0
    position: Text = line.start
    end = line.end
    record.present = 0
    while True:
        instruction, start = program + index, position
        operation = instruction.operation
        index = instruction.next_index
        if operation == Operation.CHOICE:
            table = cython.cast(cython.pointer[uint64_t], instruction.data)
            next_byte = cython.cast(cython.int, start[0]) if start < end else END_OF_LINE
            if table[next_byte]:
                index = table[FIRST_ALTERNATIVE + count_trailing_zeros(table[next_byte])]
                remaining = table[next_byte] & table[next_byte] - 1
                choices[choice_count] = ChoicePoint(table, remaining, start, record.present)
                choice_count += remaining != 0
                continue
            position = cython.NULL
        elif operation == Operation.LITERAL:
            pass
        elif operation == Operation.RUN:
            position = skip_run(instruction, start, end)
            if position - start < instruction.argument:
                position = cython.NULL
        elif operation == Operation.WORD_LIST:
            position = match_word_list(instruction, start, end)
        elif operation == Operation.QUOTED:
            position = find_closing_quote(start, end)
        elif operation == Operation.UNTIL:
            position = find_literal(instruction, start, end)
        elif operation == Operation.REST:
            position = end
        elif operation == Operation.TIMESTAMP:
            position = parse_time(instruction.role, start, end, record)
        elif operation == Operation.AHEAD:
            if start == end or not instruction.data[start[0]]:
                position = cython.NULL
        elif operation == Operation.ABSENT:
            if find_literal(instruction, start, end) != end:
                position = cython.NULL
        elif operation == Operation.END:
            if start != end:
                position = cython.NULL
        elif operation == Operation.MARK:
            record.present |= get_bit(FIRST_MARK_BIT + instruction.argument)
        elif operation == Operation.JSON_OBJECT:
            outcome = match_json(
                program, instruction, make_span(start, end), scratch, nesting, record
            )
            if outcome != Outcome.REJECTED:
                return outcome
            position = cython.NULL
        else:
            return Outcome.ACCEPTED if operation == Operation.ACCEPT else Outcome.SKIPPED

        if (
            position != cython.NULL
            and end - position >= instruction.literal_size
            and load_word(position) & instruction.literal_mask == instruction.literal
        ):
            value = make_span(start, position)
            position += instruction.literal_size
            if instruction.role == Role.IGNORED or operation == Operation.TIMESTAMP:
                continue
            if instruction.is_json:
                value = unescape_json(start, value.end, scratch + (start - line.start))
            if store_field(instruction.role, value.start, value.end, record):
                continue
        if not choice_count:
            return Outcome.REJECTED
        choice: cython.pointer[ChoicePoint] = choices + choice_count - 1
        index = choice.table[FIRST_ALTERNATIVE + count_trailing_zeros(choice.remaining)]
        position, record.present = choice.position, choice.present
        choice.remaining &= choice.remaining - 1
        choice_count -= choice.remaining == 0
