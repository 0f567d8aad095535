"""Max pooling.

forward     y = the largest entry of each window of x
backward    dx = the sum of δ over the windows that the entry wins

A tie has one winner, the first. Paying every tied entry would multiply the gradient, and the flat
background of a digit is all ties.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional._checks import Pair, check_blocks, pooling_windows


class MaxPool2d(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, size: Pair, stride: Pair, padding: Pair) -> tuple[Tensor, Tensor]:
        y, winners = F.max_pool2d(x, size, stride, padding, return_indices=True)
        return y, winners  # a winner is row · columns + column

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.map_size = inputs[0].shape[2:]
        ctx.mark_non_differentiable(output[1])
        ctx.save_for_backward(output[1])

    @staticmethod
    def backward(ctx: Any, δ: Tensor, _: Tensor) -> tuple[Tensor, None, None, None]:
        (winners,) = ctx.saved_tensors
        rows, columns = ctx.map_size
        winners = winners.flatten(2)
        dx = δ.new_zeros(*δ.shape[:2], rows * columns)
        dx = dx.scatter_add(2, winners, δ.reshape(winners.shape))
        return dx.reshape(*δ.shape[:2], rows, columns), None, None, None


def max_pool2d(
    input: Tensor,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
) -> Tensor:
    """(N, maps, rows, columns) → (N, maps, rows′, columns′). The padding never wins."""
    size, stride, padding = pooling_windows("max_pool2d", kernel_size, stride, padding)
    check_blocks("max_pool2d", input, size, padding)
    return MaxPool2d.apply(input, size, stride, padding)[0]
