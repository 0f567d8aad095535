"""A constant border round each map. The 1989 net pads with its background, −1.

forward     y = x inside the border
backward    dx = δ without the border
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional._checks import check_dtypes, check_shapes, pair


class Pad2d(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, sides: tuple[int, int, int, int], value: float) -> Tensor:
        return F.pad(x, sides, value=value)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.sides = inputs[1]

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, None, None]:
        left, right, top, bottom = ctx.sides
        rows, columns = δ.shape[2] - top - bottom, δ.shape[3] - left - right
        return δ.narrow(2, top, rows).narrow(3, left, columns), None, None


def pad2d(x: Tensor, padding: int | Sequence[int], value: float) -> Tensor:
    """(N, maps, rows, columns) → (N, maps, rows + 2 padding, columns + 2 padding)."""
    check_dtypes("pad2d", input=x)
    check_shapes("pad2d", x.dim() == 4, "an input (N, maps, rows, columns)", input=x)
    rows, columns = pair("pad2d", "padding", padding, 0)
    return Pad2d.apply(x, (columns, columns, rows, rows), value)
