from libc.stdint cimport int64_t, uint64_t

from tasks.formats.native.common cimport Span, Text
from tasks.formats.native.program cimport Instruction, Role

cdef enum Outcome:
    REJECTED, SKIPPED, ACCEPTED

cdef enum:
    FIRST_MARK_BIT = 32
    MAX_NESTING = 2

# The most recent time. Consecutive lines often have the same.
cdef struct CachedTime:
    Role role
    unsigned char text[64]
    int64_t size
    int64_t compared_size  # With the bytes after it that could have continued it.
    int64_t value

cdef struct Record:
    CachedTime cached_time
    uint64_t present  # A bit for each role that has a value, then one for each mark.
    Span spans[<int>Role.ROLE_COUNT]
    int64_t numbers[<int>Role.ROLE_COUNT]

cdef Outcome match_line(
    const Instruction* program,
    int index,
    Span line,
    unsigned char* scratch,
    int nesting,
    Record* record,
) noexcept nogil
