"""Whether a backward pass agrees with the true gradient, input by input."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lenet.checking import mistakes
from lenet.checking.causes import Comparison, likely_cause, out_of_order, shape_cause
from lenet.checking.trial import Trial, flat
from lenet.checking.truth import Precision, Truth
from lenet.errors import LenetError

OK, FAILED, SKIPPED, WRONG, NONE = "ok", "FAILED", "-", "wrong", "none"


@dataclass(frozen=True)
class Row:
    """One line of a report. Only FAILED fails it: WRONG and NONE are for what is optional."""

    label: str
    result: str
    finding: str = ""
    cause: str = ""
    position: int = -1  # of the input whose gradient it is about
    error: float = torch.inf  # the largest
    resolution: float = 0
    no_gradient: bool = False  # backward raised, or returned something that is no tensor


def judge(
    trial: Trial,
    δ: Tensor,
    truth: Callable[[int, Tensor], Truth],
    precision: Precision,
    kind: Any = None,
) -> list[Row]:
    """A row for each input. `truth` takes its position and the gradients that are claimed for it.

    `kind` is the Function of ours that is being attempted. It must get the shapes right itself.
    """
    try:
        returned = [trial.backward(draw) for draw in δ]
    except LenetError as error:
        if alike := mistakes.raising(kind, trial, δ[0], error.__cause__):
            i, cause = alike
            return [Row(label_of(trial, i), FAILED, str(error), cause, i, no_gradient=True)]
        raise
    return [
        _judge(trial, i, δ, [found[i] for found in returned], truth, precision, kind)
        for i in trial.asked
    ]


def label_of(trial: Trial, position: int) -> str:
    return f"{trial.names[position]} {tuple(trial.arguments[position].shape)}"


def _judge(
    trial: Trial,
    position: int,
    δ: Tensor,
    returned: list[Any],
    find_truth: Callable[[int, Tensor], Truth],
    precision: Precision,
    kind: Any,
) -> Row:
    name, x = trial.names[position], trial.arguments[position]
    row = partial(Row, label_of(trial, position), position=position)

    missing = any(gradient is None for gradient in returned)
    returned = [torch.zeros_like(x) if gradient is None else gradient for gradient in returned]
    if not all(isinstance(gradient, Tensor) for gradient in returned):
        finding = f"d{name} is a {type(returned[0]).__name__}, not a tensor"
        return row(FAILED, finding, "a gradient must be a torch tensor", no_gradient=True)
    if returned[0].is_complex() and not x.is_complex():
        return row(FAILED, f"d{name} is complex, but {name} is real", "return its real part")
    returned = [g.to_dense().to(x.dtype) if kind else _as_autograd(g, x) for g in returned]
    misshapen = next((g.shape for g in returned if g.shape != x.shape), None)
    claimed = torch.stack([flat(g if misshapen is None else 0 * x) for g in returned])
    truth = find_truth(position, claimed.nan_to_num(0, 0, 0))
    c = Comparison(trial, position, δ, claimed, truth, is_ours=bool(kind))
    known = partial(mistakes.giving, kind, trial, position, δ, returned, truth.value)

    if misshapen is not None:
        cause = out_of_order(c) or known() or shape_cause(misshapen, x.shape)
        return row(FAILED, f"backward returns the shape {tuple(misshapen)}", cause)
    if not truth.value.isfinite().all():
        return row(FAILED, f"the gradient by {truth.source} is not finite", "move the example")
    if truth.slack.isinf().any() if truth.directions is None else truth.slack.isinf().all():
        return row(FAILED, "forward is not finite right beside the example", "move the example")
    if truth.fits(claimed):
        return row(*_agreement(c, precision), error=c.largest_error(), resolution=_seen(c))
    if missing:
        constant = "if it is meant as a constant, set requires_grad on the example's other tensors"
        return row(
            FAILED,
            f"backward returns None, but the output depends on {name}",
            constant if len(trial.asked) > 1 and not kind else "look for a missing return",
        )
    finding = difference(f"d{name}", x, claimed, truth)
    return row(FAILED, finding, known() or likely_cause(c), error=c.largest_error())


def _as_autograd(gradient: Tensor, x: Tensor) -> Tensor:
    """Autograd casts a gradient, and sums it over the axes along which x could be broadcast."""
    gradient = gradient.to_dense().to(x.dtype)
    try:
        return gradient.sum_to_size(x.shape)
    except RuntimeError:
        return gradient


def _seen(c: Comparison) -> float:
    """The error that would have shown: in a typical entry, or throughout a large gradient."""
    truth = c.truth
    ratios = (truth.slack / truth.value.abs())[truth.value.abs() > truth.slack]
    return (
        float(ratios.median() if truth.directions is None else ratios.min()) if len(ratios) else 0
    )


def _agreement(c: Comparison, precision: Precision) -> tuple[str, ...]:
    """Agreement counts only if the truth is sharp enough for an error to have shown."""
    truth = c.truth
    if truth.is_flat and c.claimed.abs().max() <= truth.zero:
        return OK, "but the gradient is 0 all over this example, which proves little"
    if truth.resolution > precision.resolution:
        remedy = "choose an example where the output moves more, or give a reference"
        return FAILED, "forward's rounding hides this gradient", remedy
    if truth.directions is None:
        return OK, f"largest error {c.largest_error():.1e}"
    # The first direction weighs every entry about alike.
    in_one = float(truth.slack[0, 0] * c.claimed.shape[1] / c.claimed[0].norm())
    limit = f"an error of {percent(in_one)} in one typical entry would have shown"
    return OK, f"along {len(truth.directions)} directions; {limit}"


def difference(name: str, x: Tensor, claimed: Tensor, truth: Truth, by: str = "backward") -> str:
    """Both values at the worst entry, or else along the worst direction."""
    if not claimed.isfinite().all():
        draw, place = (~claimed.isfinite()).nonzero()[0].tolist()
        return f"{_entry(name, x, place)} is {claimed[draw, place]:.7g} by {by}"
    draw, place = truth.worst(claimed)
    ours, true = truth.along(claimed)[draw, place], truth.value[draw, place]
    entries = [place] if truth.directions is None else truth.directions[place].nonzero()[:, 0]
    what = _entry(name, x, int(entries[0])) if len(entries) == 1 else f"along a direction, {name}"
    return f"{what} is {ours:.7g} by {by}, {true:.7g} by {truth.source}"


def _entry(name: str, x: Tensor, place: int) -> str:
    place, part = divmod(place, 1 + x.is_complex())
    index = [int(i) for i in np.unravel_index(place, x.shape)]
    return f"{name}{index or ''}{('.real', '.imag')[part] * x.is_complex()}"


def percent(fraction: float) -> str:
    return f"{np.format_float_positional(100 * fraction, 2, fractional=False, trim='-')}%"
