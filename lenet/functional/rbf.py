"""Euclidean radial basis function units: each gives its distance from a centre. The smallest wins.

forward     yᵢ = Σⱼ (xⱼ − wᵢⱼ)²
backward    dx = 2 Σᵢ δᵢ (x − wᵢ)        dwᵢ = −2 Σ δᵢ (x − wᵢ), summed over the batch
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_dtypes, check_shapes, full_precision


class RBF(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, w: Tensor) -> Tensor:
        return (x[:, None] - w).square().sum(2)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor | None, ...]:
        x, w = ctx.saved_tensors
        needs_dx, needs_dw = ctx.needs_input_grad
        pull = 2 * δ[:, :, None] * (x[:, None] - w)  # (N, centres, features)
        dx = pull.sum(1) if needs_dx else None
        dw = -pull.sum(0) if needs_dw else None
        return dx, dw


def rbf(x: Tensor, centers: Tensor) -> Tensor:
    """(N, features) → (N, classes), with centers (classes, features)."""
    x, centers = full_precision(x, centers)
    check_dtypes("rbf", input=x, centers=centers)
    fits = x.dim() == 2 and centers.shape[1:] == x.shape[1:]
    rule = "input (N, features) and centers (classes, features)"
    check_shapes("rbf", fits, rule, input=x, centers=centers)
    return RBF.apply(x, centers)
