"""Batch normalisation. `functional/batch_norm.py` has the rules.

A block's memo holds MEMO vectors for each map: μ and 1/σ, then mean(δ) and mean(δ ⊙ u). Until
`batch_moments` has run, the first two are each sample's own mean and sum of squared deviations.
"""

from math import sqrt

from lenet.kernels.native.lanes import (
    LANES,
    Vectors,
    ahead,
    if_above,
    lane_numbers,
    lane_total,
    load,
    store,
    zeros,
)
from lenet.kernels.native.memory import Pointer, inline, kernel, offset
from lenet.kernels.native.stage import Stage

MEMO = 4


@inline
def _of_samples(left: int, like: Pointer, values: Vectors) -> Vectors:
    """Zeros in the lanes that hold no sample."""
    return if_above(left, lane_numbers(like), values, 0.0)


@kernel
def sample_moments(stage: Stage, x: Pointer, left: int, memo: Pointer) -> None:
    area = stage.columns
    for m in range(stage.maps):
        x_map, total, squares = ahead(x, m * area), zeros(x, 1), zeros(x, 1)
        for j in range(area):
            total += load(x_map, j, 1)
        mean = total / area
        for j in range(area):
            deviation = load(x_map, j, 1) - mean
            squares += deviation * deviation
        store(memo, MEMO * m, _of_samples(left, x, mean))
        store(memo, MEMO * m + 1, _of_samples(left, x, squares))


@kernel
def batch_moments(stage: Stage, memos: Pointer, step: int, samples: int, moments: Pointer) -> None:
    """Give every block the batch's μ and 1/σ. `moments` gets μ and the unbiased variance."""
    area, blocks = stage.columns, (samples + LANES - 1) // LANES
    for m in range(stage.maps):
        total, squares = zeros(memos, 1), zeros(memos, 1)
        for block in range(blocks):
            total += load(offset(memos, block * step), MEMO * m, 1)
        μ = lane_total(total) / samples
        for block in range(blocks):
            memo = offset(memos, block * step)
            deviation = _of_samples(samples - block * LANES, memo, load(memo, MEMO * m, 1) - μ)
            squares += area * deviation * deviation + load(memo, MEMO * m + 1, 1)
        spread = lane_total(squares)
        moments[m], moments[stage.maps + m] = μ, spread / (samples * area - 1)
        gain = 1 / sqrt(spread / (samples * area) + stage.value)
        for block in range(blocks):
            store(offset(memos, block * step), MEMO * m, zeros(memos, 1) + μ)
            store(offset(memos, block * step), MEMO * m + 1, zeros(memos, 1) + gain)


@kernel
def running_moments(stage: Stage, mean: Pointer, variance: Pointer, memo: Pointer) -> None:
    """Outside training, the running statistics stand in, and no gradient passes through them."""
    for m in range(stage.maps):
        store(memo, MEMO * m, zeros(memo, 1) + mean[m])
        store(memo, MEMO * m + 1, zeros(memo, 1) + 1 / sqrt(variance[m] + stage.value))
        store(memo, MEMO * m + 2, zeros(memo, 2))


@kernel
def normalise(stage: Stage, x: Pointer, w: Pointer, b: Pointer, memo: Pointer, y: Pointer) -> None:
    area = stage.columns
    for m in range(stage.maps):
        μ, shift = load(memo, MEMO * m, 1), b[m] if stage.has_b else 0.0
        gain = load(memo, MEMO * m + 1, 1) * (w[m] if stage.has_w else 1.0)
        for j in range(m * area, (m + 1) * area):
            store(y, j, (load(x, j, 1) - μ) * gain + shift)


@kernel
def parameter_gradients(
    stage: Stage, δ: Pointer, x: Pointer, memo: Pointer, dw: Pointer, db: Pointer
) -> None:
    area = stage.columns
    for m in range(stage.maps):
        μ, total, products = load(memo, MEMO * m, 1), zeros(δ, 1), zeros(δ, 1)
        for j in range(m * area, (m + 1) * area):
            total += load(δ, j, 1)
            products += load(δ, j, 1) * (load(x, j, 1) - μ)
        dw[m], db[m] = lane_total(products * load(memo, MEMO * m + 1, 1)), lane_total(total)


@kernel
def batch_means(
    stage: Stage, dw: Pointer, db: Pointer, apart: int, samples: int, memos: Pointer, step: int
) -> None:
    """The two means are db and dw over the count. The blocks' shares of those lie `apart`."""
    count, blocks = samples * stage.columns, (samples + LANES - 1) // LANES
    for m in range(stage.maps):
        total, products = 0.0, 0.0
        for block in range(blocks):
            total, products = total + db[block * apart + m], products + dw[block * apart + m]
        for block in range(blocks):
            store(offset(memos, block * step), MEMO * m + 2, zeros(memos, 1) + total / count)
            store(offset(memos, block * step), MEMO * m + 3, zeros(memos, 1) + products / count)


@kernel
def input_gradient(
    stage: Stage, δ: Pointer, x: Pointer, w: Pointer, memo: Pointer, left: int, dx: Pointer
) -> None:
    area = stage.columns
    for m in range(stage.maps):
        μ, inverse = load(memo, MEMO * m, 1), load(memo, MEMO * m + 1, 1)
        mean, slope = load(memo, MEMO * m + 2, 1), load(memo, MEMO * m + 3, 1) * inverse
        gain = _of_samples(left, x, inverse * (w[m] if stage.has_w else 1.0))
        for j in range(m * area, (m + 1) * area):
            store(dx, j, gain * (load(δ, j, 1) - mean - (load(x, j, 1) - μ) * slope))
