"""Cross-entropy of independent sigmoid units, h = sigmoid(z), against targets y in [0, 1].

forward     E = −Σ [y log h + (1 − y) log(1 − h)]  =  Σ [log(1 + eᶻ) − y z]
backward    dz = h − y        dy = −z

The second form of E stays finite where h rounds to 0 or 1.
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_targets, full_precision


class SigmoidCrossEntropy(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(z: Tensor, y: Tensor) -> Tensor:
        return (torch.logaddexp(z, z.new_zeros(())) - y * z).sum() / z.shape[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, Tensor | None]:
        z, y = ctx.saved_tensors
        δ = δ / z.shape[0]
        h = torch.sigmoid(z)
        return δ * (h - y), -δ * z if ctx.needs_input_grad[1] else None


def sigmoid_cross_entropy(z: Tensor, targets: Tensor) -> Tensor:
    """z (N, ...) is what the sigmoids receive; targets has the same shape."""
    z, targets = full_precision(z, targets)
    check_targets("sigmoid_cross_entropy", z, targets)
    return SigmoidCrossEntropy.apply(z, targets)
