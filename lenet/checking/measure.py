"""One of our own cases: how far it is from torch's operation and from finite differences."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from lenet.checking.calls import applied_functions, call_of
from lenet.checking.cases import Case
from lenet.checking.check import gradcheck
from lenet.checking.differences import Differences
from lenet.checking.loading import isolated
from lenet.checking.reference import Reference
from lenet.checking.report import SECOND_ORDER, Verdict, failures, table
from lenet.checking.trial import Trial
from lenet.checking.vectors import FLOAT64
from lenet.checking.verdict import KnownMistakes, judge
from lenet.errors import LenetError

ROUNDING = 1e-11  # the largest difference from torch that passes
COLUMNS = ("forward", "backward", "differences", "second order")

MistakesOf = Callable[[Any, Trial], KnownMistakes]  # takes a Function, and a trial of it


class Errors(NamedTuple):
    forward: float  # against torch
    backward: float
    differences: float | None  # None at a kink
    second_order: float | None  # and if the first derivatives fail
    passed: bool


@isolated()
def measure(case: Case) -> Errors:
    ours, theirs = (Trial(call_of(f, case.example())) for f in (case.ours, case.stock))
    forward, backward = _gap(ours, theirs), _largest(judge(ours, Reference(ours, [theirs]).truth))
    like_torch = forward <= ROUNDING and backward <= ROUNDING
    if not case.smooth:
        return Errors(forward, backward, None, None, like_torch)
    report = gradcheck(case.ours, *case.example())
    first = _largest([row for row in report.rows if row.position >= 0])
    second = next((row.error for row in report.rows if row.label == SECOND_ORDER), None)
    passed = like_torch and report.second_derivatives == "right" and report.precision == FLOAT64
    return Errors(forward, backward, first, second, passed)


@isolated()
def diagnose(case: Case, mistakes_of: MistakesOf) -> list[str]:
    """Lines that name each wrong gradient and its cause, in the Functions behind the case."""
    try:
        return table(_wrong_gradients(case, mistakes_of) or _other_failures(case))
    except LenetError as error:
        return [str(error)]


def differentiable(arguments: Sequence[Any]) -> list[Tensor]:
    return [a for a in arguments if isinstance(a, Tensor) and a.requires_grad]


def _wrong_gradients(case: Case, mistakes_of: MistakesOf) -> list[Verdict]:
    with applied_functions() as calls:
        ours = Trial(call_of(case.ours, case.example()))
    theirs, rows = Trial(call_of(case.stock, case.example())), []
    if not _gap(ours, theirs) <= ROUNDING:
        raise LenetError("forward differs from torch's own operation; mend that first")
    for function, arguments in calls:
        trial = Trial(call_of(function, arguments), first_output=True)
        is_whole = len(calls) == 1
        source = Reference(trial, [theirs], "torch") if is_whole else Differences(trial, trial.δ)
        rows += judge(trial, source.truth, mistakes_of(function, trial))
    return failures(rows)


def _other_failures(case: Case) -> list[Verdict]:
    rows = gradcheck(case.ours, *case.example()).rows if case.smooth else []
    return [row for row in rows if row.cause or row.label == SECOND_ORDER]


def _gap(ours: Trial, theirs: Trial) -> float:
    if ours.outputs[0].shape != theirs.outputs[0].shape or not ours.masked.equal(theirs.masked):
        return np.inf
    return float((ours.y - theirs.y).abs().max())


def _largest(rows: list[Verdict]) -> float:
    return max((row.error for row in rows), default=np.inf)
