from libc.stdint cimport int64_t

from tasks.formats.native.common cimport Column, Text

cdef unsigned char* reallocate(void* memory, int64_t size) except NULL nogil
cdef int append_null(Column* column) except -1 nogil
cdef int append_integer(Column* column, int64_t value) except -1 nogil
cdef int append_view(Column* column, Text start, int64_t size, int64_t offset) except -1 nogil
cdef unsigned char* reserve_heap(Column* column, int64_t size) except NULL nogil
cdef int commit_text(Column* column, int64_t size) except -1 nogil
cdef tuple export_column(Column* column)
cdef void free_column(Column* column) noexcept nogil
