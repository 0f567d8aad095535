"""Max pooling.

forward     y = the largest entry of each disjoint block of x
backward    dx = δ at the block's winner, 0 elsewhere

A tie has one winner, the first. Paying every tied entry would multiply the gradient, and the flat
background of a digit is all ties.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional._checks import Pair, check_blocks, pair


class MaxPool2d(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, size: Pair) -> tuple[Tensor, Tensor]:
        y, winners = F.max_pool2d(x, size, return_indices=True)  # row · columns + column
        return y, winners

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.map_size = inputs[0].shape[2:]
        ctx.mark_non_differentiable(output[1])
        ctx.save_for_backward(output[1])

    @staticmethod
    def backward(ctx: Any, δ: Tensor, _: Tensor) -> tuple[Tensor, None]:
        (winners,) = ctx.saved_tensors
        rows, columns = ctx.map_size
        winners = winners.flatten(2)
        dx = δ.new_zeros(*δ.shape[:2], rows * columns).scatter(2, winners, δ.reshape(winners.shape))
        return dx.reshape(*δ.shape[:2], rows, columns), None


def max_pool2d(x: Tensor, size: int | Sequence[int]) -> Tensor:
    """(N, maps, rows, columns) → (N, maps, rows // size, columns // size)."""
    size = pair("max_pool2d", "size", size, 1)
    check_blocks("max_pool2d", x, size)
    return MaxPool2d.apply(x, size)[0]
