"""Tiles: the sums that a kernel keeps in registers, and the scattered places that they belong to.

A tile is HEIGHT rows by WIDTH columns. Its places come as a tuple of indices, so one piece of code
serves every size, stride and table. A tile that would run over an edge repeats its last row or
column instead: the copies compute the same value and write it to the same place.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import pack_array, unpack_tuple

from lenet.kernels.native.lanes import LANES, Pack, constant, splat, sum_lanes, vector_at
from lenet.kernels.native.memory import operation

# Enough independent sums to hide a multiply-add's latency of four cycles. An x86 core has two
# units and as few as 16 registers; the ARM cores, whose vectors have 4 lanes, up to four and 32.
HEIGHT = 3 if LANES == 4 else 2
WIDTH = 5
TILE = HEIGHT * WIDTH


@operation
def span(start: Any, stop: Any, count: Any) -> Any:
    """start, start + 1, ...: `count` indices, of which those from `stop` on repeat stop − 1."""

    def emit(builder: Any, _: Any, first: Any, end: Any, __: Any) -> Any:
        last = builder.sub(end, constant(1))
        rest = [builder.add(first, constant(k)) for k in range(1, count.literal_value)]
        rest = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in rest]
        return pack_array(builder, [first, *rest])

    return types.UniTuple(types.int64, count.literal_value), emit


@operation
def look_up(table: Any, indices: Any) -> Any:
    """table[i] for each index."""

    def emit(builder: Any, _: Any, p: Any, every: Any) -> Any:
        entries = [builder.load(builder.gep(p, [i])) for i in unpack_tuple(builder, every)]
        return pack_array(builder, entries)

    return indices, emit


@operation
def times(indices: Any, factor: Any) -> Any:
    def emit(builder: Any, _: Any, every: Any, n: Any) -> Any:
        return pack_array(builder, [builder.mul(i, n) for i in unpack_tuple(builder, every)])

    return indices, emit


@operation
def grid(rows: Any, columns: Any) -> Any:
    """row + column for every pair, row by row."""

    def emit(builder: Any, _: Any, *sides: Any) -> Any:
        return pack_array(builder, [builder.add(*pair) for pair in _pairs(builder, *sides)])

    return types.UniTuple(types.int64, rows.count * columns.count), emit


@operation
def outer(rows: Any, columns: Any) -> Any:
    """row · column for every pair of vectors, row by row."""

    def emit(builder: Any, _: Any, *sides: Any) -> Any:
        products = [builder.fmul(*pair, flags=["contract"]) for pair in _pairs(builder, *sides)]
        return pack_array(builder, products)

    return Pack(rows.dtype, rows.count * columns.count), emit


def _pairs(builder: Any, rows: Any, columns: Any) -> list[tuple[Any, Any]]:
    rows, columns = unpack_tuple(builder, rows), unpack_tuple(builder, columns)
    return [(row, column) for row in rows for column in columns]


@operation
def broadcast(pointer: Any, indices: Any) -> Any:
    """The number at each index, filling a vector."""

    def emit(builder: Any, _: Any, p: Any, every: Any) -> Any:
        p = _opaque(builder, p)
        numbers = [builder.load(builder.gep(p, [i])) for i in unpack_tuple(builder, every)]
        return pack_array(builder, [splat(builder, number) for number in numbers])

    return Pack(pointer.dtype, indices.count), emit


def _opaque(builder: Any, pointer: Any) -> Any:
    """The same pointer, by way of an empty instruction that LLVM cannot see through.

    In a loop it would otherwise step a pointer for each index, and run out of registers.
    """
    signature = ir.FunctionType(pointer.type, [pointer.type])
    return builder.asm(signature, "", "=r,0", [pointer], side_effect=False)


@operation
def gather(pointer: Any, indices: Any) -> Any:
    """The vector that starts at each index. Indices count numbers, not vectors."""

    def emit(builder: Any, context: Any, p: Any, every: Any) -> Any:
        places = _places(builder, context, pointer, p, every)
        return pack_array(builder, [builder.load(place, align=4) for place in places])

    return Pack(pointer.dtype, indices.count), emit


@operation
def scatter(pointer: Any, indices: Any, pack: Any) -> Any:
    """The reverse of `gather`."""

    def emit(builder: Any, context: Any, p: Any, every: Any, vectors: Any) -> Any:
        places = _places(builder, context, pointer, p, every)
        for place, vector in zip(places, unpack_tuple(builder, vectors), strict=True):
            builder.store(vector, place, align=4)
        return context.get_dummy_value()

    return types.none, emit


def _places(builder: Any, context: Any, pointer: Any, p: Any, indices: Any) -> list[Any]:
    indices = unpack_tuple(builder, indices)
    return [vector_at(builder, context, pointer.dtype, p, i) for i in indices]


@operation
def add_rows(pointer: Any, rows: Any, columns: Any, tile: Any) -> Any:
    """Add a tile to memory a row at a time, so that rows may overlap. Copies are added once."""

    def emit(builder: Any, context: Any, p: Any, starts: Any, across: Any, vectors: Any) -> Any:
        vectors, previous = unpack_tuple(builder, vectors), constant(-1)
        for r, start in enumerate(unpack_tuple(builder, starts)):
            with builder.if_then(builder.icmp_signed("!=", start, previous), likely=True):
                places = _places(builder, context, pointer, builder.gep(p, [start]), across)
                old = [builder.load(place, align=4) for place in places]
                for place, a, b in zip(places, old, vectors[r * columns.count :], strict=False):
                    builder.store(builder.fadd(a, b), place, align=4)
            previous = start
        return context.get_dummy_value()

    return types.none, emit


@operation
def add_totals(pointer: Any, indices: Any, pack: Any) -> Any:
    """Add the sum of each vector's lanes to the number at its index. Copies are added once."""

    def emit(builder: Any, context: Any, p: Any, every: Any, vectors: Any) -> Any:
        places = [builder.gep(p, [i]) for i in unpack_tuple(builder, every)]
        totals = [
            builder.fadd(builder.load(place), sum_lanes(builder, vector))
            for place, vector in zip(places, unpack_tuple(builder, vectors), strict=True)
        ]
        for place, total in zip(places, totals, strict=True):
            builder.store(total, place)
        return context.get_dummy_value()

    return types.none, emit
