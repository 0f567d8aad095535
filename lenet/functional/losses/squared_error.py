"""Squared error against targets y.

forward     E = ½ Σ (a − y)²
backward    da = a − y        dy = −da
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_targets, full_precision


class SquaredError(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(a: Tensor, y: Tensor) -> Tensor:
        return (a - y).square().sum() / (2 * a.shape[0])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, Tensor | None]:
        a, y = ctx.saved_tensors
        da = δ / a.shape[0] * (a - y)
        return da, -da if ctx.needs_input_grad[1] else None


def squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """outputs and targets are both (N, ...)."""
    outputs, targets = full_precision(outputs, targets)
    check_targets("squared_error", outputs, targets)
    return SquaredError.apply(outputs, targets)
