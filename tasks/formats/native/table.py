"""A hash table that sums 64-bit integers by key.

Groups are stored densely, in order of first appearance. A group is one 16-byte cell for each key
column, then one sum for each value column. An open-addressing index holds 32 bits of each group's
hash and its number. Rows are added in batches: each is hashed, and its memory is prefetched, many
rows before it is looked up, so that the cache misses overlap.

The top byte of a cell's second word is its tag. A value of up to 15 bytes is stored in the cell,
and the tag is its size. A longer one has the tag `LONG_TAG`, with its size in the rest of that
word. The first word is then its address, or once stored, its offset in the column's data buffer.
"""

import os

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t, uintptr_t
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memcmp, memcpy, memset
from cython.cimports.tasks.formats.native.columns import (
    append_integer,
    append_null,
    append_view,
    commit_text,
    export_column,
    free_column,
    reallocate,
    reserve_heap,
)
from cython.cimports.tasks.formats.native.common import (
    Column,
    Text,
    add_overflows,
    allocate_table,
    free_table,
    get_bit,
    load_word,
    mask_bytes,
    multiply_and_fold,
    prefetch,
)

Words = cython.typedef(cython.pointer[uint64_t])

MAX_COLUMNS = cython.declare(cython.int, 16)
BATCH_SIZE = cython.declare(int64_t, 512)
PREFETCH_DISTANCE = cython.declare(int64_t, 16)
LONG_TAG = cython.declare(uint64_t, 0xFF << 56)
NULL_TAG = cython.declare(uint64_t, 0xFE << 56)
# Random, so that the input cannot be chosen to collide. The order of the output does not vary.
seeds = cython.declare(uint64_t[2], [int.from_bytes(os.urandom(8)) for _ in range(2)])
# For each size up to 15, the bits of a cell's two words that hold the value.
value_masks = cython.declare(uint64_t[32])
for _size in range(16):
    value_masks[2 * _size] = mask_bytes(~cython.cast(uint64_t, 0), _size)
    value_masks[2 * _size + 1] = mask_bytes(~cython.cast(uint64_t, 0), max(_size, 8) - 8)

# An Arrow array's buffers: the validity bitmap, the items, then the data buffers of string views.
Array = cython.struct(buffers=cython.pointer[Text], offset=int64_t)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_null(array: cython.pointer[Array], row: int64_t) -> cython.bint:
    return array.buffers[0] != cython.NULL and not array.buffers[0][row >> 3] >> (row & 7) & 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def get_string(array: cython.pointer[Array], row: int64_t, size: cython.pointer[int64_t]) -> Text:
    view = cython.cast(cython.pointer[int32_t], array.buffers[1]) + 4 * row
    size[0] = view[0]
    # Indexing instead of branching, since the sizes of many keys vary around 12.
    is_outside: cython.int = view[0] > 12
    starts = cython.declare(Text[2])
    starts[0] = cython.cast(Text, view + 1)
    starts[1] = array.buffers[1 + is_outside * (1 + view[2])] + is_outside * view[3]
    return starts[is_outside]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def set_cell(cell: Words, start: Text, size: uint64_t, high_word: uint64_t) -> cython.void:
    """Encode a string. At least 8 bytes are readable at `start`, and `high_word` has the next."""
    if size < 16:
        cell[0] = load_word(start) & value_masks[2 * size]
        cell[1] = high_word & value_masks[2 * size + 1] | size << 56
    else:
        cell[0], cell[1] = cython.cast(uintptr_t, start), LONG_TAG | size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hash_words(state: uint64_t, low: uint64_t, high: uint64_t) -> uint64_t:
    return multiply_and_fold(low ^ seeds[0], high ^ seeds[1] ^ state)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hash_cell(state: uint64_t, cell: Words) -> uint64_t:
    if cell[1] < LONG_TAG:
        return hash_words(state, cell[0], cell[1])
    position = cython.cast(Text, cython.cast(uintptr_t, cell[0]))
    last = position + (cell[1] ^ LONG_TAG) - 16
    state ^= cell[1]
    while position < last:
        state = hash_words(state, load_word(position), load_word(position + 8))
        position += 16
    return hash_words(state, load_word(last), load_word(last + 8))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hash_key_cells(row: Words, key_count: int64_t) -> uint32_t:
    state: uint64_t = 0
    for key in range(key_count):
        state = hash_cell(state, row + 2 * key)
    return multiply_and_fold(state, seeds[0] | 1)


@cython.final
@cython.cclass
class HashTable:
    """Sums `value_count` columns by key columns. `is_string` says which keys are not integers.

    An array is passed as its offset and the addresses of its buffers, which are trusted. Only
    one thread at a time may change a table.
    """

    key_count: int64_t
    value_count: int64_t
    columns: Column[16]
    groups: Words
    group_size: int64_t
    group_count: int64_t
    slots: Words
    slot_bits: cython.int
    # The current batch: its rows in the layout of groups, and their hashes.
    batch: Words
    hashes: uint32_t[512]
    text: cython.p_uchar
    text_capacity: int64_t

    def __cinit__(self, is_string: list, value_count: int64_t):
        if not is_string or len(is_string) + value_count > MAX_COLUMNS:
            raise ValueError(f"A table needs a key column, and at most {MAX_COLUMNS} columns.")
        self.key_count, self.value_count = len(is_string), value_count
        self.group_size = 8 * (2 * self.key_count + value_count)
        for index, has_views in enumerate(is_string + [False] * value_count):
            self.columns[index].item_size = 16 if has_views else 8
        size = BATCH_SIZE * self.group_size
        self.batch = cython.cast(Words, reallocate(cython.NULL, size))
        self.resize(12)

    def __dealloc__(self):
        for index in range(MAX_COLUMNS):
            free_column(self.columns + index)
        self.free_tables()
        free(self.batch)
        free(self.text)

    def add_rows(self, row_count: int64_t, arrays: list):
        """Add the rows of the key and value `arrays`. A value array of `None` counts the rows."""
        if len(arrays) != self.key_count + self.value_count:
            raise ValueError(f"Expected one array for each column, not {len(arrays)}.")
        inputs = cython.declare(Array[16])
        for index, array in enumerate(arrays):
            inputs[index] = get_array(array)
        start: int64_t = 0
        with cython.nogil:
            while start < row_count:
                size = min(BATCH_SIZE, row_count - start)
                self.encode_rows(inputs, start, size, self.batch)
                if self.key_count == 1 and self.value_count == 1:
                    self.add_batch(size, 1, 1)  # The compiler specializes this common case.
                else:
                    self.add_batch(size, self.key_count, self.value_count)
                start += size

    def add_tokens(self, row_count: int64_t, array: tuple, delimiters: bytes):
        """Count the tokens that the bytes `delimiters` separate in the strings of `array`."""
        if self.key_count != 1 or self.value_count != 1 or not delimiters:
            raise ValueError("Tokens need a delimiter, and a table with one key and one sum.")
        strings = get_array(array)
        is_delimiter = cython.declare(cython.uchar[256])
        memset(is_delimiter, 0, 256)
        delimiter: cython.uchar
        for delimiter in delimiters:
            is_delimiter[delimiter] = 1
        size: int64_t = 0
        text_size: int64_t = 0
        with cython.nogil:
            # Strings are copied end to end, so that the loop over bytes has few branches.
            for row in range(strings.offset, strings.offset + row_count):
                if is_null(cython.address(strings), row):
                    continue
                start = get_string(cython.address(strings), row, cython.address(size))
                if text_size + size + 17 > self.text_capacity:
                    self.text = reallocate(self.text, text_size + size + 32768)
                    self.text_capacity = text_size + size + 32768
                memcpy(self.text + text_size, start, size)
                self.text[text_size + size] = delimiter
                text_size += size + 1
                if text_size >= 16384:
                    self.add_text(text_size, is_delimiter)
                    text_size = 0
            self.add_text(text_size, is_delimiter)

    def find_groups(self, row_count: int64_t, array: tuple) -> tuple:
        """Return the buffers of each key's group number or null. Threads can call this at once."""
        if self.key_count != 1 or self.value_count != 0:
            raise ValueError("A lookup needs a table with one key and no sums.")
        keys = get_array(array)
        cells = cython.declare(uint64_t[128])
        hashes = cython.declare(uint32_t[64])
        column = cython.declare(Column)
        memset(cython.address(column), 0, cython.sizeof(Column))
        column.item_size = 8
        start: int64_t = 0
        try:
            with cython.nogil:
                while start < row_count:
                    size = min(64, row_count - start)
                    self.encode_rows(cython.address(keys), start, size, cells)
                    for index in range(size):
                        hashes[index] = hash_key_cells(cells + 2 * index, 1)
                        prefetch(self.slots + (hashes[index] >> 32 - self.slot_bits))
                    for index in range(size):
                        slot = self.find_slot(cells + 2 * index, hashes[index], 1, 2)[0]
                        if slot:
                            append_integer(cython.address(column), cython.cast(uint32_t, slot) - 1)
                        else:
                            append_null(cython.address(column))
                    start += size
            return export_column(cython.address(column))
        finally:
            free_column(cython.address(column))

    def get_memory_size(self) -> int:
        """Return the bytes that the groups take, with their strings and their share of slots."""
        heap_size = sum([self.columns[index].heap_size for index in range(self.key_count)])
        return self.group_count * (self.group_size + 16) + heap_size

    def drain(self) -> list:
        """Return the buffers of the key and sum columns, and remove all groups."""
        column_count = self.key_count + self.value_count
        with cython.nogil:
            # Freed first, to lower the peak. New zeroed pages cost nothing until they are used.
            slots = cython.cast(Words, allocate_table(8 * get_bit(self.slot_bits)))
            if not slots:
                with cython.gil:
                    raise MemoryError
            free_table(self.slots, 8 * get_bit(self.slot_bits))
            self.slots = slots
            word = self.groups
            for _ in range(self.group_count):
                for index in range(self.key_count):
                    append_cell(self.columns + index, word)
                    word += 2
                for index in range(self.key_count, column_count):
                    append_integer(self.columns + index, word[0])
                    word += 1
            self.group_count = 0
        return [export_column(self.columns + index) for index in range(column_count)]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def resize(self, slot_bits: cython.int) -> cython.int:
        """Rebuild the index with `2 ** slot_bits` slots, and make room for half as many groups."""
        slot_count = get_bit(slot_bits)
        groups = cython.cast(Words, allocate_table(slot_count // 2 * self.group_size))
        slots = cython.cast(Words, allocate_table(slot_count * 8))
        if not groups or not slots or slot_bits > 32:
            free_table(groups, slot_count // 2 * self.group_size)
            free_table(slots, slot_count * 8)
            with cython.gil:
                raise MemoryError
        if self.groups:
            memcpy(groups, self.groups, self.group_count * self.group_size)
        old_count: uint64_t = get_bit(self.slot_bits) if self.slots else 0
        for old_index in range(old_count):
            slot = self.slots[old_index]
            if slot:
                index = slot >> (64 - slot_bits)
                while slots[index]:
                    index = (index + 1) & (slot_count - 1)
                slots[index] = slot
        self.free_tables()
        self.groups, self.slots, self.slot_bits = groups, slots, slot_bits
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def free_tables(self) -> cython.void:
        free_table(self.groups, get_bit(self.slot_bits) // 2 * self.group_size)
        free_table(self.slots, get_bit(self.slot_bits) * 8)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def encode_rows(
        self, arrays: cython.pointer[Array], start: int64_t, row_count: int64_t, batch: Words
    ) -> cython.void:
        width = 2 * self.key_count + self.value_count
        size: int64_t = 0
        for index in range(self.key_count + self.value_count):
            array = arrays + index
            cell = batch + index + min(index, self.key_count)
            for row in range(array.offset + start, array.offset + start + row_count):
                if index >= self.key_count:
                    if not array.buffers:
                        cell[0] = 1
                    else:
                        cell[0] = (
                            0 if is_null(array, row) else load_word(array.buffers[1] + 8 * row)
                        )
                elif is_null(array, row):
                    cell[0], cell[1] = 0, NULL_TAG
                elif self.columns[index].item_size == 8:
                    cell[0], cell[1] = load_word(array.buffers[1] + 8 * row), 0
                else:
                    # A view has 12 readable bytes, and a string outside its view has more.
                    text = get_string(array, row, cython.address(size))
                    readable = min(max(size, 12), 16)
                    set_cell(
                        cell, text, size, load_word(text + readable - 8) >> 8 * (16 - readable)
                    )
                cell += width

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def add_text(self, size: int64_t, is_delimiter: Text) -> cython.int:
        """Count the tokens of `text`, which ends with a delimiter and has 16 bytes of padding."""
        ends = cython.declare(int64_t[512])
        text, batch = self.text, self.batch
        position: int64_t = 0
        token_start: int64_t = 0
        while position < size:
            end_count: int64_t = 0
            while position < size and end_count <= BATCH_SIZE - 64:
                for offset in range(position, min(position + 64, size)):
                    ends[end_count] = offset
                    end_count += is_delimiter[text[offset]]
                position += 64
            token_count: int64_t = 0
            for index in range(end_count):
                row, start = batch + 3 * token_count, text + token_start
                token_size = ends[index] - token_start
                set_cell(row, start, token_size, load_word(start + 8))
                row[2] = 1
                token_count += token_size > 0
                token_start = ends[index] + 1
            self.add_batch(token_count, 1, 1)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def add_batch(self, row_count: int64_t, key_count: int64_t, value_count: int64_t) -> cython.int:
        if (self.group_count + row_count) >> (self.slot_bits - 1):
            self.resize(self.slot_bits + 1)
        width, shift = 2 * key_count + value_count, 32 - self.slot_bits
        slot_mask = get_bit(self.slot_bits) - 1
        batch, slots, groups = self.batch, self.slots, self.groups
        # Three stages run at different rows, so that each finds its memory already fetched.
        for step in range(row_count + 2 * PREFETCH_DISTANCE):
            if step < row_count:
                self.hashes[step] = hash_key_cells(batch + step * width, key_count)
                prefetch(slots + (self.hashes[step] >> shift))

            index = step - PREFETCH_DISTANCE
            if 0 <= index < row_count:
                slot_index: uint64_t = self.hashes[index] >> shift
                slot_index += slots[slot_index] >> 32 != self.hashes[index]
                group_end = groups + cython.cast(uint32_t, slots[slot_index & slot_mask]) * width
                prefetch(group_end - width)
                prefetch(group_end - 1)

            index -= PREFETCH_DISTANCE
            if index < 0:
                continue
            row = batch + index * width
            row_hash: uint64_t = self.hashes[index]
            slot = self.find_slot(row, row_hash, key_count, width)
            if not slot[0]:
                self.store_group(groups + self.group_count * width, row, key_count, width)
                self.group_count += 1
                slot[0] = row_hash << 32 | self.group_count
                continue
            group = groups + (cython.cast(uint32_t, slot[0]) - 1) * width
            for word in range(2 * key_count, width):
                total = cython.cast(cython.pointer[int64_t], group + word)
                if add_overflows(total[0], cython.cast(int64_t, row[word]), total):
                    with cython.gil:
                        raise OverflowError("A sum does not fit in Int64.")
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def find_slot(
        self, row: Words, row_hash: uint64_t, key_count: int64_t, width: int64_t
    ) -> Words:
        """Return the slot of the group with the key of `row`, or the empty slot for it."""
        index = row_hash >> 32 - self.slot_bits
        while self.slots[index]:
            group = self.groups + (cython.cast(uint32_t, self.slots[index]) - 1) * width
            if self.slots[index] >> 32 == row_hash and self.has_equal_key(group, row, key_count):
                break
            index = (index + 1) & get_bit(self.slot_bits) - 1
        return self.slots + index

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def has_equal_key(self, group: Words, row: Words, key_count: int64_t) -> cython.bint:
        for key in range(key_count):
            low, high = row[2 * key], row[2 * key + 1]
            if group[2 * key + 1] != high:
                return False
            if high < LONG_TAG:
                if group[2 * key] != low:
                    return False
            elif memcmp(
                self.columns[key].heap + group[2 * key],
                cython.cast(Text, cython.cast(uintptr_t, low)),
                high ^ LONG_TAG,
            ):
                return False
        return True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def store_group(
        self, group: Words, row: Words, key_count: int64_t, width: int64_t
    ) -> cython.int:
        for word in range(width):
            group[word] = row[word]
        for key in range(key_count):
            if row[2 * key + 1] >= LONG_TAG:
                column: cython.pointer[Column] = self.columns + key
                size = row[2 * key + 1] ^ LONG_TAG
                text = cython.cast(Text, cython.cast(uintptr_t, row[2 * key]))
                memcpy(reserve_heap(column, size), text, size)
                group[2 * key] = column.heap_size
                column.heap_size += size
        return 0


@cython.cfunc
@cython.exceptval(check=True)
def get_array(array: tuple | None) -> Array:
    """Convert an offset and a `bytes` object of buffer addresses, which the caller keeps alive."""
    if array is None:
        return Array(cython.NULL, 0)
    addresses: Text = array[1]
    return Array(cython.cast(cython.pointer[Text], addresses), array[0])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def append_cell(column: cython.pointer[Column], cell: Words) -> cython.int:
    if cell[1] == NULL_TAG:
        return append_null(column)
    if column.item_size == 8:
        return append_integer(column, cell[0])
    if cell[1] >= LONG_TAG:
        return append_view(column, column.heap + cell[0], cell[1] ^ LONG_TAG, cell[0])
    memcpy(reserve_heap(column, 16), cell, 16)
    return commit_text(column, cell[1] >> 56)
