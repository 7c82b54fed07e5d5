# Types, compiler intrinsics and inline functions that all modules share.

from libc.stdint cimport int64_t, uint32_t, uint64_t

ctypedef const unsigned char* Text

cdef enum:
    PADDING_SIZE = 32  # The number of readable bytes after the end of any text.

cdef struct Span:
    Text start
    Text end

# An Arrow array under construction: 8-byte integers, or 16-byte views of strings.
cdef struct Column:
    int64_t item_size
    int64_t length
    int64_t capacity
    int64_t null_count
    unsigned char* validity
    unsigned char* items
    unsigned char* heap
    int64_t heap_size
    int64_t heap_capacity

cdef extern from "intrinsics.h" nogil:
    # `cython.NULL` is not accepted as an exception value.
    unsigned char* const NULL_POINTER "NULL"
    uint64_t load_word(const void* source)
    uint64_t multiply_and_fold(uint64_t left, uint64_t right)
    uint32_t match_byte(Text text, unsigned char byte)
    uint32_t match_range(Text text, unsigned char low, unsigned char high)
    uint32_t match_text(Text text, Text other)
    void* allocate_table(size_t size)
    void free_table(void* memory, size_t size)
    void prefetch "__builtin_prefetch"(const void* address)
    bint add_overflows "__builtin_add_overflow"(int64_t left, int64_t right, int64_t* result)
    int count_trailing_zeros "__builtin_ctzll"(uint64_t value)

cdef extern from "<string.h>" nogil:
    void* memmem(const void* text, size_t text_size, const void* needle, size_t needle_size)

cdef extern from "<arpa/inet.h>" nogil:
    int AF_INET6
    int inet_pton(int family, const char* text, void* address)

cdef inline Span make_span(Text start, Text end) noexcept nogil:
    cdef Span span
    span.start, span.end = start, end
    return span

cdef inline uint64_t get_bit(int index) noexcept nogil:
    return <uint64_t>1 << index

cdef inline uint64_t mask_bytes(uint64_t word, int64_t count) noexcept nogil:
    """Return the first `count` bytes of `word`, for a `count` of 0 or more."""
    cdef int half_shift = 4 * min(count, 8)
    return word & (get_bit(half_shift) << half_shift) - 1

cdef inline bint is_digit(unsigned char byte) noexcept nogil:
    return <unsigned char>(byte - 48) < 10

cdef inline bint is_letter(unsigned char byte) noexcept nogil:
    return <unsigned char>((byte | 32) - 97) < 26

cdef inline Text find_byte(Text start, Text end, unsigned char byte) noexcept nogil:
    """Return the position of the first `byte`, or `end`. On short text, this beats `memchr`."""
    cdef uint32_t matches
    while start < end:
        matches = match_byte(start, byte) | match_byte(start + 16, byte) << 16
        if matches:
            return min(start + count_trailing_zeros(matches), end)
        start += 32
    return end

cdef inline Text skip_range(Text start, Text end, int low, int high) noexcept nogil:
    """Return the position of the first byte that is not from `low` to `high`, or `end`."""
    cdef int count = 16
    while count == 16 and start < end:
        count = count_trailing_zeros(~match_range(start, low, high))
        start += count
    return min(start, end)

cdef inline bint is_equal(Text text, Text other, int64_t size) noexcept nogil:
    while size > 16 and match_text(text, other) == 0xFFFF:
        text, other, size = text + 16, other + 16, size - 16
    return count_trailing_zeros(~match_text(text, other)) >= size

cdef inline uint64_t parse_digits(Text start, Text end) noexcept nogil:
    """Return the value of 1 to 19 decimal digits, converting eight at a time."""
    cdef int count = (end - start - 1 & 7) + 1
    cdef uint64_t value = 0, word
    while start < end:
        word = (load_word(start) & 0x0F0F0F0F0F0F0F0FULL) << 8 * (8 - count)
        word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFULL
        word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFULL
        value = value * 100_000_000ULL + <uint32_t>(word * 10_000 + (word >> 32))
        start, count = start + count, 8
    return value
