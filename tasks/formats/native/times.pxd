from libc.stdint cimport int64_t

from tasks.formats.native.common cimport Text

cdef Text parse_date(Text start, Text end, int64_t* result) noexcept nogil
cdef Text parse_clock(Text start, Text end, int64_t* result) noexcept nogil
cdef Text parse_zone(Text start, Text end, int64_t* result) noexcept nogil
cdef Text parse_timestamp(
    Text start, Text end, bint requires_zone, int64_t offset, int64_t* result
) noexcept nogil
cdef Text parse_unix_time(Text start, Text end, bint infers_unit, int64_t* result) noexcept nogil
