"""One of our own cases: how far it is from torch's operation and from finite differences, and why."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lenet.checking import second
from lenet.checking.calls import call_of
from lenet.checking.cases import Case
from lenet.checking.differences import Differences
from lenet.checking.loading import isolated
from lenet.checking.report import applied_functions, gradcheck, table
from lenet.checking.trial import Trial
from lenet.checking.truth import FLOAT64, by_reference, draws_for
from lenet.checking.verdict import FAILED, OK, Row, judge
from lenet.errors import LenetError

ROUNDING = 1e-11  # the largest difference from torch that passes
COLUMNS = ("forward", "backward", "differences", "second order")


class Errors(NamedTuple):
    forward: float  # against torch
    backward: float
    differences: float | None  # None at a kink
    second_order: float | None  # and if the first derivatives fail
    passed: bool


def measure(case: Case) -> Errors:
    with isolated():
        ours, theirs = (Trial(call_of(f, case.example())) for f in (case.ours, case.stock))
        forward, backward = _gap(ours, theirs), _largest(_against(ours, theirs))
    like_torch = forward <= ROUNDING and backward <= ROUNDING
    if not case.smooth:
        return Errors(forward, backward, None, None, like_torch)
    report = gradcheck(case.ours, *case.example())
    first = _largest(
        [row for row in report.rows if row.position >= 0 and row.result in (OK, FAILED)]
    )
    errors = [row.error for row in report.rows if row.label == second.LABEL]
    passed = like_torch and report.second_derivatives == "right" and report.precision is FLOAT64
    return Errors(forward, backward, first, max(errors, default=None), passed)


def diagnose(case: Case) -> list[str]:
    """Lines that name each wrong gradient and its likely cause, in the Functions behind the case."""
    try:
        with isolated():
            return table(_failures(case))
    except LenetError as error:
        return [str(error)]


def differentiable(arguments: Sequence[Any]) -> list[Tensor]:
    return [a for a in arguments if isinstance(a, Tensor) and a.requires_grad]


def _failures(case: Case) -> list[Row]:
    with applied_functions() as calls:
        ours = Trial(call_of(case.ours, case.example()))
    theirs = Trial(call_of(case.stock, case.example()))
    if not _gap(ours, theirs) <= ROUNDING:
        raise LenetError("forward differs from torch's own operation; mend that first")
    rows = []
    for function, arguments, _ in calls:
        trial = Trial(call_of(function, arguments), first_output=True)
        rows += _against(trial, theirs if len(calls) == 1 else None, function)
    rows = [row for row in rows if row.result == FAILED]
    if case.smooth and not rows:
        report = gradcheck(case.ours, *case.example())
        return [row for row in report.rows if row.position < 0]
    return rows


def _against(trial: Trial, theirs: Trial | None, kind: Any = None) -> list[Row]:
    """Against torch's operation, whose inputs come in the same order, or finite differences."""
    δ = draws_for(trial)
    if theirs is None:
        return judge(trial, δ, Differences(trial, δ, FLOAT64).truth, FLOAT64, kind)
    truths = dict(
        zip(trial.asked, by_reference([theirs], δ, FLOAT64, "torch").values(), strict=True)
    )
    return judge(trial, δ, lambda i, _: truths[i], FLOAT64, kind)


def _gap(ours: Trial, theirs: Trial) -> float:
    if ours.outputs[0].shape != theirs.outputs[0].shape or not ours.masked.equal(theirs.masked):
        return torch.inf
    return float((ours.y - theirs.y).abs().max())


def _largest(rows: list[Row]) -> float:
    """NaN if any is."""
    return float(
        torch.tensor([row.error for row in rows] or [torch.inf], dtype=torch.float64).max()
    )
