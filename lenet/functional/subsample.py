"""The trainable subsampling of LeNet's S layers, with one c and one b for each map.

forward     z = c · sum + b, where sum adds up a 2x2 block of x
backward    dx = c δ on the block        dc = Σ δ ⊙ sum        db = Σ δ
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._blocks import block_sum, spread
from lenet.functional._checks import check_blocks, check_dtypes, check_shapes, low_precision

BLOCK = (2, 2)


class Subsample(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, c: Tensor, b: Tensor) -> Tensor:
        return torch.addcmul(b[:, None, None], c[:, None, None], block_sum(x, BLOCK))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, c, _ = inputs
        ctx.save_for_backward(x, c)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor | None, ...]:
        x, c = ctx.saved_tensors
        needs_dx, needs_dc, needs_db = ctx.needs_input_grad
        dx = spread(c[:, None, None] * δ, BLOCK, x.shape[2:]) if needs_dx else None
        dc = (δ * block_sum(x, BLOCK)).sum((0, 2, 3)) if needs_dc else None
        db = δ.sum((0, 2, 3)) if needs_db else None
        return dx, dc, db


def subsample(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """(N, maps, rows, columns) → (N, maps, rows // 2, columns // 2); weight and bias (maps,)."""
    x, weight, bias = low_precision(x, weight, bias)
    check_dtypes("subsample", input=x, weight=weight, bias=bias)
    check_blocks("subsample", x, BLOCK)
    fits = weight.shape == x.shape[1:2] and bias.shape == x.shape[1:2]
    rule = "one weight and one bias for each map"
    check_shapes("subsample", fits, rule, input=x, weight=weight, bias=bias)
    return Subsample.apply(x, weight, bias)
