"""Average pooling, with windows of size s and n entries, padding p and stride k.

forward     y = the sum of every k-th window of pad(x, p), divided by n
backward    dx = the sum of δ / n over the windows that hold the entry

This is a convolution whose kernel is 1/n everywhere, so its rule for dx applies. Windows that tile
the map need less: each entry is in one of them.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lenet.functional._blocks import spread, window_sum
from lenet.functional._checks import Pair, check_blocks, pooling_windows
from lenet.functional.convolution import crop, pad, unskip


class AvgPool2d(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, size: Pair, stride: Pair, padding: Pair) -> Tensor:
        return window_sum(pad(x, padding), size, stride) / (size[0] * size[1])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, ctx.size, ctx.stride, ctx.padding = inputs
        ctx.padded_size = x.shape[2] + 2 * ctx.padding[0], x.shape[3] + 2 * ctx.padding[1]

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, None, None, None]:
        (height, width), (rows, columns) = ctx.size, ctx.padded_size
        share = δ / (height * width)
        if ctx.stride == ctx.size:
            dx = spread(share, ctx.size, ctx.padded_size)
        else:
            unskipped = unskip(share, ctx.stride, (rows - height + 1, columns - width + 1))
            dx = window_sum(pad(unskipped, (height - 1, width - 1)), ctx.size, (1, 1))
        return crop(dx, ctx.padding), None, None, None


def avg_pool2d(
    input: Tensor,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
) -> Tensor:
    """(N, maps, rows, columns) → (N, maps, rows′, columns′). The padding counts, as zeros."""
    size, stride, padding = pooling_windows("avg_pool2d", kernel_size, stride, padding)
    check_blocks("avg_pool2d", input, size, padding)
    return AvgPool2d.apply(input, size, stride, padding)
