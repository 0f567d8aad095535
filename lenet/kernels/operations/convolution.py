"""Convolution of any size, stride and table, as three matrix products.

Let X[t, p] = x[taps[t] + corners[p]] be entry t of window p. Then z = w X, dw = δ Xᵀ and dX = wᵀ δ.
X is never made: the two lists, from planning/draft.py, find its entries in x. Each product runs
over the stage's groups, so absent kernels cost nothing.
"""

from lenet.kernels.native.lanes import LANES, ahead, lane_total, load, store, zeros
from lenet.kernels.native.memory import Pointer, integers_at, kernel, offset
from lenet.kernels.native.stage import Stage, group_at
from lenet.kernels.native.tiles import (
    HEIGHT,
    TILE,
    WIDTH,
    add_rows,
    add_totals,
    broadcast,
    gather,
    grid,
    look_up,
    outer,
    scatter,
    span,
    times,
)
from lenet.kernels.operations.copying import clear

BAND = 80 * WIDTH  # windows, taken together: few enough for the cache, however large a map is


@kernel
def convolve(stage: Stage, x: Pointer, w: Pointer, b: Pointer, z: Pointer) -> None:
    """z = b + x ⊗ w, in tiles of output maps by windows. The first group has every output map."""
    taps, corners = integers_at(stage.taps), integers_at(stage.corners)
    area = stage.out_rows * stage.out_columns
    for band in range(0, area, BAND):
        end = min(band + BAND, area)
        for g in range(stage.group_count):
            group = group_at(stage.groups, g)
            inputs, depth = ahead(x, group.x_at), group.tap_count
            for first in range(0, group.reader_count, HEIGHT):
                chosen = span(first, group.reader_count, HEIGHT)
                maps = look_up(integers_at(group.readers), chosen)
                kernels = look_up(integers_at(group.kernels), chosen)
                for start in range(band, end, WIDTH):
                    places = span(start, end, WIDTH)
                    windows, total = look_up(corners, places), zeros(z, TILE)
                    for t in range(depth):
                        entries = gather(offset(inputs, taps[t]), windows)
                        total += outer(broadcast(offset(w, t), kernels), entries)
                    tile = grid(times(maps, area * LANES), times(places, LANES))
                    if g > 0:
                        total += gather(z, tile)
                    elif stage.has_b:
                        total += broadcast(b, grid(maps, times(places, 0)))
                    scatter(z, tile, total)


@kernel
def input_gradient(stage: Stage, δ: Pointer, w: Pointer, dx: Pointer, panel: Pointer) -> None:
    """dX = wᵀ δ in tiles of taps by windows, each added to the entries of x that it stands for.

    This is pad(δ) ⊗ rot180(w) without the products that meet padding or the zeros of a stride.
    """
    taps, corners = integers_at(stage.taps), integers_at(stage.corners)
    area = stage.out_rows * stage.out_columns
    clear(dx, stage.size)
    for start in range(0, area, WIDTH):
        places = span(start, area, WIDTH)
        windows = look_up(corners, places)
        for o in range(stage.out_maps):  # a map apart, these could all fall in one set of the cache
            store(panel, o * WIDTH, gather(ahead(δ, o * area), times(places, LANES)))
        for g in range(stage.group_count):
            group = group_at(stage.groups, g)
            readers, kernels = integers_at(group.readers), integers_at(group.kernels)
            inputs, depth = ahead(dx, group.x_at), group.reader_count
            for first in range(0, group.tap_count, HEIGHT):
                chosen = span(first, group.tap_count, HEIGHT)
                total = zeros(δ, TILE)
                for r in range(depth):
                    weights = broadcast(offset(w, kernels[r]), chosen)
                    total += outer(weights, load(panel, readers[r] * WIDTH, WIDTH))
                add_rows(inputs, look_up(taps, chosen), windows, total)


@kernel
def kernel_gradient(stage: Stage, δ: Pointer, x: Pointer, dw: Pointer) -> None:
    """dw = δ Xᵀ, in tiles of output maps by taps, a band of windows at a time."""
    taps, corners = integers_at(stage.taps), integers_at(stage.corners)
    area = stage.out_rows * stage.out_columns
    for j in range(stage.weights):
        dw[j] = 0
    for band in range(0, area, BAND):
        end = min(band + BAND, area)
        for g in range(stage.group_count):
            group = group_at(stage.groups, g)
            inputs = ahead(x, group.x_at)
            for first in range(0, group.reader_count, HEIGHT):
                chosen = span(first, group.reader_count, HEIGHT)
                maps = times(look_up(integers_at(group.readers), chosen), area * LANES)
                kernels = look_up(integers_at(group.kernels), chosen)
                for start in range(0, group.tap_count, WIDTH):
                    places = span(start, group.tap_count, WIDTH)
                    entries = look_up(taps, places)
                    total = zeros(δ, TILE)
                    for p in range(band, end):
                        window = gather(offset(inputs, corners[p]), entries)
                        total += outer(gather(ahead(δ, p), maps), window)
                    add_totals(dw, grid(kernels, places), total)


@kernel
def bias_gradient(stage: Stage, δ: Pointer, db: Pointer) -> None:
    """db = Σ δ, for any stage that has a bias for each map."""
    area = stage.out_rows * stage.out_columns
    for o in range(stage.out_maps):
        δ_map, fours, rest = ahead(δ, o * area), zeros(δ, 4), zeros(δ, 1)
        for j in range(area // 4):
            fours += load(δ_map, 4 * j, 4)
        for j in range(area - area % 4, area):
            rest += load(δ_map, j, 1)
        db[o] = lane_total(fours) + lane_total(rest)
