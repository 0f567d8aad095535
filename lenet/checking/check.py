"""`lenet.gradcheck`: every check, in its order."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice
from numbers import Real
from textwrap import shorten
from typing import Any
from unittest import mock

from lenet import user_code
from lenet.checking.calls import FlatCall, applied_functions, call_of, file_of, is_function, name_of
from lenet.checking.differences import Differences
from lenet.checking.nearby import constants_of, moved, moves_near
from lenet.checking.precision import as_given, drops_to_float32, outputs_agree, rounded_to
from lenet.checking.reference import Reference, paired, reference_for, same_output, shared_functions
from lenet.checking.report import FAILED, OK, SKIPPED, Report, Verdict, failures
from lenet.checking.second import second_derivatives
from lenet.checking.trial import Trial, isolated
from lenet.checking.uses import Uses
from lenet.checking.vectors import FLOAT32, FLOAT64
from lenet.checking.verdict import judge, left_out
from lenet.errors import LenetError

MOST_EXAMPLES = 20


def gradcheck(
    f: Any, /, *args: Any, reference: Any = None, tolerance: float = 0, **kwargs: Any
) -> Report:
    """Check the gradients of `f(*args, **kwargs)`. The report is false if they are wrong.

    f is a `torch.autograd.Function`, a Module with its parameters, a custom op or any callable.
    With no arguments, its `example()` gives them. The truth is finite differences, or else
    autograd's gradient of `reference`, which takes the same arguments. `tolerance` is the error to
    allow, as for an iterative solver, relative to each gradient's largest entry.
    """
    if not (isinstance(tolerance, Real) and 0 <= tolerance < 1):
        raise LenetError(f"the tolerance is {tolerance!r}; give a number from 0 to 1, such as 1e-4")
    examples, reports = [args], []
    if not (args or kwargs) and (is_function(f) or hasattr(f, "example")):
        examples = examples_of(f)
    for number, example in enumerate(examples, 1):
        heading = f"example {number} of {len(examples)}: " if len(examples) > 1 else ""
        try:
            call = replace(call_of(f, example, kwargs), tolerance=tolerance)
            other = None if reference is None else paired(reference, call, example, kwargs)
            reports.append(report := _report(call, other))
        except LenetError as error:
            is_torchs_way = error.__cause__ and len(args) == 1 and isinstance(args[0], tuple)
            hint = ", or give the arguments one by one" if is_torchs_way else ""
            raise LenetError(f"{heading}{error}{hint}") from error.__cause__
        if report.error:
            return replace(report, error=heading + report.error)
    precision = max(report.precision for report in reports)
    return Report(name_of(f), [report.rows for report in reports], precision, tolerance=tolerance)


@isolated()
def examples_of(function: Any) -> list[Any]:
    """`example()` returns forward's arguments, or returns or yields several tuples of them."""
    name = f"{name_of(function)}.example"
    if not hasattr(function, "example"):
        raise LenetError(
            f"{name_of(function)} has no example; "
            "give it a @staticmethod example() that returns a tuple of forward's arguments, "
            "or call lenet.gradcheck with the arguments"
        )
    given = user_code.call(name, file_of(function), function.example)
    if isinstance(given, Iterator):
        examples = user_code.call(name, file_of(function), list, islice(given, MOST_EXAMPLES + 1))
    elif isinstance(given, tuple | list) and all(isinstance(x, tuple | list) for x in given):
        examples = given
    else:
        examples = [given]
    if not 1 <= len(examples) <= MOST_EXAMPLES:
        count = "too many" if examples else "no"
        raise LenetError(f"{name} gives {count} cases; give from 1 to {MOST_EXAMPLES}")
    for example in examples:
        if not isinstance(example, tuple | list):
            kind = type(example).__name__
            raise LenetError(f"{name} returns a {kind}; return a tuple, such as (x,)")
    return [_with_claims(function, example) for example in examples]


def _with_claims(f: Any, example: Sequence[Any]) -> Sequence[Any]:
    """In an example, a tensor without requires_grad is a constant only if backward gives None."""
    call = call_of(f, example)
    if call.direct and call.asked and call.skipped:
        with suppress(LenetError):
            trial = Trial(replace(call, asked=[*call.asked, *call.skipped]))
            found = trial.backward(trial.δ[0])
            return trial.leaves(frozen=[i for i in call.skipped if found[i] is None])
    return example


def _report(call: FlatCall, other: FlatCall | None = None) -> Report:
    """It raises if forward raises on these arguments. Whatever else goes wrong is a failure."""
    if not call.asked:
        raise LenetError(
            f"{name_of(call.f)} is given nothing to differentiate; give it a floating-point "
            "tensor that is not empty"
        )
    with isolated(call.arguments[call.asked[0]].device.type), ExitStack() as stack:
        for module in call.module.modules() if call.module is not None else ():
            stack.enter_context(mock.patch.dict(vars(module)))  # it may cache float64 tensors
        try:
            given = Trial(call)
        except LenetError as error:
            if error.__cause__:
                raise
            return Report(name_of(call.f), [], error=str(error))
        reference = None if other is None else reference_for(given, other)
        try:
            trial, rows = _first_derivatives(given, reference)
            if not failures(rows) and trial is not given:
                rows.append(as_given(given, trial))
            if not failures(rows):
                rows += _nearby(trial, reference)
            if not failures(rows):
                rows.append(second_derivatives(trial))
        except LenetError as error:
            return Report(given.name, [], error=str(error))
        if failures(rows) and not (call.direct or reference):
            rows = [*_culprits(given), *rows]
        return Report(given.name, [[*rows, *left_out(trial)]], trial.precision)


def _first_derivatives(given: Trial, reference: Reference | None) -> tuple[Trial, list[Verdict]]:
    """The trial in whose precision they were judged, and the rows."""
    trial = given
    if not reference and given.input_precision is not FLOAT64:
        with suppress(LenetError, TypeError):  # a device may have no float64
            wide = Trial(given.call, in_float64=True)
            wide.backward(wide.δ[0])
            trial = wide  # as both passes run in it
    rows = _gradients(trial, reference)
    if failures(rows) and trial is not given and not outputs_agree(given, trial):
        # A kernel that takes any memory for float32 does not raise in float64; it gives nonsense.
        rows = _gradients(trial := given, reference)
    if not failures(rows):
        rows += Uses(trial).rows()
    return trial, rows


def _nearby(trial: Trial, reference: Reference | None) -> list[Verdict]:
    """The user did not choose this point, so it fails only what is certainly wrong there."""
    call = trial.call
    if not (constants := constants_of(call)):
        return []
    rows: list[Verdict] = []
    for other_reading in (False, True):
        if not (moves := moves_near(trial, constants, other_reading)):
            break
        with suppress(LenetError):
            # Past a few entries, it is quicker to move them along directions.
            given = Trial(replace(moved(call, moves), most_entries=16), trial.in_float64)
            if other_reading and given.y.equal(trial.y):
                break  # forward takes -1 for 1, as a test of `mask == 0` does, so it is a mask
            there = reference and reference_for(given, moved(reference.trials[0].call, moves))
            rows = _first_derivatives(given, there)[1]
        if not failures(rows):
            break
    if wrong := [row for row in failures(rows) if not row.undecided]:
        names = [call.names[i] for i in constants if id(call.arguments[i]) in moves]
        where = f"with varied entries in {shorten(', '.join(names), 60, placeholder=' ...')}"
        return [
            replace(row, label=f"nearby: {row.label}", finding=f"{where}, {row.finding}")
            for row in wrong
        ]
    if failures(rows) or not rows:
        reason = "forward's domain, a kink or rounding prevents it; give tensors that vary"
        return [Verdict("nearby", SKIPPED, f"not checked off the constant tensors: {reason}")]
    return [Verdict("nearby", OK)]


def _gradients(trial: Trial, reference: Reference | None) -> list[Verdict]:
    forward = f"{trial.name}.forward"
    if trial.y.isnan().any() or len(trial.masked) == len(trial.y):
        raise LenetError(f"{forward} returns NaN or infinity; move the example into its domain")
    if trial.y.dist(trial.value()) > trial.precision.tolerance * trial.y.norm():
        raise LenetError(
            f"{forward} gives another output each time; keep no state between calls, and draw "
            "random numbers from the default generators, which are seeded"
        )
    with suppress(LenetError):  # if autograd refuses the gradients, `judge` will say why
        if trial.precision is FLOAT64 and drops_to_float32(trial):
            trial.precision = FLOAT32
    trial.precision = rounded_to(trial).allowing(trial.call.tolerance)
    remedy = "say so with ctx.mark_dirty, and return it; or work on a copy"
    rows = [
        Verdict("in place", FAILED, f"forward changes {trial.names[i]} unknown to autograd", remedy)
        for i in trial.unmarked
    ]
    if reference is None:
        return rows + judge(trial, Differences(trial, trial.δ).truth)
    rows += same_output(reference) + shared_functions(reference)
    return rows + judge(trial, reference.truth)


def _culprits(trial: Trial) -> Iterator[Verdict]:
    """The user's Functions that the call applies, each checked on the arguments that it got."""
    with applied_functions() as calls:
        trial.value()
    for function, arguments in dict(calls).items():
        if not function.__module__.startswith(("lenet.", "torch.")):
            with suppress(LenetError):
                call = replace(call_of(function, arguments), tolerance=trial.call.tolerance)
                report = _report(call)
                if report.error.startswith(f"{report.name}.backward"):
                    yield Verdict(function.__name__, FAILED, report.error)
                for row in failures(report.rows):
                    yield replace(row, label=f"{function.__name__}: {row.label}")
