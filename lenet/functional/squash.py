"""The squashing function of LeCun et al. 1998.

forward     a = A tanh(S z)
backward    dz = δ ⊙ S (A − a²/A)

A and S make squash(±1) = ±1, near the points of greatest curvature. The extremes are ±A, so
targets of ±1 do not drive a unit into saturation.
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_dtypes

A = 1.7159
S = 2 / 3


def slope(a: Tensor) -> Tensor:
    """The derivative from the output, S A − (S/A) a², in one sweep over memory."""
    return torch.addcmul(a.new_full((), S * A), a, a, value=-S / A)


class Squash(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(z: Tensor) -> Tensor:
        return (S * z).tanh_().mul_(A)  # in place, since autograd is not watching

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> Tensor:
        (a,) = ctx.saved_tensors
        return δ * slope(a)


def squash(x: Tensor) -> Tensor:
    """Any shape; the values come out between −A and A."""
    check_dtypes("squash", input=x)
    return Squash.apply(x)
