from libc.stdint cimport int64_t, uint64_t

from tasks.formats.native.common cimport Text, find_byte

# `tasks.formats.log_formats.patterns` documents the operations and the roles.
cpdef enum Operation:
    LITERAL, RUN, WORD_LIST, QUOTED, UNTIL, REST, TIMESTAMP
    AHEAD, ABSENT, END, MARK, CHOICE, JSON_OBJECT, JSON_KEY, ACCEPT, SKIP

cpdef enum Role:
    IGNORED, TIME, CLIENT, METHOD, URL, STATUS, SIZE, REFERRER, AGENT, LINE
    FORWARDED, REQUEST, URL_WITH_DASH, PATH, QUERY, DATE, CLOCK, ZONE
    LOCAL_TIME, UNIX_SECONDS, CLIENT_AND_PORT, CLIENT_ADDRESS, ADDRESS, NAME, NESTED
    ROLE_COUNT

cdef enum:
    END_OF_LINE = 256  # A choice's data: a mask of alternatives for each byte and for this,
    FIRST_ALTERNATIVE = 257  # then each alternative's index, all of 64 bits.
    MAX_CHOICE_DEPTH = 64
    MAX_KEYS_WITH_ROLES = 63

cdef struct Instruction:
    Operation operation
    Role role
    bint is_json  # Whether the matched text has JSON escapes.
    int argument  # A run's minimum size, a mark, an object's strictness, or a key's parent key.
    int size
    Text data
    unsigned char low  # A range of the bytes of a run, to skip many at a time.
    unsigned char high
    int literal_size  # Up to 8 bytes that must follow the matched text.
    uint64_t literal
    uint64_t literal_mask
    int next_index

cdef class Program:
    cdef Instruction* instructions
    cdef int start_index
    cdef list referenced_data

cdef inline unsigned char hash_key(Text start, int64_t size, int parent) noexcept nogil:
    return size * 29 + parent * 67 + (start[0] * 7 + start[size - 1] if size else 0)

cdef inline Text find_closing_quote(Text start, Text end) noexcept nogil:
    """Return the first double quote that no backslash escapes, or `end`."""
    cdef Text quote = find_byte(start, end, 34)
    cdef Text escapes
    while quote < end:
        escapes = quote
        while escapes > start and escapes[-1] == 92:
            escapes -= 1
        if (quote - escapes) & 1 == 0:
            return quote
        quote = find_byte(quote + 1, end, 34)
    return end
