"""The usual causes of a wrong gradient. One is named only if undoing it makes every entry right."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lenet.checking.differences import TOLERANCE, Slopes
from lenet.checking.trial import Trial
from lenet.errors import LenetError

RESOLUTION = 5e-4  # a pass must at least rule out an error this large

Change = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Comparison:
    """One input's gradient, as backward claims it and as it truly is."""

    trial: Trial
    position: int
    δ: Tensor  # (draws, outputs); the last draw is minus the first
    claimed: Tensor  # (draws, *x.shape)
    truth: Slopes

    def is_mended(self, alter: Callable[[list[Any]], object]) -> bool:
        """Whether backward is right once `alter` has run. It stops at the first wrong draw."""
        for number, δ in enumerate(self.δ):
            try:
                found = self.trial.backward(δ, alter)[self.position]
            except LenetError:
                return False
            if not self.truth.draw(number).fits(found):
                return False
        return True

    def is_blurred(self) -> bool:
        """Whether there is a gradient, but no entry of it is known well enough to check."""
        size, slack = self.truth.value.abs(), self.truth.slack
        return bool((size > slack).any() and not (RESOLUTION * size > slack).any())

    def worst(self) -> tuple[int, ...]:
        gap = (self.claimed - self.truth.value).abs().nan_to_num(torch.inf)
        place = gap.where(self.truth.wrong(self.claimed), -1).argmax()
        return tuple(int(i) for i in np.unravel_index(int(place), gap.shape))


def likely_cause(c: Comparison) -> str:
    """A sentence, or nothing if the numbers show none of the usual causes."""
    if not c.claimed.isfinite().all():
        return "backward returns NaN or infinity: look for 0/0, log 0 or an overflow"
    if c.truth.kink.any() and (c.truth.kink | ~c.truth.wrong(c.claimed)).all():
        return "forward has a kink or a tie here, and so no derivative: move the example off it"
    if not c.claimed.any():
        return "backward returns only zeros"
    if not c.truth.value.any():
        return (
            "forward is flat here, so the true gradient is 0. A straight-through estimator departs "
            "from it on purpose: check its backward with the smooth forward that it stands for"
        )
    if (c.claimed == c.claimed[0]).all():
        return "backward ignores the gradient that it is given: multiply by it"
    if not torch.allclose(c.claimed[-1], -c.claimed[0], atol=0):
        return (
            "backward is not linear in the gradient that it is given: "
            "look for an absolute value or a norm in place of a sum"
        )
    searches = _factor, out_of_order, _rearranged_result, _rearranged_input, _forward_again
    return next(filter(None, (search(c) for search in searches)), "")


def shape_cause(returned: torch.Size, expected: torch.Size) -> str:
    if 0 in returned:
        return "it is empty: a slice such as p:-p holds nothing when p is 0"
    if sorted(returned) == sorted(expected):
        return "a transposition: the axes are the input's, in another order"
    if returned[len(returned) - len(expected) :] == expected:
        return "a sum is missing, or keeps its axis: what is shared gets the sum of the gradients"
    return "a gradient must have the shape of its input"


def _factor(c: Comparison) -> str:
    if c.truth.fits(-c.claimed):
        return "the sign is wrong in every entry"
    largest = c.truth.value.abs().argmax()
    factor = c.claimed.flatten()[largest] / c.truth.value.flatten()[largest]
    if factor.isfinite() and c.truth.fits(c.claimed / factor):
        return f"a constant factor: every entry is {factor:.6g} times what it should be"
    return ""


def out_of_order(c: Comparison) -> str:
    returned, names = [c.trial.backward(δ) for δ in c.δ], c.trial.names
    for position in c.trial.floats:
        found = [gradients[position] for gradients in returned]
        if all(map(torch.is_tensor, found)) and c.truth.fits(torch.stack(found)):
            return (
                f"d{names[c.position]} stands in d{names[position]}'s place: keep forward's order"
            )
    return ""


def _rearrangements(x: Tensor) -> Iterator[tuple[str, Change]]:
    """The ways to get x's axes wrong that leave its shape as it is."""
    for a, b in combinations(range(x.dim()), 2):
        if x.shape[a] > 1 and x.shape[b] > 1:
            yield (
                f"a transposition: swap axes {a} and {b} of {{}}",
                partial(_swapped, a=a, b=b),
            )
    for axes in [(-2, -1), (-1,), (-2,)]:
        if x.dim() >= -axes[0]:
            flip = f"{{}}.flip({', '.join(map(str, axes))})"
            yield (
                f"a kernel not rotated, or rotated once too often: use {flip}",
                partial(torch.flip, dims=axes),
            )


def _swapped(x: Tensor, a: int, b: int) -> Tensor:
    """x, read as if its axes a and b had been swapped and the result reshaped to fit."""
    return x.reshape(x.transpose(a, b).shape).transpose(a, b)


def _rearranged_result(c: Comparison) -> str:
    for cause, change in _rearrangements(c.claimed[0]):
        if c.truth.fits(torch.stack([change(gradient) for gradient in c.claimed])):
            return cause.format(f"d{c.trial.names[c.position]}")
    return ""


def _rearranged_input(c: Comparison) -> str:
    """Rearranges an input between the passes: does backward come out right if it sees that?"""
    for position in c.trial.floats:
        for cause, change in _rearrangements(c.trial.arguments[position]):
            if c.is_mended(partial(_rearrange, position=position, change=change)):
                return f"{cause.format(c.trial.names[position])} in backward"
    return ""


def _rearrange(arguments: list[Any], position: int, change: Change) -> None:
    saved = arguments[position].data  # through `data`, or autograd would refuse the saved tensor
    saved.copy_(change(saved).clone())


def _forward_again(c: Comparison) -> str:
    """For a matrix or kernel that is no argument: is backward the Jacobian, not its transpose?"""
    x, step = c.trial.arguments[c.position].detach(), 1e-6
    if c.δ.shape[1] != x.numel():
        return ""
    nudge = step * c.δ[0].view_as(x)
    try:
        right, left = (c.trial.forward(c.position, x + sign * nudge) for sign in (1, -1))
    except LenetError:
        return ""
    repeated = ((right - left) / (2 * step)).view_as(x)
    if c.claimed[0].dist(repeated) < TOLERANCE * c.claimed[0].dist(c.truth.value[0]):
        return "backward repeats forward: a matrix is not transposed, or a kernel not rotated"
    return ""
