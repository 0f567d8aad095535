"""Quicker ways to a convolution's gradients. The rule in convolution.py remains the definition,
and these stand in for it only while it is as shipped.

With a stride k, most of δ′ is zeros, and large layers skip them:

    dw = pad(x, p) ⊗ δ, with δ dilated by k            a dilation is an un-skipping, never stored
    dx[a::k, b::k] = pad(δ) ⊗ rot180(w[a::k, b::k])    the rule of stride 1, for each remainder

On a GPU, cuDNN is up to 80 times slower with δ as a kernel, so dw is taken by windows:

    dw = Σ δ[window] · x[window]                       one matrix product for each sample
"""

from itertools import product
from math import prod
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet import shipped
from lenet.functional._checks import Pair

LARGE = 1 << 20  # products with a zero of δ′; fewer take less time than the rest of a call
MANY_MAPS = 16  # enough for one remainder to keep a convolution busy
WIDE = 64  # maps on both sides, from which dw is faster as one matrix product
PIECE = 1 << 21  # entries of x that are copied at a time
GPU_PIECE = 1 << 25  # entries of the windows and their products that a GPU holds at a time


def may_take_windows(δ: Tensor) -> bool:
    return not δ.is_cpu and δ.numel() > 0 and shipped.intact()


def kernel_gradient_by_windows(δ: Tensor, x: Tensor) -> Tensor:
    """dw, from the un-skipped δ and the padded x."""
    (outputs, rows, columns), maps = δ.shape[1:], x.shape[1]
    height, width = x.shape[2] - rows + 1, x.shape[3] - columns + 1
    if (rows, columns) == (1, 1):  # the one window is x itself
        return (δ.flatten(1).T @ x.flatten(1)).view(outputs, maps, height, width)

    # A piece has some whole samples, or else some rows of one sample.
    window = maps * height * width
    samples = max(1, GPU_PIECE // (window * (rows * columns + outputs)))
    band = max(1, GPU_PIECE // (window * columns))
    windows = x.unfold(2, height, 1).unfold(3, width, 1).permute(0, 1, 4, 5, 2, 3)
    dw: Any = None
    for first, top in product(range(0, len(x), samples), range(0, rows, band)):
        δ_part = δ[first : first + samples, :, top : top + band].flatten(2)
        part = windows[first : first + samples, ..., top : top + band, :]
        share = (δ_part @ part.reshape(len(part), window, -1).mT).sum(0)
        dw = share if dw is None else dw + share
    return dw.view(outputs, maps, height, width)


def may_skip_zeros(δ: Tensor, x: Tensor, w: Tensor, stride: Pair) -> bool:
    if stride == (1, 1):
        return False
    with_zeros = δ.numel() * x.shape[1] * prod(w.shape[-2:]) * (prod(stride) - 1)
    return with_zeros > LARGE and shipped.intact()


def gradients_without_zeros(ctx: Any, δ: Tensor, x: Tensor, w: Tensor) -> tuple[Any, Any, Any]:
    """dx, dw and db, as far as they are needed."""
    needs_dx, needs_dw, needs_db = ctx.needs_input_grad[:3]
    dw = kernel_gradient(δ, x, w.shape[2:], ctx.stride, ctx.padding) if needs_dw else None
    dx = input_gradient(δ, w, x.shape[2:], ctx.stride, ctx.padding) if needs_dx else None
    db = δ.sum((0, 2, 3)) if needs_db else None
    return dx, dw, db


def kernel_gradient(δ: Tensor, x: Tensor, window: Any, stride: Pair, padding: Pair) -> Tensor:
    (height, width), (p, q) = window, padding
    # Rows and columns that no window reaches would only add shifts of δ beyond the kernel.
    below = max(1, (δ.shape[2] - 1) * stride[0] + height - p) - x.shape[2]
    right = max(1, (δ.shape[3] - 1) * stride[1] + width - q) - x.shape[3]
    maps, wide = x.shape[1], min(x.shape[1], δ.shape[1]) >= WIDE
    copied = maps * prod(window) * prod(δ.shape[2:]) if wide else prod(x.shape[1:])
    samples = max(1 if wide else MANY_MAPS, PIECE // copied)
    dw: Any = 0
    for part, δ_part in zip(x.split(samples), δ.split(samples), strict=True):
        padded, δ_part = F.pad(part.transpose(0, 1), (q, right, p, below)), δ_part.transpose(0, 1)
        if wide:  # the same sum, with the windows that the stride keeps as a matrix
            kept = padded.unfold(2, height, stride[0]).unfold(3, width, stride[1])
            kept = kept[:, :, : δ.shape[2], : δ.shape[3]].permute(0, 4, 5, 1, 2, 3)
            rows = δ_part.reshape(len(δ_part), -1) @ kept.reshape(maps * height * width, -1).T
            dw = dw + rows.view(-1, maps, height, width)
        else:
            dw = dw + F.conv2d(padded, δ_part, dilation=stride).transpose(0, 1)
    return dw[:, :, :height, :width].clone(memory_format=torch.contiguous_format)


def input_gradient(δ: Tensor, w: Tensor, size: Any, stride: Pair, padding: Pair) -> Tensor:
    (rows, columns), (p, q), (down, across) = size, padding, stride
    outputs, maps, height, width = w.shape
    if maps >= MANY_MAPS and (height % down or width % across):
        dx = None
        for a, b in product(range(min(down, height)), range(min(across, width))):
            part = _at_stride_one(δ, w[:, :, a::down, b::across])
            if dx is None:
                dx = part.new_zeros(len(δ), maps, rows + 2 * p, columns + 2 * q)
            dx[:, :, a::down, b::across][:, :, : part.shape[2], : part.shape[3]] = part
        assert dx is not None
        return dx[:, :, p : p + rows, q : q + columns]

    # Few maps, or small kernels of one size: each remainder as a map of its own, then interleaved.
    w = F.pad(w, (0, -width % across, 0, -height % down))
    dealt = w.unflatten(3, (-1, across)).unflatten(2, (-1, down)).permute(0, 1, 3, 5, 2, 4)
    dx = _at_stride_one(δ, dealt.reshape(outputs, maps * down * across, *dealt.shape[4:]))
    height, width = dx.shape[2] * down, dx.shape[3] * across
    dx = dx.reshape(-1, maps, down, across, *dx.shape[2:]).permute(0, 1, 4, 2, 5, 3)
    dx = dx.reshape(-1, maps, height, width)
    if height < p + rows or width < q + columns:  # no window reaches the last rows or columns
        dx = F.pad(dx, (0, q + columns - width, 0, p + rows - height))
    return dx[:, :, p : p + rows, q : q + columns]


def _at_stride_one(δ: Tensor, w: Tensor) -> Tensor:
    return F.conv2d(δ, w.flip(2, 3).transpose(0, 1), padding=(w.shape[2] - 1, w.shape[3] - 1))
