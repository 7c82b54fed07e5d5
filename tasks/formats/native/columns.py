"""Builders of Arrow arrays: 64-bit integers and string views."""

import cython
from cython.cimports.cpython.buffer import PyBuffer_FillInfo
from cython.cimports.libc.stdint import INT32_MAX, int64_t, uint64_t
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memset
from cython.cimports.tasks.formats.native.common import (
    NULL_POINTER,
    PADDING_SIZE,
    Column,
    Text,
    load_word,
    mask_bytes,
)

MAX_INLINE_SIZE = cython.declare(int64_t, 12)  # Arrow stores a shorter string in its view.


@cython.cclass
class OwnedBuffer:
    """Exposes allocated memory through the buffer protocol, and frees it when collected."""

    memory: cython.p_void
    size: int64_t

    def __getbuffer__(self, view: cython.pointer[cython.Py_buffer], flags: cython.int):
        PyBuffer_FillInfo(view, self, self.memory, self.size, 1, flags)

    def __dealloc__(self):
        free(self.memory)


@cython.cfunc
@cython.nogil
@cython.exceptval(NULL_POINTER, check=False)
def reallocate(memory: cython.p_void, size: int64_t) -> cython.p_uchar:
    """Return `memory` resized to `size` bytes, or raise `MemoryError` and leave it allocated."""
    resized = realloc(memory, max(size, 1))
    if not resized:
        with cython.gil:
            raise MemoryError
    return cython.cast(cython.p_uchar, resized)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def grow_column(column: cython.pointer[Column]) -> cython.int:
    capacity = max(1024, 2 * column.capacity)
    column.items = reallocate(column.items, capacity * column.item_size)
    column.validity = reallocate(column.validity, capacity // 8)
    memset(column.validity + column.capacity // 8, 0xFF, (capacity - column.capacity) // 8)
    column.capacity = capacity
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(NULL_POINTER, check=False)
def append_item(column: cython.pointer[Column]) -> cython.p_uchar:
    if column.length == column.capacity:
        grow_column(column)
    column.length += 1
    return column.items + (column.length - 1) * column.item_size


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def append_null(column: cython.pointer[Column]) -> cython.int:
    index = column.length
    memset(append_item(column), 0, column.item_size)
    column.validity[index >> 3] &= ~(1 << (index & 7))
    column.null_count += 1
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def append_integer(column: cython.pointer[Column], value: int64_t) -> cython.int:
    cython.cast(cython.pointer[int64_t], append_item(column))[0] = value
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def append_view(
    column: cython.pointer[Column], start: Text, size: int64_t, offset: int64_t
) -> cython.int:
    """Append the `size` bytes at `start`, which are at `offset` in the array's data buffer."""
    view = cython.cast(cython.pointer[uint64_t], append_item(column))
    view[0] = size | mask_bytes(load_word(start), size) << 32
    suffix = mask_bytes(load_word(start + 4), max(size, 4) - 4)
    inline_mask: uint64_t = -cython.cast(uint64_t, size <= MAX_INLINE_SIZE)  # Avoids a branch.
    view[1] = suffix & inline_mask | cython.cast(uint64_t, offset) << 32 & ~inline_mask
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(NULL_POINTER, check=False)
def reserve_heap(column: cython.pointer[Column], size: int64_t) -> cython.p_uchar:
    """Return the end of the column's data buffer, with room for `size` more bytes."""
    required = column.heap_size + size + PADDING_SIZE
    if required >= column.heap_capacity:
        if required >= INT32_MAX:
            with cython.gil:
                raise MemoryError("The strings of one column exceed the limit of 2 GiB.")
        capacity = min(2 * required + 4096, INT32_MAX)
        column.heap = reallocate(column.heap, capacity)
        column.heap_capacity = capacity
    return column.heap + column.heap_size


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def commit_text(column: cython.pointer[Column], size: int64_t) -> cython.int:
    """Append the `size` bytes that were written at the result of `reserve_heap`."""
    append_view(column, column.heap + column.heap_size, size, column.heap_size)
    column.heap_size += size * (size > MAX_INLINE_SIZE)
    return 0


@cython.cfunc
def take_buffer(memory: cython.pointer[cython.p_uchar], size: int64_t) -> OwnedBuffer:
    buffer: OwnedBuffer = OwnedBuffer()
    buffer.memory, buffer.size = reallocate(memory[0], size), size
    memory[0] = cython.NULL
    return buffer


@cython.cfunc
def export_column(column: cython.pointer[Column]) -> tuple:
    """Empty `column`, and return its length, null count, validity bitmap, items and data buffer."""
    exported = (
        column.length,
        column.null_count,
        take_buffer(cython.address(column.validity), (column.length + 7) // 8),
        take_buffer(cython.address(column.items), column.length * column.item_size),
        take_buffer(cython.address(column.heap), column.heap_size),
    )
    column.length = column.capacity = column.null_count = 0
    column.heap_size = column.heap_capacity = 0
    return exported


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def free_column(column: cython.pointer[Column]) -> cython.void:
    free(column.validity)
    free(column.items)
    free(column.heap)
