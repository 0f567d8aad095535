"""Copies of each map, side by side. LeNet-4 subsamples every map of its first layer twice.

forward     y[m · copies + j] = x[m]
backward    dx[m] = Σⱼ δ[m · copies + j]
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_dtypes, check_shapes


class RepeatMaps(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, copies: int) -> Tensor:
        return x.repeat_interleave(copies, dim=1)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.copies = inputs[1]

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, None]:
        N, maps, rows, columns = δ.shape
        return δ.reshape(N, maps // ctx.copies, ctx.copies, rows, columns).sum(2), None


def repeat_maps(x: Tensor, copies: int) -> Tensor:
    """(N, maps, rows, columns) → (N, maps · copies, rows, columns)."""
    check_dtypes("repeat_maps", input=x)
    rule = "an input (N, maps, rows, columns) and at least one copy"
    check_shapes("repeat_maps", x.dim() == 4 and copies >= 1, rule, input=x)
    return RepeatMaps.apply(x, copies)
