"""The logistic function.

forward     a = 1 / (1 + e⁻ᶻ)
backward    dz = δ ⊙ a (1 − a)
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_dtypes


class Sigmoid(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(z: Tensor) -> Tensor:
        return torch.sigmoid(z)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> Tensor:
        (a,) = ctx.saved_tensors
        return δ * a * (1 - a)


def sigmoid(input: Tensor) -> Tensor:
    """Any shape; the values come out between 0 and 1."""
    check_dtypes("sigmoid", input=input)
    return Sigmoid.apply(input)
