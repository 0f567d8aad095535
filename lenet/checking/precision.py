"""The precision that the code really computes in, and whether it holds up in the user's own."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor

from lenet.checking.causes import NOT_FINITE
from lenet.checking.differences import along_a_line, roughness, sample
from lenet.checking.report import FAILED, OK, Verdict
from lenet.checking.trial import Trial
from lenet.checking.vectors import FLOAT32, PRECISIONS, Precision, Truth, finite, flat, rms, signed
from lenet.errors import LenetError

OVERFLOW = "a value on the way overflows, underflows or cancels in this precision"
OTHER_OUTPUT = "forward gives another output than in float64"


def drops_to_float32(trial: Trial) -> bool:
    """This is measured, as no dtype shows what a kernel does inside: the outputs are all float32
    numbers, or they or the gradients are as rough as float32's rounding makes them."""
    samples, δ, wobble = [], trial.δ[0], signed(len(trial.y), 4)
    # What is left of a gradient that cancels is rough in any precision.
    zeros = [trial.zero(i, FLOAT32.epsilon) for i in trial.asked]
    for t, leaves in along_a_line(trial, 1e-6):
        outputs = trial.forward(leaves)
        found = trial.differentiate(outputs, leaves, trial.split(δ * (1 + t * wobble)))
        gradients = [sample(gradient) for gradient in found.values()]
        for gradient, zero in zip(gradients, zeros, strict=True):
            if gradient.abs().max() <= zero:
                gradient.zero_()
        samples.append([*map(sample, outputs), *gradients])
    series = [torch.stack(tensors) for tensors in zip(*samples, strict=True)]
    outputs = series[: len(trial.outputs)]
    # Whole numbers fit any precision, and so prove nothing.
    cast_back = any(y.equal(y.float().double()) and not y.equal(y.half().double()) for y in outputs)
    return cast_back or any(2e-9 < roughness(tensor) < 1e-5 for tensor in series)


def rounded_to(trial: Trial) -> Precision:
    """Half precision, if the outputs are rounded to it inside: they have no more bits than it has,
    and most need one of its last two, as whole numbers or a quantiser's few levels do not."""
    for dtype, precision in PRECISIONS.items():
        if precision > max(trial.precision, FLOAT32) and trial.y.equal(trial.y.to(dtype).double()):
            with suppress(LenetError):  # off the example, whose own entries may be round numbers
                points = (trial.forward(leaves) for _, leaves in along_a_line(trial, 3e-3))
                y = torch.cat([sample(y) for outputs in points for y in outputs])
                bits = y[y != 0].frexp().mantissa * 2 / precision.epsilon
                if not (bits % 1).any() and (bits % 4 > 0).double().mean() > 0.5:
                    return precision
    return trial.precision


def as_given(given: Trial, wide: Trial) -> Verdict:
    """The gradients were judged in float64. In the user's precision, both passes must give about
    the same: as a whole, and entry by entry."""
    given.precision = given.precision.allowing(given.call.tolerance)
    row = partial(Verdict, f"in {given.precision.name}")
    if len(given.masked) > len(wide.masked) or given.y.isnan().any():
        return row(FAILED, "forward returns NaN or infinity, but not in float64", OVERFLOW)
    if not outputs_agree(given, wide):
        return row(FAILED, OTHER_OUTPUT, OVERFLOW)
    δs, points = wide.split(wide.δ[0]), partial(_points_around, wide, given.precision.epsilon)
    try:
        found, true = (trial.gradients(trial.split(wide.δ[0])) for trial in (given, wide))
    except LenetError as error:
        return row(FAILED, str(error), "backward must work in the dtype that forward was given")
    if given.is_random():  # its numbers cannot be compared, but they must be finite
        true = {i: finite(gradient) for i, gradient in found.items()}
    elif not _truth(given.y, wide.y, given.precision, 0, map(wide.value, points())).fits(given.y):
        return row(FAILED, OTHER_OUTPUT, OVERFLOW)
    for i in given.asked:
        ours, zero = flat(found[i]), max(given.zero(i), given.zero(i, 10 * given.precision.epsilon))
        around = (flat(wide.gradients(δs, wide.leaves(point))[i]) for point in points())
        truth = _truth(ours, flat(true[i]), given.precision, zero, around)
        if not truth.fits(ours):
            finding = truth.difference(f"d{given.names[i]}", found[i], ours[None])
            return row(FAILED, finding, OVERFLOW if ours.isfinite().all() else NOT_FINITE)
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


def _truth(
    ours: Tensor, exact: Tensor, precision: Precision, zero: float, around: Iterator[Tensor]
) -> Truth:
    """An entry may be wholly wrong in right code, if rounding put it across a kink. So it may be
    off by as much as it varies in the values `around`, which are computed only as far as needed."""
    size = exact.abs()
    usual = _share(precision) * size.maximum(rms(size))
    slack = usual = usual.maximum(8 * precision.epsilon * size.max()) + zero
    if not _near(ours, exact, precision, zero):
        return Truth("float64", exact[None], 0 * slack[None])
    with suppress(LenetError, StopIteration):  # forward's domain has ended, or the points have
        while ((ours - exact).abs() > slack).any():
            slack = slack.maximum(usual + 2 * finite(next(around) - exact).abs())
    return Truth("float64", exact[None], slack[None])


def _points_around(wide: Trial, epsilon: float) -> Iterator[dict[int, Tensor]]:
    """Opposite pairs, from 1 to 8 roundings away from the example."""
    xs = {i: flat(wide.arguments[i]) for i in wide.asked}
    own = {i: finite(x).abs() for i, x in xs.items()}
    # A small entry is also rounded away when it is added to a typical one.
    for sizes in (own, {i: size + rms(size) for i, size in own.items()}):
        for draw in range(16):
            step = 2 ** (draw // 4) * epsilon
            steps = {i: step * sizes[i] * signed(len(x), 100 * draw + i) for i, x in xs.items()}
            yield from ({i: x + sign * steps[i] for i, x in xs.items()} for sign in (1, -1))
