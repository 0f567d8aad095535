"""The rectifier.

forward     a = max(z, 0)
backward    dz = δ where a > 0, else 0
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_dtypes


class ReLU(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(z: Tensor) -> Tensor:
        return z.clamp(min=0)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> Tensor:
        (a,) = ctx.saved_tensors
        return torch.where(a <= 0, 0, δ)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Any shape; negative values become zero.

    `inplace` allows overwriting the input, which this layer never does: use the result.
    """
    check_dtypes("relu", input=input)
    return ReLU.apply(input)
