"""Activations. Those whose slope follows from their output are applied in place, while the maps
are still in cache. The others are stages of their own, which keep their slopes."""

from math import erf, log, pi, sqrt
from typing import Any

from numba import float32
from numba.extending import overload

from lenet.functional.squash import A, S
from lenet.kernels.native.lanes import (
    LANES,
    Vectors,
    as_exponent,
    exp,
    if_above,
    if_above_or_nan,
    load,
    store,
)
from lenet.kernels.native.memory import Pointer, kernel
from lenet.kernels.native.stage import IDENTITY, RELU, SIGMOID, SQUASH, Stage

# tanh x ≈ x P(x²) / Q(x²): a minimax fit on |x| ≤ 8.5, good to float32 rounding.
P = (1.0, 0.134158597, 0.00353707883, 2.12993889e-05, 1.43330303e-08)
Q = (1.0, 0.467491859, 0.0260344922, 0.000335377284, 8.17189073e-07)

# Adding this to a float32 rounds it to a whole number n, and leaves n + 127 in the lowest bits.
ROUNDER = 1.5 * 2**23 + 127
LN2_HIGH = 355 / 512  # so few bits that n times it is exact
LN2_LOW = log(2) - LN2_HIGH
LOG2_E = 1 / log(2)
ROOT_HALF, NORMAL_PEAK = sqrt(0.5), 1 / sqrt(2 * pi)


def _fit(height: float, slope: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """P and Q for height · tanh(slope · x), which then needs no further products."""
    p = tuple(height * slope ** (2 * k + 1) * c for k, c in enumerate(P))
    return p, tuple(slope ** (2 * k) * c for k, c in enumerate(Q))


# Each with an x to stop at, where the fit rounds to exactly its height: a saturated unit then
# passes no gradient. Before that x, tanh never rounds to more than 1.
TANH_FIT, SQUASH_FIT = (8.233, *_fit(1.0, 1.0)), (12.333, *_fit(A, S))


def tanh(x: Vectors, squash: bool) -> Vectors:
    """For float64, where the point is to pass gradcheck. Float32 gets the fit."""
    height, slope = (A, S) if squash else (1.0, 1.0)
    return height - 2.0 * height / (exp(2.0 * slope * x) + 1.0)


def _rational_tanh(x: Vectors, squash: bool) -> Vectors:
    limit, p, q = SQUASH_FIT if squash else TANH_FIT
    x = if_above(x, limit, limit, x)
    x = if_above(-limit, x, -limit, x)
    s = x * x
    above = (((p[4] * s + p[3]) * s + p[2]) * s + p[1]) * s + p[0]
    below = (((q[4] * s + q[3]) * s + q[2]) * s + q[1]) * s + q[0]
    return x * above / below


def decay(x: Vectors) -> Vectors:
    """e⁻ˣ, for float64."""
    return exp(0.0 - x)


def _series_decay(x: Vectors) -> Vectors:
    """e⁻ˣ = 2ⁿ eʳ with |r| ≤ ½ ln 2, where Taylor's series is short. LLVM's exp is not SIMD."""
    x = if_above(x, 87.0, 87.0, x)
    x = if_above(-89.0, x, -89.0, x)  # n = 128, and 2ⁿ is infinite
    rounded = ROUNDER - LOG2_E * x
    n = rounded - ROUNDER
    r = (n * -LN2_HIGH - x) - n * LN2_LOW
    series = (((((1 / 720 * r + 1 / 120) * r + 1 / 24) * r + 1 / 6) * r + 0.5) * r + 1.0) * r + 1.0
    return series * as_exponent(rounded)


def normal_cdf(x: Pointer, Φ: Pointer, size: int) -> None:
    """For float64, a number at a time."""
    for j in range(size * LANES):
        Φ[j] = 0.5 + 0.5 * erf(x[j] * ROOT_HALF)


def _fitted_normal_cdf(x: Pointer, Φ: Pointer, size: int) -> None:
    """Formula 7.1.26 of Abramowitz and Stegun, which is within 10⁻⁷."""
    for j in range(size):
        z = load(x, j, 1)
        t = 1.0 / (1.0 + 0.3275911 * ROOT_HALF * if_above(z, 0.0, z, 0.0 - z))
        series = (((1.061405429 * t - 1.453152027) * t + 1.421413741) * t - 0.284496736) * t
        tail = 0.5 * t * (series + 0.254829592) * decay(0.5 * z * z)
        store(Φ, j, if_above(z, 0.0, 1.0 - tail, tail))


def _by_precision(exact: Any, fast: Any) -> None:
    choose = overload(exact, strict=False, jit_options={"forceinline": True})
    choose(lambda x, *_: fast if x.dtype == float32 else exact)


_by_precision(tanh, _rational_tanh)
_by_precision(decay, _series_decay)
_by_precision(normal_cdf, _fitted_normal_cdf)


@kernel
def activate(activation: int, z: Pointer, size: int) -> None:
    """z → a. Without the added zero, LLVM makes ReLU a masked store, which is slow on AMD cores."""
    if activation == SIGMOID:
        for i in range(size):
            store(z, i, 1.0 / (1.0 + decay(load(z, i, 1))))  # by way of tanh, the tail is lost
    elif activation == RELU:
        for i in range(size):
            store(z, i, if_above(0.0, load(z, i, 1), 0.0, load(z, i, 1) + 0.0))
    elif activation != IDENTITY:
        for i in range(size):
            store(z, i, tanh(load(z, i, 1), activation == SQUASH))


@kernel
def activate_backward(activation: int, δ: Pointer, output: Pointer, size: int) -> None:
    """δ → dz."""
    if activation == SIGMOID:
        for i in range(size):
            a = load(output, i, 1)
            store(δ, i, load(δ, i, 1) * a * (1.0 - a))
    elif activation == RELU:
        for i in range(size):
            store(δ, i, if_above_or_nan(load(output, i, 1), 0.0, load(δ, i, 1) + 0.0, 0.0))
    elif activation != IDENTITY:
        peak, bend = (S * A, S / A) if activation == SQUASH else (1.0, 1.0)
        for i in range(size):
            a = load(output, i, 1)
            store(δ, i, load(δ, i, 1) * (peak - bend * a * a))


@kernel
def leaky_relu(stage: Stage, x: Pointer, y: Pointer, slopes: Pointer) -> None:
    leak = stage.value
    for j in range(stage.size):
        slope = if_above(load(x, j, 1), 0.0, 1.0, leak)
        store(y, j, slope * load(x, j, 1))
        store(slopes, j, slope)


@kernel
def elu(stage: Stage, x: Pointer, y: Pointer, slopes: Pointer) -> None:
    α = stage.value
    for j in range(stage.size):
        z = load(x, j, 1)
        slope = α * decay(0.0 - z)
        store(y, j, if_above(z, 0.0, z, slope - α))
        store(slopes, j, if_above(z, 0.0, 1.0, slope))


@kernel
def silu(stage: Stage, x: Pointer, y: Pointer, slopes: Pointer) -> None:
    for j in range(stage.size):
        z = load(x, j, 1)
        σ = 1.0 / (1.0 + decay(z))
        store(y, j, z * σ)
        store(slopes, j, σ * (1.0 + z * (1.0 - σ)))


@kernel
def gelu(stage: Stage, x: Pointer, y: Pointer, slopes: Pointer) -> None:
    normal_cdf(x, slopes, stage.size)
    for j in range(stage.size):
        z, Φ = load(x, j, 1), load(slopes, j, 1)
        store(y, j, z * Φ)
        store(slopes, j, Φ + z * NORMAL_PEAK * decay(0.5 * z * z))
