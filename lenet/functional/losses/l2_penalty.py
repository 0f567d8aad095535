"""The L2 penalty on parameters θ.

forward     E = λ/2 Σ θ²
backward    dθ = λ θ
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_dtypes, full_precision


class L2Penalty(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(θ: Tensor, λ: float) -> Tensor:
        return λ / 2 * θ.square().sum()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        θ, ctx.λ = inputs
        ctx.save_for_backward(θ)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, None]:
        (θ,) = ctx.saved_tensors
        return δ * ctx.λ * θ, None


def l2_penalty(weight: Tensor, strength: float) -> Tensor:
    """weight has any shape; strength is λ."""
    (weight,) = full_precision(weight)
    check_dtypes("l2_penalty", weight=weight)
    return L2Penalty.apply(weight, strength)
