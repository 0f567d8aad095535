"""Pooling over windows of any size and stride, which the lists of planning/draft.py find."""

from lenet.kernels.native.lanes import (
    LANES,
    ahead,
    if_above_or_nan,
    if_equal,
    lane_total,
    load,
    zeros,
)
from lenet.kernels.native.memory import Pointer, integers_at, kernel, offset
from lenet.kernels.native.stage import MAXIMUM, Stage
from lenet.kernels.native.tiles import WIDTH, gather, look_up, scatter, span, times
from lenet.kernels.operations.copying import clear


@kernel
def pool(stage: Stage, x: Pointer, c: Pointer, b: Pointer, z: Pointer, memo: Pointer) -> None:
    """The maximum of each window, or c · sum + b, where c defaults to the mean's and b to 0.

    As in torch, the first entry wins a tie, and NaN wins.
    """
    taps, corners = integers_at(stage.taps), integers_at(stage.corners)
    area, depth = stage.out_rows * stage.out_columns, stage.tap_count
    for m in range(stage.maps):
        x_map = ahead(x, m * stage.rows * stage.columns)
        z_map, memo_map = ahead(z, m * area), ahead(memo, m * area)
        scale, shift = c[m] if stage.has_w else 1 / depth, b[m] if stage.has_b else 0.0
        for start in range(0, area, WIDTH):
            chosen = span(start, area, WIDTH)
            windows, places = look_up(corners, chosen), times(chosen, LANES)
            result = gather(x_map, windows)
            if stage.kind == MAXIMUM:
                winner = zeros(x, WIDTH)
                for t in range(1, depth):
                    entry = gather(offset(x_map, taps[t]), windows)
                    winner = if_above_or_nan(entry, result, t, winner)
                    result = if_above_or_nan(entry, result, entry, result)
                scatter(memo_map, places, winner)
            else:
                for t in range(1, depth):
                    result += gather(offset(x_map, taps[t]), windows)
                if stage.has_w:
                    scatter(memo_map, places, result)
                result = scale * result + shift
            scatter(z_map, places, result)


@kernel
def pool_backward(
    stage: Stage, δ: Pointer, c: Pointer, memo: Pointer, dx: Pointer, dc: Pointer
) -> None:
    """All of δ to the winner, or c δ to every entry; and dc = Σ δ · sum."""
    taps, corners = integers_at(stage.taps), integers_at(stage.corners)
    area, depth = stage.out_rows * stage.out_columns, stage.tap_count
    for m in range(stage.maps):
        dx_map = ahead(dx, m * stage.rows * stage.columns)
        δ_map, memo_map = ahead(δ, m * area), ahead(memo, m * area)
        scale = c[m] if stage.has_w else 1 / depth
        clear(dx_map, stage.rows * stage.columns)
        for start in range(0, area, WIDTH):
            chosen = span(start, area, WIDTH)
            windows, places = look_up(corners, chosen), times(chosen, LANES)
            d = gather(δ_map, places)
            for t in range(depth):
                if stage.kind == MAXIMUM:
                    share = if_equal(gather(memo_map, places), t, d, 0.0)
                else:
                    share = scale * d
                entries = offset(dx_map, taps[t])
                scatter(entries, windows, gather(entries, windows) + share)
        if stage.has_w:
            total = zeros(δ, 1)
            for j in range(area):
                total += load(δ_map, j, 1) * load(memo_map, j, 1)
            dc[m] = lane_total(total)
