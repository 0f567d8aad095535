"""The fully connected layer.

forward     z = x wᵀ + b
backward    dx = δ w        dw = δᵀ x        db = Σ δ
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_bias, check_dtypes, check_shapes, low_precision


class Linear(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, w: Tensor, b: Tensor | None) -> Tensor:
        z = x @ w.T
        return z if b is None else z + b

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, w, _ = inputs
        ctx.save_for_backward(x, w)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor | None, ...]:
        x, w = ctx.saved_tensors
        needs_dx, needs_dw, needs_db = ctx.needs_input_grad
        dx = δ @ w if needs_dx else None
        δ, x = δ.reshape(-1, w.shape[0]), x.reshape(-1, w.shape[1])  # one row a sample
        dw = δ.T @ x if needs_dw else None
        db = δ.sum(0) if needs_db else None
        return dx, dw, db


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """(..., in) → (..., out), with weight (out, in) and bias (out,)."""
    x, weight, bias = low_precision(input, weight, bias)
    check_dtypes("linear", input=x, weight=weight, bias=bias)
    fits = weight.dim() == 2 and x.shape[-1:] == weight.shape[1:]
    check_shapes("linear", fits, "input (..., in) and weight (out, in)", input=x, weight=weight)
    check_bias("linear", bias, weight.shape[0], weight)
    return Linear.apply(x, weight, bias)
