"""SIMD vectors for Numba.

The kernels give each sample of a block its own lane: wherever the formula has one number, memory
holds LANES of them side by side. So the kernels read like code for one sample, fill every lane
whatever the size of a map, and never shuffle within a vector.

A `Pack` is a few such vectors held in registers. It does arithmetic with other packs, with a single
vector and with plain numbers, broadcasting as NumPy would.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from lenet.kernels.native.memory import operation

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
# The float32 numbers in one register. NEON and SSE have 128 bits.
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4

Vectors = Any  # a Pack, as an annotation


class Pack(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Pack({dtype}, {count})")


@register_model(Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: Pack) -> None:
        number = manager.lookup(pack.dtype).get_value_type()
        super().__init__(manager, pack, ir.ArrayType(ir.VectorType(number, LANES), pack.count))


def constant(value: int) -> Any:
    return ir.Constant(ir.IntType(64), value)


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(a, b, mask)


def splat(builder: Any, number: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, constant(0))
    return _shuffle(builder, vector, vector, [0] * LANES)


def vector_at(builder: Any, context: Any, dtype: Any, pointer: Any, index: Any) -> Any:
    vector = ir.VectorType(context.get_value_type(dtype), LANES)
    return builder.bitcast(builder.gep(pointer, [index]), vector.as_pointer())


@operation
def ahead(pointer: Any, count: Any) -> Any:
    """The pointer `count` vectors further on."""
    return pointer, lambda builder, _, p, n: builder.gep(p, [builder.mul(n, constant(LANES))])


@operation
def load(pointer: Any, index: Any, count: Any) -> Any:
    """Vectors index, index + 1, ... from a pointer. `count` is a constant."""

    def emit(builder: Any, context: Any, p: Any, i: Any, _: Any) -> Any:
        first = vector_at(builder, context, pointer.dtype, p, builder.mul(i, constant(LANES)))
        places = [builder.gep(first, [constant(k)]) for k in range(count.literal_value)]
        return cgutils.pack_array(builder, [builder.load(place, align=4) for place in places])

    return Pack(pointer.dtype, count.literal_value), emit


@operation
def store(pointer: Any, index: Any, pack: Any) -> Any:
    """The reverse of `load`."""

    def emit(builder: Any, context: Any, p: Any, i: Any, vectors: Any) -> Any:
        first = vector_at(builder, context, pointer.dtype, p, builder.mul(i, constant(LANES)))
        for k, vector in enumerate(cgutils.unpack_tuple(builder, vectors)):
            builder.store(vector, builder.gep(first, [constant(k)]), align=4)
        return context.get_dummy_value()

    return types.none, emit


@operation
def zeros(like: Any, count: Any) -> Any:
    """`count` vectors of zeros, of the number type that `like` points to."""
    result = Pack(like.dtype, count.literal_value)
    return result, lambda builder, context, *_: context.get_constant_null(result)


@operation
def lane_numbers(like: Any) -> Any:
    """One vector: 0, 1, 2, ..."""
    result = Pack(like.dtype, 1)
    return result, lambda builder, context, _: context.get_value_type(result)([list(range(LANES))])


@operation
def lane_total(pack: Any) -> Any:
    """The sum of all the lanes of all the vectors."""

    def emit(builder: Any, _: Any, vectors: Any) -> Any:
        return sum_lanes(builder, reduce(builder.fadd, cgutils.unpack_tuple(builder, vectors)))

    return pack.dtype, emit


def sum_lanes(builder: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        low = _shuffle(builder, vector, vector, list(range(half)))
        high = _shuffle(builder, vector, vector, list(range(half, 2 * half)))
        vector = builder.fadd(low, high)
    return builder.extract_element(vector, constant(0))


@operation
def load_transposed(pointer: Any, step: Any) -> Any:
    """The columns of a square of LANES rows that lie `step` numbers apart."""

    def emit(builder: Any, context: Any, p: Any, s: Any) -> Any:
        starts = [builder.mul(s, constant(k)) for k in range(LANES)]
        rows = [
            builder.load(vector_at(builder, context, pointer.dtype, p, start), align=4)
            for start in starts
        ]
        half = LANES // 2
        zipped = [lane + side for lane in range(LANES) for side in (0, LANES)]
        for _ in range(half.bit_length()):  # log₂ LANES perfect shuffles transpose a square
            rows = [
                _shuffle(builder, rows[k], rows[k + half], lanes)
                for k in range(half)
                for lanes in (zipped[:LANES], zipped[LANES:])
            ]
        return cgutils.pack_array(builder, rows)

    return Pack(pointer.dtype, LANES), emit


def _entrywise(instruction: Callable[..., Any], *operands: Any) -> Any:
    result = max((t for t in operands if isinstance(t, Pack)), key=lambda pack: pack.count)

    def emit(builder: Any, context: Any, *values: Any) -> Any:
        columns = []
        for kind, value in zip(operands, values, strict=True):
            if isinstance(kind, Pack):
                vectors = cgutils.unpack_tuple(builder, value)
            else:
                vectors = [splat(builder, context.cast(builder, value, kind, result.dtype))]
            columns.append(vectors * result.count if len(vectors) == 1 else vectors)
        rows = zip(*columns, strict=True)
        return cgutils.pack_array(builder, [instruction(builder, *row) for row in rows])

    return result, emit


def _choice(test: Callable[..., Any]) -> Any:
    """An operation (a, b, then, otherwise): `then` in the lanes that pass the test."""

    def choose(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(test(builder, a, b), then, otherwise)

    def choice(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return _entrywise(choose, a, b, then, otherwise)

    return operation(choice)


if_above = _choice(lambda builder, a, b: builder.fcmp_ordered(">", a, b))
if_equal = _choice(lambda builder, a, b: builder.fcmp_ordered("==", a, b))
if_above_or_nan = _choice(
    lambda builder, a, b: builder.or_(
        builder.fcmp_ordered(">", a, b), builder.fcmp_unordered("uno", a, a)
    )
)


@operation
def as_exponent(a: Any) -> Any:
    """The float32 whose exponent field is the low bits of a, and whose fraction is zero."""

    def shift(builder: Any, vector: Any) -> Any:
        whole = ir.VectorType(ir.IntType(32), LANES)
        moved = builder.shl(builder.bitcast(vector, whole), whole([23] * LANES))
        return builder.bitcast(moved, vector.type)

    return _entrywise(shift, a)


@operation
def exp(a: Any) -> Any:
    def call(builder: Any, vector: Any) -> Any:
        name = f"llvm.exp.v{LANES}f{a.dtype.bitwidth}"
        signature = ir.FunctionType(vector.type, [vector.type])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, signature, name), [vector]
        )

    return _entrywise(call, a)


def _define_arithmetic(name: str, *operators: Any) -> None:
    def instruction(builder: Any, a: Any, b: Any) -> Any:
        # "contract" lets a product and a sum fuse. Nothing may be reordered, so NaN survives.
        return getattr(builder, name)(a, b, flags=["contract"])

    def result(a: Any, b: Any) -> Any:
        if isinstance(a, Pack) or isinstance(b, Pack):
            return _entrywise(instruction, a, b)[0]
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _entrywise(instruction, *signature.args)[1](builder, context, *values)

    for symbol in operators:
        type_callable(symbol)(lambda _: result)
        for operands in ((Pack, Pack), (Pack, types.Number), (types.Number, Pack)):
            lower_builtin(symbol, *operands)(lower)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub)
_define_arithmetic("fmul", operator.mul)
_define_arithmetic("fdiv", operator.truediv)
