"""Average pooling.

forward     y = the mean of each disjoint block of x
backward    dx = δ, spread evenly over the block
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lenet.functional._blocks import block_sum, spread
from lenet.functional._checks import Pair, check_blocks, pair


class AvgPool2d(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, size: Pair) -> Tensor:
        return block_sum(x, size) / (size[0] * size[1])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, ctx.size = inputs
        ctx.map_size = x.shape[2:]

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, None]:
        return spread(δ / (ctx.size[0] * ctx.size[1]), ctx.size, ctx.map_size), None


def avg_pool2d(x: Tensor, size: int | Sequence[int]) -> Tensor:
    """(N, maps, rows, columns) → (N, maps, rows // size, columns // size)."""
    size = pair("avg_pool2d", "size", size, 1)
    check_blocks("avg_pool2d", x, size)
    return AvgPool2d.apply(x, size)
