"""Raw pointers and records for the kernels. Nothing here checks bounds: callers do that first."""

import ctypes
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

Pointer = Annotated[Any, "pointer"]  # in Numba, `p[i]` reads a number, and `p[i] = v` writes one

# Kernels are called only by compiled code and allocate nothing. Leaving out the wrappers and the
# reference counting halves the time that they take to compile.
_BARE = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
kernel: Callable[..., Any] = numba.njit(**_BARE, error_model="numpy", fastmath={"contract"})
inline: Callable[..., Any] = numba.njit(**_BARE, error_model="numpy", forceinline=True)


def operation(define: Callable[..., Any]) -> Any:
    """A function that kernels can call, defined in LLVM IR.

    `define` receives the types of the arguments, and returns the type of the result and a function
    `(builder, context, *values)` that emits the instructions.
    """

    def typer(_: Any, *arguments: Any) -> Any:
        result, emit = define(*arguments)
        signature = result(*arguments)
        return signature, lambda context, builder, _, values: emit(builder, context, *values)

    # Numba binds a call by the signature, and would take *arguments for a single tuple.
    context = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = inspect.signature(define).parameters.values()
    typer.__signature__ = inspect.Signature([context, *parameters])  # type: ignore[attr-defined]
    typer.__name__ = define.__name__
    return intrinsic(prefer_literal=True)(typer)


@operation
def offset(pointer: Any, count: Any) -> Any:
    """The pointer `count` numbers further on."""
    return pointer, lambda builder, _, p, n: builder.gep(p, [n])


@operation
def pointer_to(place: Any, like: Any) -> Any:
    """An address or a pointer, as a pointer of the type of `like` or to the number type `like`."""
    result = like if isinstance(like, types.CPointer) else types.CPointer(like.instance_type)

    def emit(builder: Any, context: Any, p: Any, _: Any) -> Any:
        cast = builder.bitcast if p.type.is_pointer else builder.inttoptr
        return cast(p, context.get_value_type(result))

    return result, emit


@inline
def integers_at(address: int) -> Pointer:
    """An address, as a pointer to a list of indices or of other addresses."""
    return pointer_to(address, numba.int64)


@operation
def next_ticket(record: Any) -> Any:
    """0, 1, 2, ... from a record's first field: each number goes to exactly one thread."""

    def emit(builder: Any, context: Any, p: Any) -> Any:
        one = context.get_constant(types.int64, 1)
        counter = builder.bitcast(p, one.type.as_pointer())
        return builder.atomic_rmw("add", counter, one, "monotonic")

    return types.int64, emit


@operation
def call(address: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any) -> Any:
    """Call compiled code by its address. It ignores the integers that it does not name."""

    def emit(builder: Any, context: Any, kernel: Any, *operands: Any) -> Any:
        signature = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(builder.inttoptr(kernel, signature.as_pointer()), operands)
        return context.get_dummy_value()

    return types.none, emit


def integers(*names: str) -> list[tuple[str, Any]]:
    """Fields of a structure. Addresses are integers too."""
    return [(name, ctypes.c_int64) for name in names]
