"""The usual causes of a wrong gradient. One is named only if it reproduces what backward returned,
or if undoing it makes every entry right."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from lenet.checking.differences import Differences
from lenet.checking.trial import Trial
from lenet.checking.vectors import Truth, flat, shaped, size_of
from lenet.errors import LenetError

NOT_FINITE = "backward returns NaN or infinity: look for 0/0, log 0 or an overflow"
MOST_INPUTS = 8  # or outputs, to try: each takes several passes, and a network has hundreds

Change = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Comparison:
    """One input's gradient, as backward claims it and as it truly is. Both are flat."""

    trial: Trial
    position: int
    claimed: Tensor  # (draws, entries)
    truth: Truth
    is_ours: bool  # a layer of lenet's, which never departs from the truth on purpose

    @property
    def x(self) -> Tensor:
        return self.trial.arguments[self.position]

    def is_right(self, gradient: Callable[[int], Any]) -> bool:
        """Whether this gives the truth for each draw. It stops at the first that is wrong."""
        try:
            return all(
                is_gradient(gradient(draw), self.x, self.truth.draw(draw))
                for draw in range(len(self.trial.δ))
            )
        except LenetError:
            return False

    def is_right_after(self, change: Change) -> bool:
        return self.is_right(lambda draw: change(shaped(self.claimed[draw], self.x)))

    def is_claimed(self, gradient: Tensor) -> bool:
        """Whether this is what backward returned for the first draw, but for rounding."""
        gap = flat(gradient).dist(self.claimed[0])
        return bool(gap <= self.trial.precision.tolerance * self.claimed[0].norm())

    def gradient(self, δ: Tensor) -> Tensor:
        return self.trial.gradients(self.trial.split(δ))[self.position]


def is_gradient(found: Any, x: Tensor, truth: Truth) -> bool:
    alike = isinstance(found, Tensor) and found.shape == x.shape
    return (
        alike and found.is_complex() == x.is_complex() and truth.fits(flat(found.to_dense())[None])
    )


def likely_cause(c: Comparison) -> str:
    """A sentence, or nothing if the numbers show none of the usual causes."""
    if not c.claimed.isfinite().all():
        return NOT_FINITE
    if c.truth.fits(c.claimed, at_kinks=True):
        return (
            "forward has a kink or a tie here, and so no derivative: move the example off it, "
            "or give a reference"
        )
    if not c.claimed.any():
        remedy = "" if c.trial.is_raw else ": look for a detach"
        return f"backward returns only zeros{remedy}"
    if c.truth.is_flat:
        return (
            "forward is flat here, so the true gradient is 0. For a straight-through estimator, or "
            "code that rounds inside, give a reference"
        )
    rearranged = _rearranged_result, _rearranged_input, _forward_again
    linear = _factor, _conjugate, out_of_order, *rearranged
    searches = _unrepeatable, _not_linear, *linear, _clipped, _ignored_output
    return next(filter(None, (search(c) for search in searches)), "")


def shape_cause(returned: torch.Size, expected: torch.Size) -> str:
    if 0 in returned:
        return "it is empty: a slice such as p:-p holds nothing when p is 0"
    if sorted(returned) == sorted(expected):
        return "a transposition: the axes are the input's, in another order"
    if returned[len(returned) - len(expected) :] == expected:
        return "a sum is missing, or keeps its axis: what is shared gets the sum of the gradients"
    return "a gradient must have the shape of its input"


def _unrepeatable(c: Comparison) -> str:
    def is_repeated(seed: int) -> bool:
        with mock.patch.dict(c.trial.seeds, backward=seed):
            return c.is_claimed(c.gradient(c.trial.δ[0]))

    with suppress(LenetError):
        if not is_repeated(c.trial.seeds["backward"]):
            return "backward gives another gradient each time, even with the same random numbers"
        if not is_repeated(0):
            return "backward gives another gradient each time: save what forward drew, and use that"
    return ""


def _not_linear(c: Comparison) -> str:
    """The last draw of δ is the opposite of the first, and so its gradient must be."""
    if (c.claimed == c.claimed[0]).all():
        return "backward ignores the gradient that it is given: multiply by it"
    if c.is_claimed(-c.claimed[-1]):
        return ""
    finding = "backward is not linear in the gradient that it is given"
    with suppress(LenetError):
        if c.is_claimed(c.gradient(-2 * c.trial.δ[0]) / 2):  # it keeps δ's size, and drops its sign
            return f"{finding}: look for an absolute value or a norm in place of a sum"
    return f"{finding}: negating that does not negate the result"


def _clipped(c: Comparison) -> str:
    if c.is_right(lambda draw: 256 * c.gradient(c.trial.δ[draw] / 256)):
        return "backward clips: it is right only for a small gradient"
    return ""


def _ignored_output(c: Comparison) -> str:
    trial = c.trial
    if not 1 < len(trial.live) <= MOST_INPUTS:
        return ""
    owners = torch.cat([torch.full_like(flat(y), k) for k, y in enumerate(trial.outputs)])
    for k, output in enumerate(trial.live):
        δ = trial.δ.masked_fill(owners == k, 0)
        if Differences(trial, δ).truth(c.position, c.claimed).fits(c.claimed):
            remedy = "add its share, or call ctx.mark_non_differentiable on it"
            return f"backward ignores the gradient of output {output}: {remedy}"
    return ""


def _factor(c: Comparison) -> str:
    reversal = "" if c.is_ours else ". If it is a deliberate gradient reversal, give a reference"
    if c.truth.fits(-c.claimed):
        return f"the sign is wrong in every entry{reversal}"
    weights = c.truth.value / c.truth.slack.clamp(min=1e-150) ** 2  # least squares
    factor = (weights * c.truth.along(c.claimed)).sum() / (weights * c.truth.value).sum()
    # Almost any factor brings a narrow miss within the slack; the true one removes most of it.
    before, after = (c.truth.excess(gradients) for gradients in (c.claimed, c.claimed / factor))
    if factor.isfinite() and after <= min(1, before / 3):
        cause = f"a constant factor: every entry is {factor:.5g} times what it should be"
        return cause + reversal if factor < 0 else cause
    return ""


def _conjugate(c: Comparison) -> str:
    if not any(x.is_complex() for x in (c.x, *c.trial.outputs)):
        return ""

    def conjugated(draw: int) -> Tensor:
        δs = [δ.conj() for δ in c.trial.split(c.trial.δ[draw])]
        return c.trial.gradients(δs)[c.position].conj()

    if c.is_right(conjugated):
        return "a conjugate is missing: torch multiplies the gradient by the derivative's conj()"
    if c.is_right_after(torch.conj):
        return "this is the conjugate of the gradient that torch expects: return its conj()"
    return ""


def out_of_order(c: Comparison) -> str:
    if not c.trial.is_raw:
        return ""
    returned, names = [c.trial.backward(δ) for δ in c.trial.δ], c.trial.names
    for other in c.trial.asked:
        if c.is_right([gradients[other] for gradients in returned].__getitem__):
            return f"d{names[c.position]} stands in d{names[other]}'s place: keep forward's order"
    return ""


def _rearrangements(x: Tensor) -> Iterator[tuple[str, Change]]:
    """The ways to get x's axes wrong that leave its shape as it is."""
    for a, b in combinations(range(x.dim()), 2):
        if x.shape[a] > 1 and x.shape[b] > 1:
            yield f"a transposition: swap axes {a} and {b} of {{}}", partial(_swapped, a=a, b=b)
    for axes in [(-2, -1), (-1,), (-2,)]:
        if x.dim() >= -axes[0]:
            flip = f"{{}}.flip({', '.join(map(str, axes))})"
            cause = "entries in reverse order, as of a kernel not rotated, or rotated twice"
            yield f"{cause}: use {flip}", partial(torch.flip, dims=axes)


def _swapped(x: Tensor, a: int, b: int) -> Tensor:
    """x, read as if its axes a and b had been swapped and the result reshaped to fit."""
    return x.reshape(x.transpose(a, b).shape).transpose(a, b)


def _rearranged_result(c: Comparison) -> str:
    for cause, change in _rearrangements(c.x):
        if c.is_right_after(change):
            return cause.format(f"d{c.trial.names[c.position]}")
    return ""


def _rearranged_input(c: Comparison) -> str:
    """Rearranges an input between the passes: does backward come out right if it sees that?"""

    def gradient(position: int, change: Change, draw: int) -> Any:
        def rearrange(arguments: list[Any]) -> None:
            saved = arguments[position].data  # or autograd would refuse the saved tensor
            saved.copy_(change(saved).clone())

        return c.trial.backward(c.trial.δ[draw], rearrange)[c.position]

    for position in c.trial.asked[:MOST_INPUTS]:
        for cause, change in _rearrangements(c.trial.arguments[position]):
            if c.is_right(partial(gradient, position, change)):
                return f"{cause.format(c.trial.names[position])} in backward"
    return ""


def _forward_again(c: Comparison) -> str:
    """Whether backward returns J δ, which is how far y moves when x moves along δ, for Jᵀ δ."""
    if c.trial.δ.shape != c.claimed.shape:
        return ""
    x, δ = flat(c.x), c.trial.δ[0]
    step = c.trial.precision.epsilon ** (1 / 3) * size_of(x)
    with suppress(LenetError):
        ahead, behind = (c.trial.value({c.position: x + t * δ}) for t in (step, -step))
        miss = c.truth.gaps(c.claimed)[0].norm()
        if c.claimed[0].dist((ahead - behind) / (2 * step)) < miss / 100:
            return (
                "backward multiplies by forward's Jacobian, where it needs the transpose: take "
                "forward's steps in reverse order, and transpose each"
            )
    return ""
