"""Pooling over 2x2 blocks of maps with even sides, and the copying of maps."""

from lenet.kernels.lanes import Vectors, ahead, if_above, if_nan, load, store, store_totals, zeros
from lenet.kernels.memory import Pointer, Record, kernel, offset
from lenet.kernels.stage import SUBSAMPLE


@kernel
def subsample(stage: Record, x: Pointer, c: Pointer, b: Pointer, z: Pointer) -> None:
    """z = c · sum + b. Average pooling is the same, with c = ¼ and b = 0."""
    columns, out_rows, out_columns = stage.columns, stage.out_rows, stage.out_columns
    for m in range(stage.maps):
        scale, shift = (c[m], b[m]) if stage.kind == SUBSAMPLE else (0.25, 0.0)
        for row in range(m * out_rows, (m + 1) * out_rows):
            for column in range(out_columns):
                total = _block_sum(ahead(x, 2 * (row * columns + column)), columns)
                store(z, row * out_columns + column, scale * total + shift)


@kernel
def subsample_backward(
    stage: Record, δ: Pointer, x: Pointer, c: Pointer, dx: Pointer, dc: Pointer
) -> None:
    columns, out_rows, out_columns = stage.columns, stage.out_rows, stage.out_columns
    for m in range(stage.maps):
        scale = c[m] if stage.kind == SUBSAMPLE else 0.25
        total = zeros(δ, 1)
        for row in range(m * out_rows, (m + 1) * out_rows):
            for column in range(out_columns):
                corner = 2 * (row * columns + column)
                d = load(δ, row * out_columns + column, 1)
                total += d * _block_sum(ahead(x, corner), columns)
                share = scale * d
                store(dx, corner, share)
                store(dx, corner + 1, share)
                store(dx, corner + columns, share)
                store(dx, corner + columns + 1, share)
        if stage.kind == SUBSAMPLE:
            store_totals(offset(dc, m), total)


@kernel
def _block_sum(corner: Pointer, columns: int) -> Vectors:
    left = load(corner, 0, 1) + load(corner, columns, 1)
    return left + (load(corner, 1, 1) + load(corner, columns + 1, 1))


@kernel
def max_pool(stage: Record, x: Pointer, y: Pointer) -> None:
    columns, out_columns = stage.columns, stage.out_columns
    for row in range(stage.maps * stage.out_rows):
        for column in range(out_columns):
            best, _ = _contest(ahead(x, 2 * (row * columns + column)), columns)
            store(y, row * out_columns + column, best)


@kernel
def max_pool_backward(stage: Record, δ: Pointer, x: Pointer, dx: Pointer) -> None:
    columns, out_columns = stage.columns, stage.out_columns
    for row in range(stage.maps * stage.out_rows):
        for column in range(out_columns):
            corner = 2 * (row * columns + column)
            _, winner = _contest(ahead(x, corner), columns)
            d = load(δ, row * out_columns + column, 1)
            for j in range(4):
                share = if_above(winner, j, 0.0, if_above(j, winner, 0.0, d))
                store(dx, corner + j // 2 * columns + j % 2, share)


@kernel
def _contest(corner: Pointer, columns: int) -> tuple[Vectors, Vectors]:
    """A block's maximum and its place, 0 to 3. As in torch, the first wins a tie, and NaN wins."""
    best, winner = load(corner, 0, 1), zeros(corner, 1)
    for j in range(1, 4):
        entry = load(corner, j // 2 * columns + j % 2, 1)
        winner = if_nan(entry, j, if_above(entry, best, j, winner))
        best = if_nan(entry, entry, if_above(entry, best, entry, best))
    return best, winner


@kernel
def repeat(stage: Record, x: Pointer, y: Pointer) -> None:
    area, copies = stage.rows * stage.columns, stage.out_maps // stage.maps
    for o in range(stage.out_maps):
        for j in range(area):
            store(y, o * area + j, load(x, o // copies * area + j, 1))


@kernel
def repeat_backward(stage: Record, δ: Pointer, dx: Pointer) -> None:
    area, copies = stage.rows * stage.columns, stage.out_maps // stage.maps
    for m in range(stage.maps):
        for j in range(area):
            total = zeros(δ, 1)
            for o in range(m * copies, (m + 1) * copies):
                total += load(δ, o * area + j, 1)
            store(dx, m * area + j, total)
