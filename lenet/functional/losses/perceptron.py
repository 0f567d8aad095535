"""The perceptron criterion, for targets y = ±1 and a margin b > 0.

forward     E = Σ max(0, b − y z)
backward    dz = −y where y z < b, else 0        dy likewise, with −z

With z = w·x, a step down this gradient adds rate · y x to w for every sample that falls short of
the margin: the perceptron rule. Without the margin, w = 0 would solve every problem.
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_targets, full_precision


class PerceptronLoss(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(z: Tensor, y: Tensor, b: float) -> Tensor:
        return (b - y * z).clamp(min=0).sum() / z.shape[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        z, y, ctx.b = inputs
        ctx.save_for_backward(z, y)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, Tensor | None, None]:
        z, y = ctx.saved_tensors
        δ = δ / z.shape[0] * (y * z < ctx.b)
        return -δ * y, -δ * z if ctx.needs_input_grad[1] else None, None


def perceptron_loss(z: Tensor, targets: Tensor, margin: float = 1.0) -> Tensor:
    """z (N, ...) is what the threshold units receive; targets has the same shape and holds ±1."""
    z, targets = full_precision(z, targets)
    check_targets("perceptron_loss", z, targets)
    if margin <= 0:
        raise ValueError(f"perceptron_loss: the margin must be positive, not {margin}")
    return PerceptronLoss.apply(z, targets, margin)
