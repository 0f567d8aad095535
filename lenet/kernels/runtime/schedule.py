"""Lists of calls to kernels, and the compiled loop that makes them on every thread."""

import ctypes
from array import array
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import NamedTuple

import torch

from lenet.kernels.native.launch import compiled, launch
from lenet.kernels.native.memory import (
    Pointer,
    call,
    inline,
    integers,
    integers_at,
    next_ticket,
    offset,
    record_reader,
)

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


class Strides(NamedTuple):
    per_block: int  # in bytes
    per_thread: int
    pitch: int  # in numbers


Operand = Place | Pitch | int


class Phase(NamedTuple):
    """Calls that need no waiting between them."""

    for_each_block: bool  # all in order for each block; otherwise each just once, in any order
    count: int  # type: ignore[assignment]
    table: array


class Schedule:
    def __init__(self) -> None:
        self.calls: list[tuple[bool, Callable[..., None], tuple[Operand, ...]]] = []

    def each(self, kernel: Callable[..., None], *operands: Operand) -> None:
        """A call for each block."""
        self.calls.append((True, kernel, operands))

    def once(self, kernel: Callable[..., None], *operands: Operand) -> None:
        """A call with the places of the first block, when all blocks have come this far."""
        self.calls.append((False, kernel, operands))

    def assemble(self, strides: Mapping[int, Strides], dtype: torch.dtype) -> list[Phase]:
        """`strides` are those of the bases that are working memory."""

        def encoded(operand: Operand) -> tuple[int, ...]:
            if isinstance(operand, Place):
                return *operand[:2], *strides.get(operand.base, (operand.per_block, 0))[:2]
            if isinstance(operand, Pitch):
                return 0, strides[operand.base].pitch, 0, 0
            return 0, operand, 0, 0

        phases = []
        for for_each_block, calls in groupby(self.calls, lambda call: call[0]):
            table = array("q")
            for _, kernel, operands in calls:
                table.append(compiled(kernel, dtype).address)
                for operand in (*operands, *[0] * (OPERANDS - len(operands))):
                    table.extend(encoded(operand))
            phases.append(Phase(for_each_block, len(table) // ENTRY, table))
        return phases


class PhaseArguments(ctypes.Structure):
    _fields_ = integers("tickets", "for_each_block", "count", "table", "pieces", "bases")


arguments_at = record_reader(PhaseArguments)


def run(phases: list[Phase], bases: array, blocks: int, threads: int) -> None:
    for for_each_block, count, table in phases:
        pieces = blocks if for_each_block else count
        addresses = table.buffer_info()[0], pieces, bases.buffer_info()[0]
        work = PhaseArguments(0, for_each_block, count, *addresses)
        launch(schedule_task, torch.float32, work, min(threads, pieces))


@inline
def _operand(code: Pointer, bases: Pointer, block: int, thread: int) -> int:
    return bases[code[0]] + code[1] + block * code[2] + thread * code[3]


def schedule_task(real: Pointer, thread: int) -> None:
    """Threads claim pieces of the work as they become free."""
    work = arguments_at(real, 0)
    table, bases = integers_at(work.table), integers_at(work.bases)
    while True:
        piece = next_ticket(real)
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
