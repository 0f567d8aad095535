"""Distorted network inputs from bytes or floats. `data/augment.py` has the definition."""

import ctypes
from typing import Any

import torch
from numba import float32, int32, int64, uint8, uint16, uint32
from torch import Tensor

from lenet.kernels.native.lanes import LANES, load, store, zeros
from lenet.kernels.native.launch import launch, threads_for
from lenet.kernels.native.memory import Pointer, integers, kernel, next_ticket, offset, pointer_to

PIECE = 16  # the samples that a thread claims at a time


class WarpArguments(ctypes.Structure):
    _fields_ = [
        *integers("tickets", "samples", "count", "side", "plane", "knots", "out_of_range"),
        *integers("pictures", "indices", "warps", "basis", "out", "scratch", "scratch_size"),
        *integers("padding", "channels"),
        ("base", ctypes.c_float),
        ("gain", ctypes.c_float),
    ]


def warp(
    pictures: Tensor,
    indices: Tensor,
    warps: Tensor,
    basis: Tensor,
    padding: Tensor,
    base: float,
    gain: float,
) -> Tensor:
    """base + gain · pixel. Round picture n lies `padding[n % len(padding)]`."""
    kind = torch.uint8 if pictures.dtype == torch.uint8 else torch.float32
    samples, (count, side, _), (knots, plane) = len(indices), pictures.shape, basis.shape
    expected = (
        (pictures, (count, side, side), kind),
        (padding, (max(1, len(padding)),), torch.float32),
        (indices, (samples,), torch.int64),
        (warps, (samples, 2, knots, knots), torch.float32),
        (basis, (knots, max(plane, LANES)), torch.float32),
    )
    for t, shape, dtype in expected:
        if not (t.shape == shape and t.dtype == dtype and t.is_cpu and t.is_contiguous()):
            raise ValueError(f"warp: expected contiguous {dtype} {shape}, but got {tuple(t.shape)}")
    threads = threads_for(samples // PIECE)
    scratch_size = 3 * plane**2 + knots * LANES + (side + 3) ** 2
    scratch = warps.new_zeros(threads * scratch_size)
    out = warps.new_empty(samples, 1, plane, plane)
    addresses = (t.data_ptr() for t in (pictures, indices, warps, basis, out, scratch))
    sizes = (samples, count, side, plane, knots)
    values = padding.data_ptr(), len(padding), base, gain
    args = WarpArguments(0, *sizes, False, *addresses, scratch_size, *values)
    task = bytes_task if kind == torch.uint8 else floats_task
    launch(task, args, threads)
    if args.out_of_range:
        raise IndexError(f"warp: an index is outside the {count} pictures")
    return out


def bytes_task(args: WarpArguments, thread: int) -> None:
    _distort(args, thread, pointer_to(args.pictures, uint8), _gather_bytes)


def floats_task(args: WarpArguments, thread: int) -> None:
    _distort(args, thread, pointer_to(args.pictures, float32), _gather_floats)


@kernel
def _distort(args: WarpArguments, thread: int, pictures: Pointer, gather: Any) -> None:
    area, knots, side = args.plane**2, args.knots, args.side
    across = offset(pointer_to(args.scratch, float32), thread * args.scratch_size)
    down, corners = offset(across, area), offset(across, 2 * area)
    partial = offset(across, 3 * area)
    framed, frame = pointer_to(offset(partial, knots * LANES), pictures), float32(0)
    while True:
        first = next_ticket(args) * PIECE
        if first >= args.samples:
            break
        for n in range(first, min(first + PIECE, args.samples)):
            index = pointer_to(args.indices, int64)[n]
            if not 0 <= index < args.count:
                args.out_of_range = True
                continue
            padding = pointer_to(args.padding, float32)[index % args.channels]
            if padding != frame:
                frame = padding
                for j in range((side + 3) ** 2):
                    framed[j] = padding
            _frame(offset(pictures, index * side**2), side, framed)
            points = offset(pointer_to(args.warps, float32), n * 2 * knots**2)
            _spline(args, points, partial, across)
            _spline(args, offset(points, knots**2), partial, down)
            out = offset(pointer_to(args.out, float32), n * area)
            _locate(args, across, down, pointer_to(corners, uint32))
            gather(args, framed, across, down, pointer_to(corners, uint32), out)


@kernel
def _frame(picture: Pointer, side: int, framed: Pointer) -> None:
    for row in range(side):
        for column in range(side):
            framed[(row + 1) * (side + 3) + column + 1] = picture[row * side + column]


@kernel
def _spline(args: WarpArguments, points: Pointer, partial: Pointer, field: Pointer) -> None:
    """field = basisᵀ · points · basis, with neighbouring columns in the lanes."""
    basis, plane, knots = pointer_to(args.basis, points), args.plane, args.knots
    for start in range(0, plane, LANES):
        column = min(start, plane - LANES)
        for k in range(knots):
            total = zeros(field, 1)
            for m in range(knots):
                total += points[k * knots + m] * load(offset(basis, m * plane + column), 0, 1)
            store(partial, k, total)
        for row in range(plane):
            total = zeros(field, 1)
            for k in range(knots):
                total += basis[k * plane + row] * load(partial, k, 1)
            store(offset(field, row * plane + column), 0, total)


@kernel
def _locate(args: WarpArguments, across: Pointer, down: Pointer, corners: Pointer) -> None:
    """Each place → the pixel above and left of it, and how far beyond that it lies."""
    area, pitch, edge = args.plane**2, int32(args.side + 3), float32(args.side + 1)
    zero, one = float32(0), float32(1)
    for j in range(area):
        x, y = across[j] + one, down[j] + one
        x, y = x if x > zero else zero, y if y > zero else zero  # NaN too ends up in the frame
        x, y = x if x < edge else edge, y if y < edge else edge
        column, row = int32(x), int32(y)
        across[j], down[j] = x - float32(column), y - float32(row)
        corners[j] = row * pitch + column


@kernel
def _gather_bytes(
    args: WarpArguments,
    framed: Pointer,
    across: Pointer,
    down: Pointer,
    corners: Pointer,
    out: Pointer,
) -> None:
    """Bilinear sampling in two loops, so that the second is vectorised."""
    area, pitch, base, gain = args.plane**2, int32(args.side + 3), args.base, args.gain
    for j in range(area):
        upper, lower = offset(framed, int64(corners[j])), offset(framed, int64(corners[j] + pitch))
        corners[j] = pointer_to(upper, uint16)[0] | pointer_to(lower, uint16)[0] << 16
    for j in range(area):
        four = corners[j]
        a, b = float32(uint8(four)), float32(uint8(four >> 8))
        c, d = float32(uint8(four >> 16)), float32(uint8(four >> 24))
        top, bottom = a + across[j] * (b - a), c + across[j] * (d - c)
        out[j] = base + gain * (top + down[j] * (bottom - top))


@kernel
def _gather_floats(
    args: WarpArguments,
    framed: Pointer,
    across: Pointer,
    down: Pointer,
    corners: Pointer,
    out: Pointer,
) -> None:
    pitch, base, gain = args.side + 3, args.base, args.gain
    for j in range(args.plane**2):
        near = offset(framed, int64(corners[j]))
        a, b, c, d = near[0], near[1], near[pitch], near[pitch + 1]
        top, bottom = a + across[j] * (b - a), c + across[j] * (d - c)
        out[j] = base + gain * (top + down[j] * (bottom - top))
