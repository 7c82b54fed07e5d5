from libc.stdint cimport uint64_t

from tasks.formats.native.common cimport Span, Text
from tasks.formats.native.program cimport MAX_KEYS_WITH_ROLES, Instruction

cdef struct JsonValues:
    uint64_t found_keys  # A bit for the index of each key that has a value in `spans`.
    Span spans[MAX_KEYS_WITH_ROLES + 1]
    bint has_unknown_integer
    bint has_unknown_path

cdef bint parse_object(
    const Instruction* json_object, Text start, Text end, JsonValues* values
) noexcept nogil
