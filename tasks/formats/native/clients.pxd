from libc.stdint cimport int64_t

from tasks.formats.native.common cimport Span, Text

cdef bint is_valid_client(Text start, Text end) noexcept nogil
cdef bint is_address(Text start, Text end) noexcept nogil
cdef Text strip_port(Text start, Text end) noexcept nogil
cdef Span select_client(Text start, Text end) noexcept nogil
cdef int64_t write_client(Text start, Text end, unsigned char* output) noexcept nogil
