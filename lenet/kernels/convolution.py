"""5x5 convolution at stride 1, over the connections of a table. Absent kernels cost nothing.

The output is made in tiles of two rows by five columns: ten sums in registers, enough to keep two
multiply-add units busy. The last tile of a row overlaps its neighbour rather than run over the end.
"""

from numba import int64

from lenet.kernels.lanes import ahead, broadcast, load, store, store_totals, zeros
from lenet.kernels.memory import Pointer, Record, kernel, offset, pointer_to
from lenet.kernels.stage import TAPS

TILE = 5
AREA = TAPS * TAPS
BORDER = TAPS - 1


@kernel
def convolve(stage: Record, x: Pointer, w: Pointer, b: Pointer, z: Pointer) -> None:
    """z = b + x ⊗ w."""
    table = pointer_to(stage.table, int64)
    maps, rows, columns = stage.maps, stage.rows, stage.columns
    out_maps, out_rows, out_columns = stage.out_maps, stage.out_rows, stage.out_columns
    for row in range(0, out_rows, 2):
        for start in range(0, out_columns, TILE):
            column = min(start, out_columns - TILE)
            for o in range(out_maps):
                upper = lower = broadcast(offset(b, o), 0, TILE) if stage.b >= 0 else zeros(z, TILE)
                for i in range(maps):
                    k = table[o * maps + i]
                    if k < 0:
                        continue
                    for u in range(TAPS):
                        window = ahead(x, (i * rows + row + u) * columns + column)
                        for v in range(TAPS):
                            weight = w[k * AREA + u * TAPS + v]
                            upper += weight * load(window, v, TILE)
                            lower += weight * load(window, columns + v, TILE)
                corner = (o * out_rows + row) * out_columns + column
                store(z, corner, upper)
                store(z, corner + out_columns, lower)


@kernel
def input_gradient(stage: Record, δ: Pointer, w: Pointer, dx: Pointer, padded: Pointer) -> None:
    """dx = pad(δ, 4) ⊗ rot180(w). Kernel rows that meet only padding are skipped."""
    table = pointer_to(stage.table, int64)
    maps, rows, columns = stage.maps, stage.rows, stage.columns
    out_maps, out_rows, out_columns = stage.out_maps, stage.out_rows, stage.out_columns

    # Neighbouring rows share the zeros between them, and neighbouring maps a row of zeros.
    pitch, height = out_columns + BORDER, out_rows + 1
    for j in range((out_maps * height + 1) * pitch + BORDER):
        store(padded, j, zeros(δ, 1))
    for o in range(out_maps):
        for row in range(out_rows):
            source = ahead(δ, (o * out_rows + row) * out_columns)
            target = ahead(padded, (o * height + 1 + row) * pitch + BORDER)
            for column in range(out_columns):
                store(target, column, load(source, column, 1))

    for row in range(0, rows, 2):
        first, last = max(0, BORDER - 1 - row), min(TAPS, out_rows + BORDER - row)
        for start in range(0, columns, TILE):
            column = min(start, columns - TILE)
            for i in range(maps):
                upper = lower = zeros(δ, TILE)
                for o in range(out_maps):
                    k = table[o * maps + i]
                    if k < 0:
                        continue
                    for u in range(first, last):
                        window = ahead(padded, (o * height + 1 + row + u - BORDER) * pitch + column)
                        for v in range(TAPS):
                            rotated = w[k * AREA + AREA - 1 - (u * TAPS + v)]
                            upper += rotated * load(window, v, TILE)
                            lower += rotated * load(window, pitch + v, TILE)
                corner = (i * rows + row) * columns + column
                store(dx, corner, upper)
                store(dx, corner + columns, lower)


@kernel
def kernel_gradient(stage: Record, δ: Pointer, x: Pointer, dw: Pointer) -> None:
    """dw = x ⊗ δ, with the 25 sums of a kernel in registers."""
    table = pointer_to(stage.table, int64)
    maps, rows, columns = stage.maps, stage.rows, stage.columns
    out_maps, out_rows, out_columns = stage.out_maps, stage.out_rows, stage.out_columns
    for i in range(maps):
        for o in range(out_maps):
            k = table[o * maps + i]
            if k < 0:
                continue
            row0 = row1 = row2 = row3 = row4 = zeros(δ, TAPS)
            for row in range(out_rows):
                for column in range(out_columns):
                    d = load(δ, (o * out_rows + row) * out_columns + column, 1)
                    window = ahead(x, (i * rows + row) * columns + column)
                    row0 += d * load(window, 0, TAPS)
                    row1 += d * load(window, columns, TAPS)
                    row2 += d * load(window, 2 * columns, TAPS)
                    row3 += d * load(window, 3 * columns, TAPS)
                    row4 += d * load(window, 4 * columns, TAPS)
            store_totals(offset(dw, k * AREA), row0)
            store_totals(offset(dw, k * AREA + TAPS), row1)
            store_totals(offset(dw, k * AREA + 2 * TAPS), row2)
            store_totals(offset(dw, k * AREA + 3 * TAPS), row3)
            store_totals(offset(dw, k * AREA + 4 * TAPS), row4)


@kernel
def bias_gradient(stage: Record, δ: Pointer, db: Pointer) -> None:
    """db = Σ δ, for any stage that has a bias for each map."""
    area = stage.out_rows * stage.out_columns
    for o in range(stage.out_maps):
        total = zeros(δ, 1)
        for j in range(o * area, (o + 1) * area):
            total += load(δ, j, 1)
        store_totals(offset(db, o), total)
