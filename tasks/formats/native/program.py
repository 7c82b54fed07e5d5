"""A log format in the form that the scanner executes."""

import cython
from cython.cimports.libc.stdlib import free
from cython.cimports.tasks.formats.native.columns import reallocate
from cython.cimports.tasks.formats.native.common import PADDING_SIZE, Text


@cython.cclass
class Program:
    """An immutable array of instructions, which threads can share.

    `instructions` is the result of `tasks.formats.log_formats.compiler`, and is trusted.
    """

    def __cinit__(self, instructions: list, start_index: cython.int):
        self.start_index = start_index
        size = len(instructions) * cython.sizeof(Instruction)
        self.instructions = cython.cast(cython.pointer[Instruction], reallocate(cython.NULL, size))
        self.referenced_data = [
            bytearray(source.data + bytes(PADDING_SIZE)) for source in instructions
        ]
        json_object: cython.pointer[Instruction] = cython.NULL
        index: cython.int
        for index, source in enumerate(instructions):
            instruction: cython.pointer[Instruction] = self.instructions + index
            instruction.operation, instruction.role = source.operation, source.role
            instruction.argument = source.argument
            instruction.is_json, instruction.size = source.is_json, len(source.data)
            instruction.data = cython.cast(Text, self.referenced_data[index])
            instruction.low, instruction.high = source.byte_range
            instruction.literal = int.from_bytes(source.literal, "little")
            instruction.literal_mask = int.from_bytes(b"\xff" * len(source.literal))
            instruction.literal_size, instruction.next_index = (
                len(source.literal),
                source.next_index,
            )
            if instruction.operation == Operation.JSON_OBJECT:
                json_object = instruction
            elif instruction.operation == Operation.JSON_KEY:
                # The object's data is a hash table of its keys' indexes, with linear probing.
                slot: cython.uchar = hash_key(
                    instruction.data, instruction.size, instruction.argument
                )
                while json_object.data[slot]:
                    slot += 1
                cython.cast(cython.p_uchar, json_object.data)[slot] = instruction - json_object

    def __dealloc__(self):
        free(self.instructions)
