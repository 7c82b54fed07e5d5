"""Scans the lines of a block into Arrow columns."""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memchr, memcmp, memcpy, memset
from cython.cimports.tasks.formats.native.clients import write_client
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
    PADDING_SIZE,
    Column,
    Span,
    Text,
    get_bit,
    make_span,
)
from cython.cimports.tasks.formats.native.matcher import (
    FIRST_MARK_BIT,
    MAX_NESTING,
    Outcome,
    Record,
    match_line,
)
from cython.cimports.tasks.formats.native.program import Program, Role
from cython.cimports.tasks.formats.native.strings import split_request, write_decoded, write_url

Counts = cython.struct(
    lines=int64_t,
    skipped=int64_t,
    rejected=int64_t,
    without_size=int64_t,
    marks=int64_t[2],
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def get_span(record: cython.pointer[Record], role: Role) -> Span:
    if record.present & get_bit(role):
        span = cython.address(record.spans[cython.cast(cython.int, role)])
        return make_span(span.start, span.end)
    return make_span(cython.NULL, cython.NULL)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def append_text_field(
    column: cython.pointer[Column], record: cython.pointer[Record], role: Role
) -> cython.int:
    """Append the field `role`, from the best of the roles that can supply it."""
    text, query = get_span(record, role), make_span(cython.NULL, cython.NULL)
    if role == Role.CLIENT and record.present & get_bit(Role.FORWARDED):
        text = get_span(record, Role.FORWARDED)
    elif role in (Role.METHOD, Role.URL) and not text.start:
        request, method, target = get_span(record, Role.REQUEST), query, query
        if split_request(
            request.start, request.end, cython.address(method), cython.address(target)
        ):
            text = method if role == Role.METHOD else target
        elif role == Role.URL:
            text, query = get_span(record, Role.PATH), get_span(record, Role.QUERY)
    if not text.start:
        return append_null(column)
    output = reserve_heap(column, (text.end - text.start) + (query.end - query.start) + 48)
    if role == Role.CLIENT:
        return commit_text(column, write_client(text.start, text.end, output))
    if role == Role.URL:
        return commit_text(column, write_url(text, query, output) - output)
    return commit_text(column, write_decoded(text.start, text.end, output) - output)


@cython.final
@cython.cclass
class Scanner:
    """Collects the fields `roles` of the records in `text`, which is UTF-8. For one thread."""

    text: bytes
    text_start: Text
    text_size: int64_t
    roles: Role[16]
    columns: Column[16]
    column_count: cython.int
    record_count: int64_t
    rejected_columns: Column[4]
    chunk_index: int64_t
    max_samples: int64_t
    # Of the current chunk: all `lines`, those `skipped` and `rejected`, the records
    # `without_size`, and the records that have each of the two `marks`.
    counts = cython.declare(Counts, visibility="readonly")
    scratch: cython.p_uchar
    scratch_size: int64_t

    def __cinit__(self, text: bytes, roles: list):
        self.text, self.text_start, self.text_size = text, text, len(text)
        if len(roles) > 16 or set(roles).difference(range(Role.TIME, Role.LINE + 1)):
            raise ValueError(f"roles must be at most 16 fields of a record, not {roles}")
        for index, role in enumerate(roles):
            self.roles[index] = role
            self.columns[index].item_size = 8 if role in (Role.TIME, Role.STATUS, Role.SIZE) else 16
        self.column_count = len(roles)
        for index, item_size in enumerate((8, 8, 8, 16)):
            self.rejected_columns[index].item_size = item_size

    def __dealloc__(self):
        free(self.scratch)
        for index in range(self.column_count):
            free_column(cython.address(self.columns[index]))
        for index in range(4):
            free_column(cython.address(self.rejected_columns[index]))

    def start_chunk(self, index: int64_t, max_samples: int64_t):
        """Reset `counts`, and keep the next `max_samples` rejected lines under `index`."""
        self.chunk_index, self.max_samples = index, max_samples
        memset(cython.address(self.counts), 0, cython.sizeof(Counts))

    def scan(self, program: Program, start: int64_t, end: int64_t):
        """Scan the lines of `text[start:end]` with `program`."""
        if program is None or not 0 <= start <= end <= len(self.text) < 1 << 31:
            raise ValueError(f"Cannot scan bytes {start} to {end} of {len(self.text)}")
        lines = make_span(self.text_start + start, self.text_start + end)
        with cython.nogil:
            self.scan_lines(program, lines)

    def export_records(self) -> list:
        """Return the buffers of each role's column. The views of `LINE` point into `text`."""
        return [export_column(self.columns + index) for index in range(self.column_count)]

    def export_rejected(self) -> list:
        """Return the buffers of rejected lines' chunks, indexes, prior record counts and texts."""
        return [export_column(self.rejected_columns + index) for index in range(4)]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def scan_lines(self, program: Program, lines: Span) -> cython.int:
        record = cython.declare(Record)
        record.cached_time.compared_size = -1
        record.cached_time.size = 0
        counts = cython.address(self.counts)
        while lines.start < lines.end:
            line_feed = cython.cast(Text, memchr(lines.start, ord("\n"), lines.end - lines.start))
            line = make_span(lines.start, line_feed if line_feed else lines.end)
            lines.start = line_feed + 1 if line_feed else lines.end
            line.end -= line.start < line.end and line.end[-1] == ord("\r")
            while line.start < line.end and not line.start[0]:
                line.start += 1  # Copy-and-truncate leaves NULs in place of the old content.
            offset = line.start - self.text_start
            self.prepare_line(cython.address(line))
            outcome = match_line(
                program.instructions,
                program.start_index,
                line,
                self.scratch,
                0,
                cython.address(record),
            )
            if outcome == Outcome.ACCEPTED:
                self.append_record(cython.address(record), line, offset)
                counts.without_size += not record.present & get_bit(Role.SIZE)
                counts.marks[0] += record.present >> FIRST_MARK_BIT & 1
                counts.marks[1] += record.present >> FIRST_MARK_BIT + 1 & 1
            elif outcome == Outcome.SKIPPED:
                counts.skipped += 1
            else:
                counts.rejected += 1
                if counts.rejected <= self.max_samples:
                    append_integer(self.rejected_columns, self.chunk_index)
                    append_integer(self.rejected_columns + 1, counts.lines)
                    append_integer(self.rejected_columns + 2, self.record_count)
                    append_view(
                        self.rejected_columns + 3, line.start, line.end - line.start, offset
                    )
            counts.lines += 1
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def prepare_line(self, line: cython.pointer[Span]) -> cython.int:
        """Make `scratch` large enough, and move a line that lacks padding to the end of it."""
        size = line.end - line.start
        copy_offset = (MAX_NESTING + 1) * size
        if copy_offset + size + PADDING_SIZE > self.scratch_size:
            self.scratch = reallocate(self.scratch, copy_offset + size + PADDING_SIZE)
            self.scratch_size = copy_offset + size + PADDING_SIZE
        if self.text_size - (line.end - self.text_start) < PADDING_SIZE:
            memcpy(self.scratch + copy_offset, line.start, size)
            line[0] = make_span(self.scratch + copy_offset, self.scratch + copy_offset + size)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def append_record(
        self, record: cython.pointer[Record], line: Span, offset: int64_t
    ) -> cython.int:
        for index in range(self.column_count):
            role = self.roles[index]
            column: cython.pointer[Column] = self.columns + index
            if role == Role.LINE:
                append_view(column, line.start, line.end - line.start, offset)
            elif column.item_size == 16:
                append_text_field(column, record, role)
            elif record.present & get_bit(role):
                append_integer(column, record.numbers[cython.cast(cython.int, role)])
            elif role == Role.TIME:
                date = record.numbers[cython.cast(cython.int, Role.DATE)]
                append_integer(column, date + record.numbers[cython.cast(cython.int, Role.CLOCK)])
            else:
                append_null(column)
        self.record_count += 1
        return 0


def find_lines(text: bytes, prefix: bytes) -> list:
    """Return the offsets of the lines that start with `prefix`, whose first byte should be rare."""
    start: Text = text
    needle: Text = prefix
    size: int64_t = len(prefix)
    position, end = start, start + len(text)
    offsets = []
    with cython.nogil:
        while end - position >= size > 0:
            position = cython.cast(Text, memchr(position, needle[0], end - position - size + 1))
            if not position:
                break
            if (position == start or position[-1] == ord("\n")) and not memcmp(
                position, needle, size
            ):
                with cython.gil:
                    offsets.append(position - start)
            position += 1
    return offsets
