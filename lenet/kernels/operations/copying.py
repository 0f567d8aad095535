"""Kernels that pass entries on: padding, copies, sums and dropout, and the way between torch's
layout, a row for each sample, and the kernels', a lane for each sample."""

from lenet.kernels.native.lanes import LANES, ahead, load, load_transposed, store, zeros
from lenet.kernels.native.memory import Pointer, kernel, offset
from lenet.kernels.native.stage import Stage
from lenet.kernels.native.tiles import scatter, span, times


@kernel
def clear(vectors: Pointer, size: int) -> None:
    for j in range(size):
        store(vectors, j, zeros(vectors, 1))


@kernel
def to_lanes(rows: Pointer, samples: int, size: int, vectors: Pointer) -> None:
    """Lanes beyond `samples` get zeros. With δ zero there too, they add nothing to any gradient."""
    samples = min(samples, LANES)
    if samples == LANES and size >= LANES:
        for start in range(0, size, LANES):
            j = min(start, size - LANES)
            store(vectors, j, load_transposed(offset(rows, j), size))
        return
    for j in range(size):
        store(vectors, j, zeros(vectors, 1))
        for lane in range(samples):
            vectors[j * LANES + lane] = rows[lane * size + j]


@kernel
def to_rows(vectors: Pointer, samples: int, size: int, rows: Pointer, width: int) -> None:
    """The reverse, into rows that lie `width` numbers apart."""
    samples = min(samples, LANES)
    if samples == LANES and size >= LANES:
        starts = times(span(0, LANES, LANES), width)
        for start in range(0, size, LANES):
            j = min(start, size - LANES)
            scatter(offset(rows, j), starts, load_transposed(ahead(vectors, j), LANES))
        return
    for lane in range(samples):
        for j in range(size):
            rows[lane * width + j] = vectors[j * LANES + lane]


@kernel
def pad(stage: Stage, x: Pointer, y: Pointer) -> None:
    rows, columns, area = stage.rows, stage.columns, stage.out_rows * stage.out_columns
    border = zeros(x, 1) + stage.value
    for m in range(stage.maps):
        for j in range(m * area, (m + 1) * area):
            store(y, j, border)
        for row in range(rows):
            inside = ahead(y, m * area + (stage.top + row) * stage.out_columns + stage.left)
            for column in range(columns):
                store(inside, column, load(x, (m * rows + row) * columns + column, 1))


@kernel
def pad_backward(stage: Stage, δ: Pointer, dx: Pointer) -> None:
    rows, columns, area = stage.rows, stage.columns, stage.out_rows * stage.out_columns
    for m in range(stage.maps):
        for row in range(rows):
            inside = ahead(δ, m * area + (stage.top + row) * stage.out_columns + stage.left)
            for column in range(columns):
                store(dx, (m * rows + row) * columns + column, load(inside, column, 1))


@kernel
def repeat(stage: Stage, x: Pointer, y: Pointer) -> None:
    area, copies = stage.rows * stage.columns, stage.out_maps // stage.maps
    for o in range(stage.out_maps):
        for j in range(area):
            store(y, o * area + j, load(x, o // copies * area + j, 1))


@kernel
def repeat_backward(stage: Stage, δ: Pointer, dx: Pointer) -> None:
    area, copies = stage.rows * stage.columns, stage.out_maps // stage.maps
    for m in range(stage.maps):
        for j in range(area):
            total = zeros(δ, 1)
            for o in range(m * copies, (m + 1) * copies):
                total += load(δ, o * area + j, 1)
            store(dx, m * area + j, total)


@kernel
def add(x: Pointer, y: Pointer, z: Pointer, size: int) -> None:
    for j in range(size):
        store(z, j, load(x, j, 1) + load(y, j, 1))


@kernel
def scale(x: Pointer, factors: Pointer, y: Pointer, maps: int, area: int) -> None:
    """Each map times its factor. For dropout, y = x ⊙ noise and dx = δ ⊙ noise."""
    for m in range(maps):
        factor = load(factors, m, 1)
        for j in range(m * area, (m + 1) * area):
            store(y, j, load(x, j, 1) * factor)


@kernel
def add_shares(shares: Pointer, step: int, samples: int, size: int, total: Pointer) -> None:
    """The sum of the blocks' shares of a gradient, which lie `step` numbers apart."""
    for j in range(size):
        total[j] = 0
    for block in range((samples + LANES - 1) // LANES):
        for j in range(size):
            total[j] += shares[block * step + j]
