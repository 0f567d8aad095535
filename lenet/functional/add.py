"""A sum: of two networks' outputs, or of a batch and a bias for every unit.

forward     z = x + y
backward    dx = δ        dy = δ, summed over the batch if every sample shares y
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_dtypes, check_shapes, full_precision


class Add(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, y: Tensor) -> Tensor:
        return x + y

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, y = inputs
        ctx.shared = y.dim() < x.dim()

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, Tensor]:
        return δ, δ.sum(0) if ctx.shared else δ


def add(x: Tensor, y: Tensor) -> Tensor:
    """(N, ...) → (N, ...), where y has the shape of x or of one sample."""
    x, y = full_precision(x, y)
    check_dtypes("add", x=x, y=y)
    fits = y.shape == (x.shape if y.dim() == x.dim() else x.shape[1:])
    check_shapes("add", fits, "y in the shape of x or of one sample", x=x, y=y)
    return Add.apply(x, y)
