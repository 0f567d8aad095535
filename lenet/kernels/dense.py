"""Fully connected layers and RBF units."""

from lenet.kernels.lanes import (
    LANES,
    Vectors,
    broadcast,
    load,
    store,
    store_rows,
    store_totals,
    zeros,
)
from lenet.kernels.memory import Pointer, Record, kernel, offset
from lenet.kernels.stage import STRIP


@kernel
def _product(a: Pointer, down: int, across: int, b: Pointer, step: int, depth: int) -> Vectors:
    """Σₖ a[r, k] b[k] for STRIP rows r, where a's entries are numbers and b's are vectors."""
    total = zeros(b, STRIP)
    for k in range(depth):
        total += broadcast(offset(a, k * across), down, STRIP) * load(offset(b, k * step), 0, 1)
    return total


@kernel
def linear(stage: Record, x: Pointer, w: Pointer, b: Pointer, z: Pointer) -> None:
    """z = x wᵀ + b. The last strip overlaps its neighbour rather than run over the end."""
    inputs, outputs = stage.size, stage.out_size
    for start in range(0, outputs, STRIP):
        o = min(start, outputs - STRIP)
        total = _product(offset(w, o * inputs), inputs, 1, x, LANES, inputs)
        store(z, o, total + broadcast(offset(b, o), 1, STRIP) if stage.b >= 0 else total)


@kernel
def linear_input_gradient(stage: Record, δ: Pointer, w: Pointer, dx: Pointer) -> None:
    """dx = δ w."""
    inputs, outputs = stage.size, stage.out_size
    for start in range(0, inputs, STRIP):
        i = min(start, inputs - STRIP)
        store(dx, i, _product(offset(w, i), 1, inputs, δ, LANES, outputs))


@kernel
def linear_weight_gradient(
    stage: Record, table: Pointer, width: int, samples: int, dw: Pointer, start: int
) -> None:
    """Columns `start` onwards of dw = δᵀ x, from a table with a row for each sample.

    This sum runs over the samples, so here the lanes hold neighbouring inputs instead.
    """
    inputs, outputs = stage.size, stage.out_size
    i = min(start, inputs - LANES)
    for first in range(0, outputs, STRIP):
        o = min(first, outputs - STRIP)
        δ, x = offset(table, stage.δ_column + o), offset(table, stage.x_column + i)
        store_rows(offset(dw, o * inputs + i), inputs, _product(δ, 1, width, x, width, samples))


@kernel
def rbf(stage: Record, x: Pointer, w: Pointer, y: Pointer) -> None:
    """yᵢ = Σⱼ (xⱼ − wᵢⱼ)²."""
    features = stage.size
    for i in range(stage.out_size):
        total = zeros(x, 1)
        for j in range(features):
            difference = load(x, j, 1) - w[i * features + j]
            total += difference * difference
        store(y, i, total)


@kernel
def rbf_backward(
    stage: Record, δ: Pointer, x: Pointer, w: Pointer, dx: Pointer, dw: Pointer, needs_dw: bool
) -> None:
    features = stage.size
    for j in range(features):
        total = zeros(x, 1)
        for i in range(stage.out_size):
            pull = 2.0 * load(δ, i, 1) * (load(x, j, 1) - w[i * features + j])
            total += pull
            if needs_dw:
                store_totals(offset(dw, i * features + j), -1.0 * pull)
        store(dx, j, total)
