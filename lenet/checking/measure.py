"""One of our own cases: how far it is from torch's operation and from finite differences."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lenet.checking.calls import applied_functions, call_of
from lenet.checking.cases import Case
from lenet.checking.check import gradcheck
from lenet.checking.differences import Differences
from lenet.checking.reference import Reference
from lenet.checking.report import SECOND_ORDER, failures, table
from lenet.checking.trial import Trial, isolated
from lenet.checking.vectors import FLOAT64
from lenet.checking.verdict import KnownMistakes, judge
from lenet.errors import LenetError

ROUNDING = 1e-11  # the largest difference from torch that passes
COLUMNS = ("forward", "backward", "differences", "second order")


class Errors(NamedTuple):
    forward: float  # against torch
    backward: float
    differences: float | None  # None at a kink
    second_order: float | None  # and if the first derivatives fail
    passed: bool


@isolated()
def measure(case: Case) -> Errors:
    ours, theirs = (Trial(call_of(f, case.example())) for f in (case.ours, case.stock))
    forward = _gap(ours, theirs)
    backward = max(row.error for row in judge(ours, Reference(ours, [theirs]).truth))
    like_torch = forward <= ROUNDING and backward <= ROUNDING
    if not case.smooth:
        return Errors(forward, backward, None, None, like_torch)
    report = gradcheck(case.ours, *case.example())
    first = max((row.error for row in report.rows if row.position >= 0), default=np.inf)
    second = next((row.error for row in report.rows if row.label == SECOND_ORDER), None)
    passed = like_torch and report.second_derivatives == "right" and report.precision == FLOAT64
    return Errors(forward, backward, first, second, passed)


@isolated()
def diagnose(case: Case, mistakes_of: Callable[[Any, Trial], KnownMistakes]) -> list[str]:
    """Lines that name each wrong gradient and its cause, in the Functions behind the case."""
    try:
        with applied_functions() as calls:
            ours = Trial(call_of(case.ours, case.example()))
        theirs, rows = Trial(call_of(case.stock, case.example())), []
        if not _gap(ours, theirs) <= ROUNDING:
            return ["forward differs from torch's own operation; mend that first"]
        for function, arguments in calls:
            trial = Trial(call_of(function, arguments), first_output=True)
            if len(calls) == 1:
                truth = Reference(trial, [theirs], "torch").truth
            else:  # torch has no operation for this part alone
                truth = Differences(trial, trial.δ).truth
            rows += failures(judge(trial, truth, mistakes_of(function, trial)))
        if case.smooth and not rows:
            report = gradcheck(case.ours, *case.example())
            rows = [row for row in report.rows if row.cause or row.label == SECOND_ORDER]
    except LenetError as error:
        return [str(error)]
    return table(rows)


def _gap(ours: Trial, theirs: Trial) -> float:
    if ours.outputs[0].shape != theirs.outputs[0].shape or not ours.masked.equal(theirs.masked):
        return np.inf
    return float((ours.y - theirs.y).abs().max())
