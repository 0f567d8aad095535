"""Activations, applied in place to a block's maps while they are still in cache."""

from typing import Any

from numba import float32
from numba.extending import overload

from lenet.functional.squash import A, S
from lenet.kernels.lanes import Vectors, exp, if_above, if_nan, load, store
from lenet.kernels.memory import Pointer, kernel
from lenet.kernels.stage import RELU, SIGMOID, SQUASH

# tanh x ≈ x P(x²) / Q(x²): a minimax fit on |x| ≤ 8.5, good to float32 rounding. Beyond that
# tanh is within one rounding of ±1.
LIMIT = 8.5
P = (1.0, 0.134158597, 0.00353707883, 2.12993889e-05, 1.43330303e-08)
Q = (1.0, 0.467491859, 0.0260344922, 0.000335377284, 8.17189073e-07)


def tanh(x: Vectors) -> Vectors:
    """For float64, where the point is to pass gradcheck. `_by_precision` gives float32 the fit."""
    return 1.0 - 2.0 / (exp(2.0 * x) + 1.0)


def _rational_tanh(x: Vectors) -> Vectors:
    x = if_above(x, LIMIT, LIMIT, x)
    x = if_above(-LIMIT, x, -LIMIT, x)
    s = x * x
    p = (((P[4] * s + P[3]) * s + P[2]) * s + P[1]) * s + P[0]
    q = (((Q[4] * s + Q[3]) * s + Q[2]) * s + Q[1]) * s + Q[0]
    return x * p / q


@overload(tanh, strict=False, jit_options={"forceinline": True})
def _by_precision(x: Any) -> Any:
    return _rational_tanh if x.dtype == float32 else tanh


@kernel
def activate(activation: int, z: Pointer, size: int) -> None:
    """z → a."""
    if activation == SQUASH:
        for i in range(size):
            store(z, i, A * tanh(S * load(z, i, 1)))
    elif activation == SIGMOID:
        for i in range(size):
            store(z, i, 1.0 / (1.0 + exp(0.0 - load(z, i, 1))))  # by tanh, the tail would be lost
    elif activation == RELU:
        for i in range(size):
            store(z, i, if_above(0.0, load(z, i, 1), 0.0, load(z, i, 1)))


@kernel
def activate_backward(activation: int, δ: Pointer, output: Pointer, size: int) -> None:
    """δ → dz."""
    if activation == SQUASH:
        for i in range(size):
            a = load(output, i, 1)
            store(δ, i, load(δ, i, 1) * (S * A - S / A * a * a))
    elif activation == SIGMOID:
        for i in range(size):
            a = load(output, i, 1)
            store(δ, i, load(δ, i, 1) * a * (1.0 - a))
    elif activation == RELU:
        for i in range(size):
            a, passed = load(output, i, 1), load(δ, i, 1)
            store(δ, i, if_nan(a, passed, if_above(a, 0.0, passed, 0.0)))
