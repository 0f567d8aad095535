"""Whether a backward pass agrees with the true gradient, input by input, and what is left out."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from math import ceil, log10
from typing import Any, Protocol

import torch
from torch import Tensor

from lenet.checking.calls import is_float, tensors_in
from lenet.checking.causes import Comparison, likely_cause, out_of_order, shape_cause
from lenet.checking.report import FAILED, OK, SKIPPED, Verdict, percent
from lenet.checking.trial import Trial
from lenet.checking.vectors import Truth, finite, flat
from lenet.errors import LenetError

Source = Callable[[int, Tensor], Truth]  # takes an input's position, and its claimed gradients

CONSTANT = "if it is meant as a constant, set requires_grad on the example's other tensors"


class KnownMistakes(Protocol):
    """A table of the mistakes that are usual in the layer that is being checked."""

    def giving(self, position: int, returned: list[Tensor], right: Tensor) -> str:
        """The cause of the one that gives what was `returned` for each draw of δ, if one does."""

    def raising(self, error: BaseException | None) -> tuple[int, str] | None:
        """The input and the cause of the one on which torch raises `error`, with the same sizes."""


def judge(trial: Trial, source: Source, known: KnownMistakes | None = None) -> list[Verdict]:
    try:
        returned = [trial.backward(draw) for draw in trial.δ]
    except LenetError as error:
        if known and (alike := known.raising(error.__cause__)):
            i, cause = alike
            return [Verdict(label_of(trial, i), FAILED, str(error), cause, i, no_gradient=True)]
        raise
    return [_judge(trial, i, [found[i] for found in returned], source, known) for i in trial.asked]


def left_out(trial: Trial) -> Iterator[Verdict]:
    for i in trial.call.skipped:
        reason = "it has no requires_grad" if trial.arguments[i].numel() else "it is empty"
        yield Verdict(label_of(trial, i), SKIPPED, f"a constant, not checked: {reason}")
    for x in trial.held:
        reason = f"{trial.name} holds it; give it as an argument, or give its Module"
        yield Verdict(f"? {tuple(x.shape)}", SKIPPED, f"not checked: {reason}")
    for name, value in zip(trial.names, trial.arguments, strict=True):
        if any(map(is_float, tensors_in(value))) and not is_float(value):
            reason = f"it has tensors inside a {type(value).__name__}; give them as arguments"
            yield Verdict(name, SKIPPED, f"not checked: {reason}")
    for k in trial.detached:
        yield Verdict(f"output {k}", SKIPPED, "not checked: it has no gradient")
    masks = {label_of(trial, i): int((~trial.arguments[i].isfinite()).sum()) for i in trial.asked}
    for label, count in (masks | {"output": len(trial.masked)}).items():
        if count:
            reason = f"not checked where it is not finite, at {count} of its entries"
            yield Verdict(label, SKIPPED, reason)


def label_of(trial: Trial, position: int) -> str:
    return f"{trial.names[position]} {tuple(trial.arguments[position].shape)}"


def _judge(
    trial: Trial, position: int, returned: list[Any], source: Source, known: KnownMistakes | None
) -> Verdict:
    name, x = trial.names[position], trial.arguments[position]
    row = partial(Verdict, label_of(trial, position), position=position)

    missing = any(gradient is None for gradient in returned)
    returned = [torch.zeros_like(x) if gradient is None else gradient for gradient in returned]
    if not all(isinstance(gradient, Tensor) for gradient in returned):
        finding = f"d{name} is a {type(returned[0]).__name__}, not a tensor"
        return row(FAILED, finding, "a gradient must be a torch tensor", no_gradient=True)
    if returned[0].is_complex() and not x.is_complex():
        return row(FAILED, f"d{name} is complex, but {name} is real", "return its real part")
    returned = [gradient.to_dense().to(x.dtype) for gradient in returned]
    if not known:  # autograd itself sums over the axes along which x could have been broadcast
        with suppress(RuntimeError):
            returned = [gradient.sum_to_size(x.shape) for gradient in returned]
    shapes = {gradient.shape for gradient in returned} - {x.shape}
    claimed = torch.stack([flat(torch.zeros_like(x) if shapes else g) for g in returned])
    truth = source(position, finite(claimed))
    c = Comparison(trial, position, claimed, truth, is_ours=bool(known))
    is_right = truth.fits(claimed) and not shapes
    known_cause = known.giving(position, returned, truth.value) if known and not is_right else ""

    if shapes:
        shape = shapes.pop()
        cause = out_of_order(c) or known_cause or shape_cause(shape, x.shape)
        return row(FAILED, f"backward returns the shape {tuple(shape)}", cause)
    unknown = ~truth.slack.isfinite()  # one direction may leave the domain where another does not
    if unknown.any() if truth.directions is None else unknown.all():
        finding = "forward or its slope is not finite right beside the example"
        return row(FAILED, finding, f"move the example; {CONSTANT}", undecided=True)
    error = float(truth.gaps(claimed).where(truth.slack < 1e300, 0).max())  # but for the masks
    if is_right:
        return _agreement(c, partial(row, error=error))
    on_a_kink = truth.fits(claimed, at_kinks=True)
    row = partial(row, undecided=on_a_kink)
    if missing:
        cause = CONSTANT if len(trial.asked) > 1 and not known else "look for a missing return"
        return row(FAILED, f"backward returns None, but the output depends on {name}", cause)
    finding = truth.difference(f"d{name}", x, claimed)
    cause = known_cause or likely_cause(c)
    if not (known or on_a_kink):
        cause = ". ".join(filter(None, [cause, _narrow_miss(c, is_explained=bool(cause))]))
    return row(FAILED, finding, cause, error=error)


def _narrow_miss(c: Comparison, is_explained: bool) -> str:
    """Advice, if the gradient is off by no more than an iteration that stops early leaves."""
    gaps = c.truth.gaps(c.claimed)
    miss = float((gaps.where(gaps > c.truth.slack, 0) / c.truth.value.abs().amax(1, True)).max())
    if not 1e-8 < miss < (1e-4 if is_explained else 3e-3):
        return ""
    return (
        f"it misses by only {percent(miss)} of the largest entry: if the code is an iteration "
        f"that stops early, give tolerance=1e{ceil(log10(2 * miss))}"
    )


def _agreement(c: Comparison, row: partial[Verdict]) -> Verdict:
    """It counts only if the truth is sharp enough for an error to have shown."""
    truth = c.truth
    if truth.is_flat and c.claimed.abs().max() <= c.trial.zero(c.position):
        return row(OK, "but the gradient is 0 all over this example, which proves little")
    visible = (truth.slack / truth.value.abs())[truth.value.abs() > truth.slack]
    if not (visible <= c.trial.precision.resolution).any():
        remedy = "choose an example where the output moves more, or give a reference"
        return row(FAILED, "forward's rounding hides this gradient", remedy, undecided=True)
    if truth.directions is None:
        finding = f"largest error {row.keywords['error']:.1e}"
        return row(OK, finding, resolution=float(visible.median()))
    # The first direction weighs every entry about alike.
    in_one = float(truth.slack[0, 0] * c.claimed.shape[1] / c.claimed[0].norm())
    in_all = float(visible.min())
    limits = f"{percent(in_all)} in every entry would show, or {percent(in_one)} in a typical one"
    return row(OK, f"along directions, where {limits}", resolution=in_all)
