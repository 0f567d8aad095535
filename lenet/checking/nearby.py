"""A second point to check at, when the example has constant tensors.

A backward pass that forgets a gain is right while the gain is all ones, and one that drops a term
is right while the state is zero. So those tensors are moved a little, in ways that keep them what
they may be meant as: a mask, labels or probabilities. Other arguments are left as they are, since
their pattern (symmetric, sorted, one-hot) may be forward's domain.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor
from torch.nn import Parameter

from lenet.checking.calls import FlatCall, is_float
from lenet.checking.trial import Trial
from lenet.checking.vectors import flat, shaped, signed
from lenet.errors import LenetError

Moves = dict[int, Tensor]  # by the id of the argument that each replaces, which a reference shares

STEEPEST = 30  # times the example's gradient: a point that is steeper lies beside a pole


def constants_of(call: FlatCall) -> list[int]:
    """The positions of the arguments whose entries are all alike, and of the trained parameters
    that repeat a few values, as an identity does. One number that is not checked is a setting."""
    positions = []
    for i, x in enumerate(call.arguments):
        if is_float(x) and x.layout == torch.strided and (i in call.asked or x.numel() > 1):
            entries = x.detach().flatten()
            is_trained = isinstance(x, Parameter) and i in call.asked
            first = flat(entries[:1000])
            repeats = is_trained and len(first.unique()) <= len(first) / 2
            if repeats or (entries == entries[0]).all():
                positions.append(i)
    return positions


def moves_near(trial: Trial, constants: list[int], other_reading: bool) -> Moves:
    """Each constant gets the first of its new values that stays in the domain, if one does.

    A tensor without a gradient does not show what it is meant as. With `other_reading`, ones are
    labels of ±1 and not a mask, and a square matrix is a symmetric one.
    """
    gradients = trial.gradients(trial.split(trial.δ[0]))
    steepest = STEEPEST * (1 + float(flat(*gradients.values()).norm()))
    distance = min(0.2, 20 * trial.precision.resolution)  # far enough for an error to show
    moves: Moves = {}
    for i in constants:
        x, key = trial.arguments[i], id(trial.call.arguments[i])
        is_parameter = isinstance(trial.call.arguments[i], Parameter)
        is_flat = i not in gradients or not gradients[i].any()
        noise = distance * signed(len(flat(x)), 20 + i)
        if other_reading and is_flat and x.dim() > 1 and x.shape[-1] == x.shape[-2]:
            noise = (noise.view(x.shape) + noise.view(x.shape).mT).flatten() / 2
        labels = ((-1, 1) if other_reading else (0, 1)) if is_flat else ()
        of_its_kind = [] if is_parameter else _of_its_kind(x, labels, noise)
        for value in chain(of_its_kind, _nudged(x, noise)):
            if _is_in_domain(trial, moves | {key: value}, steepest):
                moves[key] = value
                break
    return moves


def moved(call: FlatCall, moves: Moves) -> FlatCall:
    return replace(call, arguments=[moves.get(id(x), x) for x in call.arguments])


def _of_its_kind(x: Tensor, labels: tuple[int, ...], noise: Tensor) -> Iterator[Tensor]:
    entries, axes = flat(x), [axis for axis, n in enumerate(x.shape) if n > 1]
    if axes and not x.is_complex() and float(entries[0]) in labels:
        # A mask or labels keep their two values. The last third changes, as in a padded sequence.
        flipped, length = x.clone(), x.shape[axes[-1]]
        other = sum(labels) - entries[0]
        flipped.narrow(axes[-1], 2 * length // 3, length - 2 * length // 3).fill_(other)
        yield flipped
    if axes and not x.is_complex() and 0 < entries[0] <= 0.5:
        # Probabilities keep their sum along every axis.
        centred = noise.view(x.shape)
        for axis in axes:
            centred = centred - centred.mean(axis, keepdim=True)
        yield shaped(entries * (1 + centred.flatten()), x)


def _nudged(x: Tensor, noise: Tensor) -> Iterator[Tensor]:
    """Smaller, which keeps an entry's sign and keeps it at most 1; or else slightly larger."""
    entries = flat(x)
    yield shaped(torch.where(entries == 0, noise, entries * (1 - noise.abs())), x)
    yield shaped(entries + noise.abs() / 10 * entries.where(entries != 0, 1), x)


def _is_in_domain(trial: Trial, moves: Moves, steepest: float) -> bool:
    try:
        there = Trial(moved(trial.call, moves), trial.in_float64)
        gradients = there.gradients(there.split(there.δ[0]))
    except LenetError:
        return False
    is_finite = not there.y.isnan().any() and len(there.masked) <= len(trial.masked)
    return is_finite and float(flat(*gradients.values()).norm()) <= steepest
