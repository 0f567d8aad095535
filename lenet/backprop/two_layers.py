"""Two layers of sigmoids, which learn by gradient descent. θ is w1, b1, w2 and b2 together.

forward     a = sigmoid(z1),  z1 = x w1ᵀ + b1
            h = sigmoid(z2),  z2 = a w2ᵀ + b2
            E = −Σ [y log h + (1 − y) log(1 − h)] / N  +  λ/2 Σ θ²
backward    δ2 = (h − y) / N            dw2 = δ2ᵀ a + λ w2        db2 = Σ δ2 + λ b2
            δ1 = δ2 w2 ⊙ a (1 − a)      dw1 = δ1ᵀ x + λ w1        db1 = Σ δ1 + λ b1
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def forward(x: Tensor, θ: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    w1, b1, w2, b2 = θ
    a = torch.sigmoid(x @ w1.T + b1)
    h = torch.sigmoid(a @ w2.T + b2)
    return a, h


def loss(x: Tensor, y: Tensor, θ: Sequence[Tensor], λ: float) -> Tensor:
    _, h = forward(x, θ)
    cross_entropy = -(y * h.log() + (1 - y) * (1 - h).log()).sum() / len(x)
    return cross_entropy + λ / 2 * sum(parameter.square().sum() for parameter in θ)


def backward(x: Tensor, y: Tensor, θ: Sequence[Tensor], λ: float) -> tuple[Tensor, ...]:
    """The gradients of `loss`: dw1, db1, dw2, db2."""
    w1, b1, w2, b2 = θ  # given
    a, h = forward(x, θ)  # given
    δ2 = (h - y) / len(x)
    δ1 = δ2 @ w2 * a * (1 - a)
    return δ1.T @ x + λ * w1, δ1.sum(0) + λ * b1, δ2.T @ a + λ * w2, δ2.sum(0) + λ * b2


def update(parameter: Tensor, gradient: Tensor, rate: float) -> Tensor:
    """The parameter after one step of gradient descent."""
    return parameter - rate * gradient
