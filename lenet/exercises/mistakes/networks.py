"""Mistakes in the numerical gradient, in a chain of layers and in the update."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from lenet.backprop import two_layers
from lenet.backprop.numerical import numerical_gradient
from lenet.backprop.skip import activations


def quotients(c: Any, up: float, down: float, left_behind: float = 0) -> Tensor:
    """From x − down · h to x + up · h, with each entry that has had its turn still moved."""
    steps = c.h * torch.eye(c.x.numel(), dtype=c.x.dtype).view(-1, *c.x.shape)
    starts = c.x + left_behind * (steps.cumsum(0) - steps)
    changes = [c.f(x + up * v) - c.f(x - down * v) for x, v in zip(starts, steps, strict=True)]
    return torch.stack(changes).view(c.x.shape) / (2 * c.h)


def rows_at_once(c: Any) -> Tensor:
    rows = numerical_gradient(lambda shifts: c.f(c.x + shifts), 0 * c.x[..., :1], c.h)
    return rows.expand_as(c.x)


def slope(a: Tensor) -> Tensor:
    return a * (1 - a)


def l2_term(c: Any) -> Tensor:
    return c.λ * c.θ[["dw1", "db1", "dw2", "db2"].index(c.result)]


def chain(c: Any, δ2: Any = None, δ1: Any = None) -> Tensor:
    """One gradient of the two layers by the right rule, but for the δ that is given."""
    a, h = two_layers.forward(c.x, c.θ)
    second = (δ2(h, c.y) if δ2 else h - c.y) / len(c.x)
    first = δ1(second, c.θ[2], a) if δ1 else second @ c.θ[2] * slope(a)
    δ, x = (first, c.x) if c.result in ("dw1", "db1") else (second, a)
    return (δ.T @ x if "w" in c.result else δ.sum(0)) + l2_term(c)


def with_l2(c: Any, factor: Any) -> Tensor:
    return c.right + (factor(c) - 1) * l2_term(c)


def skipping(c: Any, δ1: Any, transposed: bool = False) -> Tensor:
    """`δ1` takes what comes back along the skip and through the layer, and a's slope."""
    a, h = activations(c.x, c.w1, c.w2)
    δ = δ1(c.δ, c.δ * slope(h) @ (c.w2.T if transposed else c.w2), slope(a))
    return δ @ c.w1 if c.result == "dx" else δ.T @ c.x


SIDES = [lambda c: quotients(c, 1, 0), lambda c: quotients(c, 0, 1)]
NUMERICAL: dict[str, list[Any]] = {
    "the difference is one-sided, so its error is of the size of h: go from x - h to x + h, and "
    "it shrinks to that of h**2": [lambda c, side=side: 2 * side(c) for side in SIDES],
    "the two points are only h apart: from x + h, it takes 2h to reach x - h": SIDES,
    "the difference is divided by h: the two points are 2h apart": [lambda c: 2 * c.right],
    "the difference is multiplied by h: / 2 * h needs brackets": [lambda c: c.right * c.h**2],
    "the sign is wrong: it is f(x + h) - f(x - h)": [lambda c: -c.right],
    "f is given the same point twice: a tensor needs clone() to be copied, and reshape() or "
    "flatten() may or may not copy it": [lambda c: 0 * c.x],
    "all the entries move at once, which gives the sum of their slopes: move one at a time": [
        lambda c: ((c.f(c.x + c.h) - c.f(c.x - c.h)) / (2 * c.h)).expand_as(c.x)
    ],
    "a whole row moves at once: x[i] is one entry only if x has one axis": [rows_at_once],
    "an entry is left where it was moved to: put it back before the next one's turn": [
        lambda c, side=side: quotients(c, 1, 1, side) for side in (-1, 1)
    ],
}
AT_THE_OUTPUT = {
    "the sign of delta2 is wrong: it is h - y, and the update does the subtracting": (
        lambda h, y: y - h
    ),
    "the output's slope is applied again: it has already cancelled, to leave h - y": (
        lambda h, y: (h - y) * slope(h)
    ),
    "delta2 is not divided by N: the cross-entropy is a mean over the samples": (
        lambda h, y: (h - y) * len(y)
    ),
    "delta2 is divided by the number of entries: divide by N alone": (
        lambda h, y: (h - y) / y.shape[1]
    ),
    "it is divided by N twice: once delta2 holds the 1 / N, sum over the samples": (
        lambda h, y: (h - y) / len(y)
    ),
}
IN_THE_MIDDLE = {
    "delta2 @ w2 is taken for delta1: it is the gradient at a, and the hidden layer's slope is "
    "still to come": lambda δ, w, a: δ @ w,
    "the hidden layer's sigmoid is applied twice: a is already its output": (
        lambda δ, w, a: δ @ w * slope(a.sigmoid())
    ),
    "delta2 goes back through w2.T, as in forward: on the way back it is delta2 @ w2": (
        lambda δ, w, a: δ @ w.T * slope(a)
    ),
    "the slope is applied before w2: go back to a first, and then through its sigmoid": (
        lambda δ, w, a: δ * slope(a) @ w
    ),
}
L2 = {  # what it is multiplied by
    "the L2 term is missing: every parameter, a bias too, gets lambda times itself": lambda c: 0,
    "the L2 term is doubled: the 1/2 cancels the 2 from the square": lambda c: 2,
    "the L2 term is halved: the 1/2 cancels the 2 from the square": lambda c: 0.5,
    "the L2 term is subtracted: it is added, and the update does the subtracting": lambda c: -1,
    "the L2 term is divided by N: only the cross-entropy is a mean": lambda c: 1 / len(c.x),
}
USED_TWICE = {
    "the skip's gradient is lost: a is also added to y, so da is delta plus what comes through "
    "the second layer": lambda skip, layer, slope: layer * slope,
    "only the skip's gradient reaches a: add what comes through the second layer": (
        lambda skip, layer, slope: skip * slope
    ),
    "the two routes are averaged: their gradients add up": (
        lambda skip, layer, slope: (skip + layer) / 2 * slope
    ),
    "the two routes are multiplied: factors lie along one route, and routes add up": (
        lambda skip, layer, slope: skip * layer * slope
    ),
    "the skip's gradient is added too late: it arrives at a, and so passes a's sigmoid too": (
        lambda skip, layer, slope: skip + layer * slope
    ),
    "da is taken for delta1: the first sigmoid's slope is still to come": (
        lambda skip, layer, slope: skip + layer
    ),
}

TABLE: dict[str, dict[str, Any]] = {
    "numerical_gradient: gradient": NUMERICAL,
    "two_layers: dw1 db1 dw2 db2": {
        **{cause: [partial(chain, δ2=δ2)] for cause, δ2 in AT_THE_OUTPUT.items()},
        **{cause: [partial(with_l2, factor=factor)] for cause, factor in L2.items()},
    },
    "two_layers: dw1 db1": {cause: [partial(chain, δ1=δ1)] for cause, δ1 in IN_THE_MIDDLE.items()},
    "two_layers: dw1 dw2": {
        "it is transposed: w has a row for each output, so its gradient is delta.T @ input": [
            lambda c: c.right.T
        ],
    },
    "two_layers: update": {
        "the step climbs the loss: the gradient points uphill, so subtract it": [
            lambda c: c.parameter + c.rate * c.gradient
        ],
        "the rate is left out: the step is the rate times the gradient": [
            lambda c: c.parameter - c.gradient
        ],
    },
    "Skip: dx dw1": {cause: [partial(skipping, δ1=δ1)] for cause, δ1 in USED_TWICE.items()},
    "Skip: dx": {
        "delta2 goes back through w2.T, as in forward: on the way back it is delta2 @ w2": [
            lambda c: skipping(c, lambda skip, layer, slope: (skip + layer) * slope, True)
        ],
    },
}
