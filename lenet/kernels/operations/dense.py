"""Fully connected layers and RBF units."""

from lenet.kernels.native.lanes import LANES, lane_total, load, store, zeros
from lenet.kernels.native.memory import Pointer, kernel, offset
from lenet.kernels.native.stage import Stage
from lenet.kernels.native.tiles import (
    HEIGHT,
    TILE,
    WIDTH,
    broadcast,
    gather,
    grid,
    outer,
    scatter,
    span,
    times,
)

ROWS = 64  # of w that dx takes at a time: few enough for the cache to fetch them all ahead
COLUMNS = HEIGHT * LANES  # of dw that are summed at once
SAMPLES = 128  # that those sums take at a time: each may lie in a page of its own


@kernel
def linear(stage: Stage, x: Pointer, w: Pointer, b: Pointer, z: Pointer) -> None:
    """z = x wᵀ + b."""
    inputs, outputs = stage.size, stage.out_size
    for start in range(0, outputs, TILE):
        units = span(start, outputs, TILE)
        rows = times(units, inputs)
        total = broadcast(b, units) if stage.has_b else zeros(z, TILE)
        for i in range(inputs):
            total += broadcast(offset(w, i), rows) * load(x, i, 1)
        scatter(z, times(units, LANES), total)


@kernel
def linear_input_gradient(stage: Stage, δ: Pointer, w: Pointer, dx: Pointer) -> None:
    """dx = δ w."""
    inputs, outputs = stage.size, stage.out_size
    for first in range(0, outputs, ROWS):
        for start in range(0, inputs, TILE):
            columns = span(start, inputs, TILE)
            total = gather(dx, times(columns, LANES)) if first > 0 else zeros(dx, TILE)
            for o in range(first, min(first + ROWS, outputs)):
                total += broadcast(offset(w, o * inputs), columns) * load(δ, o, 1)
            scatter(dx, times(columns, LANES), total)


@kernel
def linear_weight_gradient(
    stage: Stage,
    δ: Pointer,
    x: Pointer,
    width: int,
    samples: int,
    dw: Pointer,
    start: int,
    sums: Pointer,
) -> None:
    """COLUMNS columns of dw = δᵀ x, from a table with a row for each sample.

    This sum runs over the samples, so here the lanes hold neighbouring inputs instead.
    """
    inputs, outputs = stage.size, stage.out_size
    if inputs < COLUMNS:
        for j in range(outputs * inputs):
            dw[j] = 0
            for n in range(samples):
                dw[j] += δ[n * width + j // inputs] * x[n * width + j % inputs]
        return
    i = min(start, inputs - COLUMNS)  # the last piece overlaps its neighbour
    columns = times(span(0, HEIGHT, HEIGHT), LANES)
    for chunk in range(0, samples, SAMPLES):
        end = min(chunk + SAMPLES, samples)
        for first in range(0, outputs, WIDTH):
            units = span(first, outputs, WIDTH)
            total = load(sums, first * HEIGHT, TILE) if chunk > 0 else zeros(x, TILE)
            for n in range(chunk, end):
                entries = load(offset(x, n * width + i), 0, HEIGHT)
                total += outer(entries, broadcast(offset(δ, n * width), units))
            if end < samples:
                store(sums, first * HEIGHT, total)
            else:
                scatter(offset(dw, i), grid(columns, times(units, inputs)), total)


@kernel
def rbf(stage: Stage, x: Pointer, w: Pointer, y: Pointer) -> None:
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
    stage: Stage, δ: Pointer, x: Pointer, w: Pointer, dx: Pointer, dw: Pointer, needs_dw: int
) -> None:
    features = stage.size
    for j in range(features):
        total = zeros(x, 1)
        for i in range(stage.out_size):
            pull = 2.0 * load(δ, i, 1) * (load(x, j, 1) - w[i * features + j])
            total += pull
            if needs_dw:
                dw[i * features + j] = -lane_total(pull)
        store(dx, j, total)
