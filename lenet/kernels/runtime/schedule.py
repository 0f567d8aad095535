"""Lists of calls to kernels, and the compiled loop that makes them on every thread."""

import ctypes
from array import array
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import NamedTuple

import torch

from lenet.kernels.native.lanes import LANES
from lenet.kernels.native.launch import compiled, launch
from lenet.kernels.native.memory import (
    Pointer,
    call,
    inline,
    integers,
    integers_at,
    next_ticket,
    offset,
)

LINE = 16  # float32 numbers in a line of the cache
OPERANDS = 8  # as many as `call` passes
ENTRY = 1 + 4 * OPERANDS  # integers: the kernel's address, and four for each operand


class Place(NamedTuple):
    """An address, in bytes from one of the bases that each job supplies. Base 0 is 0."""

    base: int
    offset: int = 0
    per_block: int = 0

    def plus(self, offset: int) -> "Place":
        return self._replace(offset=self.offset + offset)

    @property
    def pitch(self) -> "Pitch":
        return Pitch(self.base)


class Pitch(NamedTuple):
    """How many numbers lie between one part of some working memory and the next."""

    base: int


class Region:
    """Working memory, of which each sample, block or thread may own a part. Sizes count numbers."""

    def __init__(self, base: int, itemsize: int, owner: str = "") -> None:
        self.base, self.itemsize, self.owner, self.size = base, itemsize, owner, 0

    def reserve(self, size: int) -> Place:
        start, self.size = self.size, self.size + -(-size // LINE) * LINE
        return Place(self.base, start * self.itemsize)

    @property
    def pitch(self) -> int:
        """A sample's part is an odd number of lines, or a column would crowd a few cache sets."""
        return self.size | LINE if self.owner == "sample" else self.size

    def bytes_for(self, blocks: int, threads: int) -> int:
        parts = {"sample": LANES * blocks, "block": blocks, "thread": threads}.get(self.owner, 1)
        return parts * self.pitch * self.itemsize

    def strides(self) -> tuple[int, int]:
        """The bytes from one block's part to the next's, and from one thread's to the next's."""
        return (self.bytes_for(1, 0), self.bytes_for(0, 1)) if self.owner else (0, 0)


Operand = Place | Pitch | int
# Calls that need no waiting between them: all in order for each block, or else each just once.
Phase = tuple[bool, array]


class Schedule:
    def __init__(self) -> None:
        self.calls: list[tuple[bool, Callable[..., None], tuple[Operand, ...]]] = []

    def each(self, kernel: Callable[..., None], *operands: Operand) -> None:
        """A call for each block."""
        self.calls.append((True, kernel, operands))

    def once(self, kernel: Callable[..., None], *operands: Operand) -> None:
        """A call with the places of the first block, when all blocks have come this far."""
        self.calls.append((False, kernel, operands))

    def assemble(self, regions: Mapping[int, Region], dtype: torch.dtype) -> list[Phase]:
        def encoded(operand: Operand) -> tuple[int, ...]:
            """A base, an offset, and the strides for each block and for each thread."""
            if isinstance(operand, Place):
                region = regions.get(operand.base)
                return (*operand[:2], *region.strides()) if region else (*operand, 0)
            if isinstance(operand, Pitch):
                return 0, regions[operand.base].pitch, 0, 0
            return 0, operand, 0, 0

        phases = []
        for for_each_block, calls in groupby(self.calls, lambda call: call[0]):
            table = array("q")
            for _, kernel, operands in calls:
                table.append(compiled(kernel, dtype).address)
                for operand in (*operands, *[0] * (OPERANDS - len(operands))):
                    table.extend(encoded(operand))
            phases.append((for_each_block, table))
        return phases


class PhaseArguments(ctypes.Structure):
    _fields_ = integers("tickets", "for_each_block", "count", "table", "pieces", "bases")


def run(phases: list[Phase], bases: array, blocks: int, threads: int) -> None:
    for for_each_block, table in phases:
        count = len(table) // ENTRY
        pieces = blocks if for_each_block else count
        addresses = table.buffer_info()[0], pieces, bases.buffer_info()[0]
        work = PhaseArguments(0, for_each_block, count, *addresses)
        launch(schedule_task, work, min(threads, pieces))


@inline
def _operand(code: Pointer, bases: Pointer, block: int, thread: int) -> int:
    return bases[code[0]] + code[1] + block * code[2] + thread * code[3]


def schedule_task(work: PhaseArguments, thread: int) -> None:
    """Threads claim pieces of the work as they become free."""
    table, bases = integers_at(work.table), integers_at(work.bases)
    while True:
        piece = next_ticket(work)
        if piece >= work.pieces:
            break
        block, first, end = (piece, 0, work.count) if work.for_each_block else (0, piece, piece + 1)
        for n in range(first, end):
            entry = offset(table, n * ENTRY)
            call(
                entry[0],
                _operand(offset(entry, 1), bases, block, thread),
                _operand(offset(entry, 5), bases, block, thread),
                _operand(offset(entry, 9), bases, block, thread),
                _operand(offset(entry, 13), bases, block, thread),
                _operand(offset(entry, 17), bases, block, thread),
                _operand(offset(entry, 21), bases, block, thread),
                _operand(offset(entry, 25), bases, block, thread),
                _operand(offset(entry, 29), bases, block, thread),
            )
