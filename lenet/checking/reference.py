"""The true gradient by autograd, from another implementation of the same thing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from lenet.checking.calls import FlatCall, call_of
from lenet.checking.report import FAILED, SKIPPED, Verdict
from lenet.checking.trial import Trial
from lenet.checking.vectors import Truth, finite, flat, rms, truth_of
from lenet.errors import LenetError


class Reference:
    """Its first trial is the most precise. If another ran in the user's precision, the code that
    is being checked may lose twice as much to rounding as that one did."""

    def __init__(self, trial: Trial, trials: Sequence[Trial], name: str = "the reference") -> None:
        self.trial, self.trials, self.name = trial, trials, name
        self.found = [[each.gradients(each.split(δ)) for δ in trial.δ] for each in trials]

    def truth(self, position: int, claimed: Tensor) -> Truth:
        i = self.trials[0].asked[self.trial.asked.index(position)]
        values = [torch.stack([flat(draw[i]) for draw in draws]) for draws in self.found]
        lost, zero = finite(values[-1] - values[0]).abs(), self.trial.zero(position)
        return truth_of(self.name, values[0], 2 * (lost + rms(lost)), self.trial.precision, zero)


def reference_for(trial: Trial, call: FlatCall) -> Reference:
    """It runs as given, and in float64 unless that would draw other random numbers."""
    trials, problems = [], []
    for in_float64 in (True, False):
        try:
            trials.append(Trial(call, in_float64))
        except (LenetError, TypeError) as error:  # a device may have no float64
            problems.append(error)
    if not trials:
        raise LenetError(f"the reference: {problems[-1]}") from problems[-1].__cause__
    ours, theirs = ([tuple(y.shape) for y in each.outputs] for each in (trial, trials[0]))
    if ours != theirs or len(trial.y) != len(trials[0].y):
        raise LenetError(f"{trial.name} returns the shapes {ours}, and the reference {theirs}")
    return Reference(trial, trials[-1:] if trials[-1].is_random() else trials)


def shared_functions(reference: Reference) -> list[Verdict]:
    """A Function that both sides apply agrees with itself, right or wrong."""
    trial, finding = reference.trial, "not checked: the reference applies it too"
    shared = trial.functions() & reference.trials[0].functions()
    result = FAILED if trial.call.f in (*shared, reference.trials[0].call.f) else SKIPPED
    return [Verdict(name, result, finding) for name in sorted(f.__name__ for f in shared)]


def same_output(reference: Reference) -> list[Verdict]:
    """It must be, unless the reference can only be meant for its gradient: because the output is
    flat where the reference's moves, or is an input as it came, and the reference's is reversed."""
    trial, best, precision = reference.trial, reference.trials[0], reference.trial.precision
    y, true, lost = trial.y, best.y, finite(reference.trials[-1].y - best.y).abs().max()
    gap, factor = (y - true).abs().max(), y @ true / (y @ y)
    slack = (precision.tolerance + precision.negligible) * true.abs().max() + 2 * lost
    if gap <= slack and trial.masked.equal(best.masked):
        return []
    nudged = {i: flat(trial.arguments[i]) * (1 - 2 * precision.step) for i in trial.asked}
    moves = (best.value(nudged) - true).abs() > precision.step / 1000 * true.abs().max()
    is_flat = (trial.value(nudged) == y)[moves].double().mean() > 0.9 and y.any()
    is_input = any(y.equal(flat(trial.arguments[i])) for i in trial.asked)
    finding = f"the output is up to {gap:.3g} from the reference's"
    if is_flat or (is_input and factor < 0 and (factor * y - true).abs().max() <= slack):
        return [Verdict("forward", SKIPPED, f"not checked: {finding}")]
    remedy = "if only its gradient is meant, let the reference return r + (y - r).detach()"
    return [Verdict("forward", FAILED, finding, f"mend forward; {remedy}")]


def paired(f: Any, call: FlatCall, args: Sequence[Any], kwargs: Any) -> FlatCall:
    """f on the arguments of `call`, which may include a Module's parameters. Another Module gets
    their values, by name or else in order, and the buffers of the same name and shape; a function
    may use the parameters themselves."""
    if call.module is None or not isinstance(f, Module):
        return replace(call_of(f, args, kwargs, call.module), asked=call.asked)
    ours, theirs = dict(call.module.named_parameters()), dict(f.named_parameters())
    partners = list(ours if ours.keys() == theirs.keys() else theirs)
    if [x.shape for x in ours.values()] != [theirs[name].shape for name in partners]:
        raise LenetError(
            "the reference has other parameters; give it the same names, or the same shapes in "
            "the same order"
        )
    order = [*range(call.given), *(call.given + partners.index(name) for name in theirs)]
    other, count = call_of(f, args, kwargs), len(order)
    alike = {(name, x.shape): x for name, x in call.module.named_buffers()}
    buffers = [alike.get((name, x.shape), x) for name, x in f.named_buffers()]
    return replace(
        other,
        code=lambda *arguments: other.code(*(arguments[i] for i in order), *arguments[count:]),
        arguments=[*call.arguments[:count], *buffers],
        asked=call.asked,
    )
