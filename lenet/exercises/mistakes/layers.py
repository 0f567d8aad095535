"""Mistakes in the other layers, and those that every layer with parameters can have."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.checking.stock import squash
from lenet.functional.batch_norm import batch_axes, count, gain, per_map
from lenet.functional.squash import A, S


def by_output(δ: Tensor) -> Tensor:
    """(outputs, all the entries that share a bias)."""
    return δ.transpose(0, 1).flatten(1)


def block(c: Any) -> tuple[int, int]:
    return getattr(c, "size", (2, 2))  # subsampling has no choice


def over_blocks(c: Any, y: Tensor) -> Tensor:
    """In the shape of x, with each entry all over its block."""
    return like_x(c, y.repeat_interleave(block(c)[0], 2).repeat_interleave(block(c)[1], 3))


def like_x(c: Any, blocks: Tensor) -> Tensor:
    return F.pad(blocks, (0, c.x.shape[3] - blocks.shape[3], 0, c.x.shape[2] - blocks.shape[2]))


def to_winners(c: Any, scatter: Any, axis: int) -> Tensor:
    """The axes from `axis` on are flattened into one, in which the winners are places."""
    _, winners = F.max_pool2d(c.x, c.size, c.stride, c.padding, return_indices=True)
    dx = c.x.new_zeros(c.x.shape).flatten(axis)
    return scatter(dx, axis, winners.flatten(axis), c.δ.flatten(axis)).view(c.x.shape)


def routes(c: Any, μ: float = 1, σ: float = 1, ε: float = 1) -> Tensor:
    """Batch normalisation's dx, with a factor on the route through μ, that through σ, and ε."""
    deviation = per_map((c.v + ε * c.ε).sqrt(), c.x)
    u, axes = (c.x - per_map(c.μ, c.x)) / deviation, batch_axes(c.x)
    δ = c.δ - μ * c.δ.mean(axes, True) - σ * u * (c.δ * u).mean(axes, True)
    return δ * per_map(gain(c.w, torch.ones_like(c.v)), c.x) / deviation


TABLE: dict[str, dict[str, Any]] = {
    "Linear Conv2d SparseConv2d Subsample RBF: db": {
        "db is the L1 norm of delta: it is the signed sum, with no absolute value": [
            lambda c: by_output(c.δ).abs().sum(1)
        ],
        "db is the mean of delta: the bias touches every output, so it gets their sum": [
            lambda c: by_output(c.δ).mean(1)
        ],
        "db sums all of delta into one number: it has an entry for each bias, so keep axis 1": [
            lambda c, shape=shape: c.δ.sum().view(shape) for shape in ((), (1,))
        ],
    },
    "Linear Conv2d SparseConv2d Subsample RBF: dx dw db dc": {
        "{} is divided by the batch size: layers sum over the batch, and only the "
        "loss takes the mean": [lambda c: c.right / len(c.x)],
    },
    "Linear: dx": {
        "dx multiplies by w.T, as forward does: on the way back it is delta @ w": [
            lambda c: c.δ @ c.w.T
        ],
    },
    "Linear: dw": {
        "dw is transposed: w has a row for each output, so dw is delta.T @ x": [
            lambda c: c.right.T
        ],
    },
    "Sigmoid Tanh Squash: dz": {
        "delta comes back unchanged: that is the gradient at the output, and the activation's "
        "slope is still to come": [lambda c: c.δ],
    },
    "ReLU: dz": {
        "delta passes where z is negative too: note that a >= 0 holds everywhere": [lambda c: c.δ],
        "delta is multiplied by the output: the slope is 1 there, not a": [
            lambda c: c.δ * c.z.relu()
        ],
        "delta itself is rectified: what passes depends on the sign of z, not of delta": [
            lambda c: c.δ.relu()
        ],
    },
    "Sigmoid: dz": {
        "the sigmoid is applied twice: what forward saved is already the output a": [
            lambda c: c.δ * (a := c.z.sigmoid().sigmoid()) * (1 - a)
        ],
    },
    "Squash: dz": {
        "the saved tensor is taken for z: it is the output a, and tanh(S z) = a / A": [
            lambda c: c.δ * A * S * (1 - torch.tanh(S * squash(c.z)) ** 2)
        ],
        "the slope has 1 - a**2, as if the extremes were -1 and 1: they are -A and A": [
            lambda c, factor=factor: c.δ * factor * (1 - squash(c.z) ** 2)
            for factor in (1, S, A * S)
        ],
        "the inner derivative is missing: the derivative of S z gives a factor S": [
            lambda c: c.right / S
        ],
    },
    "AvgPool2d: dx": {
        "each entry gets the whole of delta: the mean gave it a share of 1 / n": [
            lambda c: c.right * c.size[0] * c.size[1]
        ],
        "delta is tiled, as repeat does: each entry belongs over its own block, as "
        "repeat_interleave puts it": [
            lambda c: like_x(c, c.δ.repeat(1, 1, *c.size) / (c.size[0] * c.size[1]))
        ],
    },
    "AvgPool2d Subsample: dx": {
        "the rows and columns that fill no block are missing: they get a gradient of 0": [
            lambda c: c.right[:, :, : c.δ.shape[2] * block(c)[0], : c.δ.shape[3] * block(c)[1]]
        ],
    },
    "MaxPool2d: dx": {
        "every tied maximum is paid, which multiplies the gradient: only the first one wins": [
            lambda c: over_blocks(c, c.δ).where(c.x == over_blocks(c, F.max_pool2d(c.x, c.size)), 0)
        ],
        "the whole window is paid: only the winner touches the output": [
            lambda c: over_blocks(c, c.δ)
        ],
        "an entry that wins two windows keeps only one delta: add them up, as scatter_add does": [
            lambda c: to_winners(c, torch.scatter, 2)
        ],
        "every delta lands in the first map: a winner is a place in its own map, so flatten "
        "only the rows and columns": [lambda c: to_winners(c, torch.scatter_add, 0)],
    },
    "Subsample: dx": {
        "the coefficient is missing: z is c times the sum, so dx is c times delta": [
            lambda c: over_blocks(c, c.δ)
        ],
    },
    "Subsample: dx dc": {
        "the block is averaged: subsampling adds its four entries, and divides by nothing": [
            lambda c: c.right / 4
        ],
    },
    "RBF: dx dw": {
        "the factor 2 from the square is missing": [lambda c: c.right / 2],
    },
    "RBF: dw": {
        "dw has the sign of dx: w is subtracted from x, so its gradient is the opposite": [
            lambda c: -c.right
        ],
    },
    "BatchNorm: dx": {
        "the batch's mean and variance are taken for constants: in training, x moves them too": [
            lambda c: routes(c, μ=0, σ=0)
        ],
        "the route through the variance is missing: it gives -u * mean(delta * u)": [
            lambda c: routes(c, σ=0)
        ],
        "the route through the mean is missing: it gives -mean(delta)": [lambda c: routes(c, μ=0)],
        "a route is divided by the wrong count: one mean and one variance cover all "
        "count(x) entries of a map, in every sample, row and column": [
            lambda c, n=n: routes(c, μ=count(c.x) / n(c), σ=count(c.x) / n(c))
            for n in (lambda c: 1, lambda c: len(c.x))
        ],
        "the variance is taken for the unbiased one: forward divides by n, not by n - 1": [
            lambda c: routes(c, σ=count(c.x) / (count(c.x) - 1))
        ],
        "epsilon is left out: forward divides by sqrt(v + epsilon)": [lambda c: routes(c, ε=0)],
        "the factor w is missing: y is w times u, so the gradient at u is w * delta": [
            lambda c: c.right / per_map(gain(c.w, torch.ones_like(c.v)), c.x)
        ],
        "the factor 1 / sigma is missing: every route starts with u = (x - mu) / sigma": [
            lambda c: c.right * per_map((c.v + c.ε).sqrt(), c.x)
        ],
    },
    "BatchNorm: dw": {
        "the variance is taken for sigma: forward divides by sqrt(v + epsilon)": [
            lambda c: c.right / (c.v + c.ε).sqrt()
        ],
        "dw uses x itself: w multiplies the normalised u": [lambda c: by_output(c.δ * c.x).sum(1)],
    },
    "BatchNorm: db": {
        "only the samples are summed: a map's rows and columns share its w and b too": [
            lambda c: c.δ.sum(0)
        ],
    },
    "Dropout: dx": {
        "the factor 1 / (1 - p) is missing: forward scales up what it keeps": [
            lambda c: c.δ.where(c.m, 0)
        ],
        "delta is multiplied by 1 - p: backward uses forward's own factor, and not its inverse": [
            lambda c: c.δ.where(c.m, 0) * (1 - c.p)
        ],
        "delta is divided by p: that is the share that is dropped, and 1 - p is kept": [
            lambda c: c.δ.where(c.m, 0) / c.p
        ],
        "the mask is not applied: a dropped entry touches no output, so its gradient is 0": [
            lambda c: c.δ,
            lambda c: c.δ / (1 - c.p),
        ],
        "the mask is inverted: m is True where an entry is kept": [
            lambda c: c.δ.where(~c.m, 0) / (1 - c.p)
        ],
    },
}
