"""The gradients were judged in float64. In the user's precision, both passes must give about the
same: as a whole, and entry by entry."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor

from lenet.checking.causes import NOT_FINITE
from lenet.checking.report import FAILED, OK, Verdict
from lenet.checking.trial import Trial
from lenet.checking.truth import Truth
from lenet.checking.vectors import Precision, finite, flat, rms, signed
from lenet.errors import LenetError

OVERFLOW = "a value on the way overflows, underflows or cancels in this precision"
OTHER_OUTPUT = "forward gives another output than in float64"


def as_given(given: Trial, wide: Trial) -> Verdict:
    given.precision = given.precision.allowing(given.call.tolerance)
    row = partial(Verdict, f"in {given.precision.name}")
    if len(given.masked) > len(wide.masked) or given.y.isnan().any():
        return row(FAILED, "forward returns NaN or infinity, but not in float64", OVERFLOW)
    if not outputs_agree(given, wide):
        return row(FAILED, OTHER_OUTPUT, OVERFLOW)
    try:
        found, true = (trial.gradients(trial.split(wide.δ[0])) for trial in (given, wide))
    except LenetError as error:
        return row(FAILED, str(error), "backward must work in the dtype that forward was given")
    for i in given.asked:
        ours, exact = flat(found[i]), flat(true[i])
        zero = max(given.zero(i), given.zero(i, 10 * given.precision.epsilon))
        if _near(ours, exact, given.precision, zero):
            slack = _slack(ours, exact, given.precision, zero, _around(wide, given.precision, i))
        else:
            slack = torch.zeros_like(exact)
        truth, is_finite = Truth("float64", exact[None], slack[None]), ours.isfinite().all()
        if not (truth.fits(ours[None]) or (is_finite and given.is_random())):
            finding = truth.difference(f"d{given.names[i]}", found[i], ours[None])
            return row(FAILED, finding, OVERFLOW if is_finite else NOT_FINITE)
    if given.y.shape == wide.y.shape:
        slack = _slack(given.y, wide.y, given.precision, 0, _around(wide, given.precision))
        if ((given.y - wide.y).abs() > slack).any() and not given.is_random():
            return row(FAILED, OTHER_OUTPUT, OVERFLOW)
    return row(OK)


def outputs_agree(given: Trial, wide: Trial) -> bool:
    """One seed may give other random numbers in another dtype."""
    return _near(given.y, wide.y, given.precision) or given.is_random()


def _share(precision: Precision) -> float:
    """The relative error to allow. It is large, since rounding by ε puts about ε of a network's
    ReLUs on their other side, which moves its gradient by √ε."""
    return max(0.01, 3 * precision.epsilon**0.5, precision.negligible)


def _near(a: Tensor, b: Tensor, precision: Precision, zero: float = 0) -> bool:
    slack = _share(precision) * b.norm() + zero * b.numel() ** 0.5
    return a.shape == b.shape and bool(a.dist(b) <= slack)


def _slack(
    ours: Tensor, exact: Tensor, precision: Precision, zero: float, others: Iterator[Tensor]
) -> Tensor:
    """For each entry. One may be wholly wrong in right code, if rounding put it across a kink. So
    it may be off by as much as it varies among the `others`, which are computed only if needed."""
    size = exact.abs()
    usual = _share(precision) * size.maximum(rms(size))
    slack = usual = usual.maximum(8 * precision.epsilon * size.max()) + zero
    while ((ours - exact).abs() > slack).any() and (other := next(others, None)) is not None:
        slack = slack.maximum(usual + 2 * finite(other - exact).abs())
    return slack


def _around(wide: Trial, precision: Precision, position: int | None = None) -> Iterator[Tensor]:
    """In float64, y or one input's gradient, at points a few roundings away from the example."""
    xs = {i: flat(wide.arguments[i]) for i in wide.asked}
    for draw in range(24):
        steps = {}
        for i, x in xs.items():
            size = finite(x).abs()
            if draw % 2:  # a small entry is rounded away when it is added to a typical one
                size = size + rms(size)
            steps[i] = 2 ** (draw // 6) * precision.epsilon * size * signed(len(x), 100 * draw + i)
        for sign in (1, -1):
            moved = {i: x + sign * steps[i] for i, x in xs.items()}
            with suppress(LenetError):  # the point is outside forward's domain
                if position is None:
                    yield wide.value(moved)
                else:
                    yield flat(wide.gradients(wide.split(wide.δ[0]), wide.leaves(moved))[position])
