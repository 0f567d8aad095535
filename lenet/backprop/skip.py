"""Two layers with a skip connection around the second, so that a is used twice.

forward     a = sigmoid(x w1ᵀ)
            h = sigmoid(a w2ᵀ)
            y = a + h
backward    δ2 = δ ⊙ h (1 − h)                dw2 = δ2ᵀ a
            δ1 = (δ + δ2 w2) ⊙ a (1 − a)      dw1 = δ1ᵀ x        dx = δ1 w1
"""

from typing import Any

import torch
from torch import Tensor


def activations(x: Tensor, w1: Tensor, w2: Tensor) -> tuple[Tensor, Tensor]:
    a = torch.sigmoid(x @ w1.T)
    h = torch.sigmoid(a @ w2.T)
    return a, h


class Skip(torch.autograd.Function):
    @staticmethod
    def forward(x: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
        a, h = activations(x, w1, w2)
        return a + h

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, w1, w2 = ctx.saved_tensors
        a, h = activations(x, w1, w2)  # given
        δ2 = δ * h * (1 - h)
        da = δ + δ2 @ w2  # along the skip, and through the second layer
        δ1 = da * a * (1 - a)
        return δ1 @ w1, δ1.T @ x, δ2.T @ a
