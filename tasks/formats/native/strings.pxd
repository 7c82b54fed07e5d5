from tasks.formats.native.common cimport Span, Text

cdef Span unescape_json(Text start, Text end, unsigned char* output) noexcept nogil
cdef unsigned char* write_decoded(Text start, Text end, unsigned char* output) noexcept nogil
cdef bint split_request(Text start, Text end, Span* method, Span* target) noexcept nogil
cdef unsigned char* write_url(Span target, Span query, unsigned char* output) noexcept nogil
