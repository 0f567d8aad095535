"""Local response normalisation: a unit is damped by its neighbours at the same place in other maps.

forward     y = x / sᵝ, where s = k + α/n · Σ x², over the window of n maps around each
backward    dx = δ / sᵝ − 2β α/n · x ⊙ Σ δ ⊙ y / s, over the maps whose windows hold this one

α is torch's. AlexNet's paper leaves out the division by n, so its 10⁻⁴ is α = 5 · 10⁻⁴ here.
"""

from numbers import Integral
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional._checks import check_dtypes, check_shapes, full_precision


class LocalResponseNorm(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, n: int, α: float, β: float, k: float) -> Tensor:
        return x * damping(x, n, α, k) ** -β

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, *ctx.constants = inputs
        ctx.save_for_backward(x)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, None, None, None, None]:
        (x,), (n, α, β, k) = ctx.saved_tensors, ctx.constants
        s = damping(x, n, α, k)
        direct = δ * s**-β
        # The forward window, mirrored: one of even size reaches further back than ahead.
        through_s = neighbours(direct * x / s, before=(n - 1) // 2, after=n // 2)
        return direct - 2 * β * α / n * x * through_s, None, None, None, None


def damping(x: Tensor, n: int, α: float, k: float) -> Tensor:
    """s."""
    return k + α / n * neighbours(x.square(), before=n // 2, after=(n - 1) // 2)


def neighbours(x: Tensor, before: int, after: int) -> Tensor:
    """Each map plus so many before it and after it, as far as there are any."""
    maps, padded = x.shape[1], F.pad(x, (0, 0) * (x.dim() - 2) + (before, after))
    return sum((padded[:, i : i + maps] for i in range(1, before + 1 + after)), padded[:, :maps])


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """(N, maps, ...) → the same shape, with windows of `size` maps."""
    (x,) = full_precision(input)
    check_dtypes("local_response_norm", input=x)
    check_shapes("local_response_norm", x.dim() >= 3, "input (N, maps, ...)", input=x)
    if not isinstance(size, Integral) or size < 1:
        raise ValueError(f"local_response_norm: size is a whole number from 1, not {size!r}")
    return LocalResponseNorm.apply(x, size, alpha, beta, k)
