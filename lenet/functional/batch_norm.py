"""Batch normalisation. Each map has its own μ, v, w and b; Σ and mean run over its whole batch.

forward     u = (x − μ) / σ, where σ = √(v + ε)
            y = w u + b
backward    dw = Σ δ ⊙ u        db = Σ δ
            dx = w/σ · (δ − mean(δ) − u · mean(δ ⊙ u))    in training
            dx = w/σ · δ                                   otherwise

In training, μ and v are the batch's own mean and variance. Every entry of x moves them, which gives
dx its two further terms. Otherwise they are constants: running averages over the training batches.
"""

from math import prod
from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_dtypes, check_shapes, full_precision


class BatchNorm(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(
        x: Tensor, w: Tensor | None, b: Tensor | None, μ: Tensor, v: Tensor, ε: float, own: bool
    ) -> Tensor:
        """`own` says that μ and v are `moments(x)`."""
        y = (x - per_map(μ, x)) * per_map(gain(w, (v + ε).sqrt()), x)
        return y if b is None else y + per_map(b, x)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, w, _, μ, v, ctx.ε, ctx.own = inputs
        ctx.save_for_backward(x, w, μ, v)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor | None, ...]:
        x, w, μ, v = ctx.saved_tensors
        needs_dx, needs_dw, needs_db = ctx.needs_input_grad[:3]
        if ctx.own:
            μ, v = moments(x)  # again, so that a second derivative sees how x moves them
        σ = (v + ctx.ε).sqrt()
        u = (x - per_map(μ, x)) / per_map(σ, x)
        dw, db = (δ * u).sum(batch_axes(x)), δ.sum(batch_axes(x))
        dx = None
        if needs_dx:
            if ctx.own:
                δ = δ - per_map(db / count(x), x) - u * per_map(dw / count(x), x)
            dx = per_map(gain(w, σ), x) * δ
        return dx, dw if needs_dw else None, db if needs_db else None, None, None, None, None


def moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance of each map."""
    μ = x.mean(batch_axes(x))
    return μ, (x - per_map(μ, x)).square().mean(batch_axes(x))


def gain(w: Tensor | None, σ: Tensor) -> Tensor:
    return 1 / σ if w is None else w / σ


def batch_axes(x: Tensor) -> tuple[int, ...]:
    return 0, *range(2, x.dim())


def count(x: Tensor) -> int:
    """The number of entries that share a mean."""
    return x.shape[0] * prod(x.shape[2:])


def per_map(values: Tensor, x: Tensor) -> Tensor:
    """(maps,) → (maps, 1, ...), to broadcast over x."""
    return values.reshape(x.shape[1], *[1] * (x.dim() - 2))


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """(N, maps, ...) → the same shape; the other tensors are (maps,).

    In training, the running statistics, if given, move in place a fraction `momentum` of the way
    to the batch's.
    """
    x, w, b, μ, v = full_precision(input, weight, bias, running_mean, running_var)
    others = {"weight": w, "bias": b, "running_mean": μ, "running_var": v}
    check_dtypes("batch_norm", input=x, **others)
    fits = x.dim() >= 2 and all(t is None or t.shape == x.shape[1:2] for t in others.values())
    rule = "input (N, maps, ...) and one value for each map in the other tensors"
    check_shapes("batch_norm", fits, rule, input=x, **others)
    if not training:
        if μ is None or v is None or μ.requires_grad or v.requires_grad:
            raise ValueError(
                "batch_norm: outside training, give a running_mean and a running_var "
                "that ask for no gradient"
            )
        return BatchNorm.apply(x, w, b, μ, v, eps, False)

    n = count(x)
    check_shapes("batch_norm", n != 1, "more than one value for each map in training", input=x)
    μ, v = moments(x.detach())
    if running_mean is not None and n > 0:
        running_mean += momentum * (μ - running_mean)
    if running_var is not None and n > 0:
        running_var += momentum * (v * n / (n - 1) - running_var)  # the unbiased estimate
    return BatchNorm.apply(x, w, b, μ, v, eps, True)
