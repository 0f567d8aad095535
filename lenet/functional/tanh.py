"""The hyperbolic tangent.

forward     a = tanh(z)
backward    dz = δ ⊙ (1 − a²)
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_dtypes


class Tanh(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(z: Tensor) -> Tensor:
        return torch.tanh(z)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> Tensor:
        (a,) = ctx.saved_tensors
        return δ * (1 - a * a)


def tanh(input: Tensor) -> Tensor:
    """Any shape; the values come out between −1 and 1."""
    check_dtypes("tanh", input=input)
    return Tanh.apply(input)
