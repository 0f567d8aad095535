"""Dropout: in training, each entry is dropped with probability p. The mask m marks those kept.

forward     y = x ⊙ m / (1 − p)
backward    dx = δ ⊙ m / (1 − p)

Dividing by 1 − p makes x the expected value of y, so outside training the layer does nothing.
The mask is an input of the Function, which leaves nothing random in either pass.
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_dtypes, check_probability, check_shapes


class Dropout(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, m: Tensor, p: float) -> Tensor:
        return x * scaled(m.to(x.dtype), p)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, m, ctx.p = inputs
        ctx.save_for_backward(m)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, None, None]:
        (m,) = ctx.saved_tensors
        return δ * scaled(m.to(δ.dtype), ctx.p), None, None


def scaled(m: Tensor, p: float) -> Tensor:
    return m / (1 - p) if p < 1 else m  # at p = 1 nothing is kept


def draw_mask(x: Tensor, p: float) -> Tensor:
    """From torch's global generator. On the CPU these are the draws of torch's own dropout."""
    mask = torch.zeros_like(x, dtype=torch.bool)
    return mask.bernoulli_(1 - p) if p < 1 else mask


def dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    mask: Tensor | None = None,
) -> Tensor:
    """Any shape. A boolean `mask` of that shape replaces the random one.

    `inplace` allows overwriting the input, which this layer never does: use the result.
    """
    check_dtypes("dropout", input=input)
    check_probability("dropout", p)
    if not training or (p == 0 and mask is None):
        return input
    mask = draw_mask(input, p) if mask is None else mask
    fits = mask.dtype == torch.bool and mask.shape == input.shape
    rule = "a mask of torch.bool in the shape of the input"
    check_shapes("dropout", fits, rule, input=input, mask=mask)
    return Dropout.apply(input, mask, p)
