"""`lenet.gradcheck`: every check in its order, and the report of them."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.autograd import Function

from lenet.checking import second
from lenet.checking.calls import Call, call_of, is_function, name_of, reference_call
from lenet.checking.differences import Differences
from lenet.checking.loading import examples_of, isolated
from lenet.checking.trial import Trial, coarsest, flat
from lenet.checking.truth import (
    FLOAT64,
    PRECISIONS,
    Precision,
    by_reference,
    draws_for,
    precision_of,
)
from lenet.checking.uses import Uses, as_given, is_near
from lenet.checking.verdict import FAILED, NONE, OK, SKIPPED, WRONG, Row, judge, label_of, percent
from lenet.errors import LenetError

SECOND = {  # the worst first
    WRONG: ("wrong", "but its second derivatives are wrong"),
    NONE: ("refused", "but it has no second derivatives"),
    SKIPPED: ("unchecked", "but its second derivatives could not be checked"),
    OK: ("right", "and so do its second derivatives"),
}
UNMARKED = "say so with ctx.mark_dirty, and return it; or work on a copy"


@dataclass(frozen=True, repr=False)
class Report:
    """True if it passed. `str` gives all of it, and `repr` of a failure its first cause."""

    name: str
    examples: list[list[Row]]
    precision: Precision = FLOAT64
    error: str = ""  # why there was no gradient to judge

    def __bool__(self) -> bool:
        return self.passed

    @property
    def passed(self) -> bool:
        return not self.error and all(row.result != FAILED for row in self.rows)

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self.examples for row in rows]

    @property
    def second_derivatives(self) -> str | None:
        """One of "right", "wrong", "refused" and "unchecked"; None unless the first pass."""
        return self._second()[0] if self.passed else None

    @property
    def resolution(self) -> float:
        """The smallest relative error, throughout any one gradient, that would have shown."""
        return max((row.resolution for row in self.rows), default=0)

    @property
    def text(self) -> str:
        lines = []
        for number, rows in enumerate(self.examples, 1):
            lines += [f"example {number} of {len(self.examples)}"] * (len(self.examples) > 1)
            lines += table(rows)
        ending = f"{self.name} {'passes' if self else 'fails'}, in {self.precision.name}"
        if self and self.precision is not FLOAT64 and self.resolution:
            ending += f", where an error of {percent(self.resolution)} would have shown"
        return self.error or "\n".join(
            [*lines, f"{ending}, {self._second()[1]}" if self else ending]
        )

    def _second(self) -> tuple[str, str]:
        results = {row.result for row in self.rows if row.label == second.LABEL}
        return next(words for result, words in SECOND.items() if result in results)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        """pytest shows this in a failed assertion, and cuts out the middle of 240 characters."""
        for row in (row for row in self.rows if row.result == FAILED):
            words = ". ".join(filter(None, [row.cause, row.finding]))
            return textwrap.shorten(f"{self.name} fails, {row.label}: {words}", 240)
        return self.text

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.text)  # in a notebook


def gradcheck(f: Any, /, *args: Any, reference: Any = None, **kwargs: Any) -> Report:
    """Check the gradients of `f(*args, **kwargs)`. The report is false if they are wrong.

    f is a `torch.autograd.Function`, a Module with its parameters, a custom op or any callable.
    With no arguments, its `example()` gives them. The truth is finite differences, or else
    autograd's gradient of `reference`, which takes the same arguments.
    """
    wants_example = not (args or kwargs) and (is_function(f) or hasattr(f, "example"))
    with isolated():
        examples = (
            [_with_claims(f, example) for example in examples_of(f)] if wants_example else [args]
        )
    reports = []
    for number, example in enumerate(examples, 1):
        heading = f"example {number} of {len(examples)}: " * (len(examples) > 1)
        try:
            reports.append(report := _check(f, example, kwargs, reference))
        except LenetError as error:
            raise LenetError(f"{heading}{error}") from error.__cause__
        if report.error:
            return replace(report, error=heading + report.error)
    precision = max((report.precision for report in reports), key=lambda p: p.epsilon)
    return Report(report.name, [report.rows for report in reports], precision)


def table(rows: Sequence[Row]) -> list[str]:
    """Of the checks that are not about one input, only those that found something."""
    rows = [row for row in rows if row.position >= 0 or row.result not in (OK, SKIPPED)]
    lines, width = [], max((len(row.label) for row in rows), default=0)
    for row in rows:
        lines.append(f"{row.label:{width}}  {row.result:6}  {row.finding}")
        if row.cause:
            lines.append(f"{'':{width + 10}}{row.cause}")
    return lines


def _with_claims(f: Any, example: Sequence[Any]) -> Sequence[Any]:
    """In an example, a tensor without requires_grad is a constant only if backward gives it None."""
    call = call_of(f, example)
    if call.direct and call.asked and call.skipped:
        with suppress(LenetError):
            trial = Trial(replace(call, asked=[*call.asked, *call.skipped]))
            found = trial.backward(draws_for(trial)[0])
            return trial.leaves(frozen=[i for i in call.skipped if found[i] is None])
    return example


def _check(f: Any, args: Sequence[Any], kwargs: dict[str, Any], reference: Any) -> Report:
    """It raises if forward cannot run on these arguments. Whatever goes wrong later is a failure."""
    call = call_of(f, args, kwargs)
    if not call.asked:
        raise LenetError(
            f"{name_of(f)} is given nothing to differentiate; give it a floating-point tensor "
            "that is not empty"
        )
    if (dtype := coarsest([call.arguments[i] for i in call.asked])) not in PRECISIONS:
        raise LenetError(f"{dtype} is too coarse to check; give a wider dtype, and cast it inside")
    with isolated(call.arguments[call.asked[0]].device), ExitStack() as stack:
        for module in f.modules() if isinstance(f, torch.nn.Module) else ():
            stack.enter_context(mock.patch.dict(vars(module)))  # it may cache float64 tensors
        try:
            given = Trial(call)
        except LenetError as error:
            if not error.__cause__:
                return Report(name_of(f), [], error=str(error))
            if len(args) == 1 and isinstance(args[0], tuple):  # as torch's gradcheck takes them
                raise LenetError(f"{error}, or give the arguments one by one") from error.__cause__
            raise
        references = [] if reference is None else _references(reference, call, args, kwargs)
        try:
            rows, precision = _examine(given, references)
        except LenetError as error:
            return Report(given.name, [], error=str(error))
        if not (call.direct or references or Report(given.name, [rows])):
            rows = _culprits(given) + rows
    return Report(given.name, [rows], precision)


def _references(reference: Any, call: Call, args: Sequence[Any], kwargs: Any) -> list[Trial]:
    """In float64 and as given, so far as it runs in each."""
    other, trials = reference_call(reference, call, args, kwargs), []
    for in_float64 in (True, False):
        try:
            trials.append(Trial(other, in_float64))
        except (LenetError, TypeError) as error:  # a device may have no float64
            problem = error
    if not trials:
        raise LenetError(f"the reference: {problem}") from problem.__cause__
    return trials


def _examine(given: Trial, references: list[Trial]) -> tuple[list[Row], Precision]:
    trial = given if references else _in_float64(given)
    rows, δ, precision = _gradients(trial, references)
    if trial is not given and any(row.result == FAILED for row in rows):
        # A kernel that takes any memory for float32 does not raise; it gives nonsense.
        if not (given.is_random or is_near(given.y, trial.y, PRECISIONS[given.dtype])):
            rows, δ, precision = _gradients(trial := given, references)
    if all(row.result != FAILED for row in rows):
        rows += Uses(trial, δ, precision).rows()
        rows += [as_given(given, trial, δ)] if trial is not given else []
    if all(row.result != FAILED for row in rows):
        rows.append(second.second_derivatives(trial, δ[0], precision))
    return [*rows, *_left_out(trial)], precision


def _in_float64(given: Trial) -> Trial:
    """If both passes run in it."""
    if given.dtype != torch.float64:
        with suppress(LenetError, TypeError):  # a device may have no float64
            wide = Trial(given.call, in_float64=True)
            wide.backward(draws_for(wide)[0])
            return wide
    return given


def _gradients(trial: Trial, references: list[Trial]) -> tuple[list[Row], Tensor, Precision]:
    δ, precision = draws_for(trial), PRECISIONS[trial.dtype]
    if trial.y.isnan().any() or trial.masked.all():
        raise LenetError(
            f"{trial.name}.forward returns NaN or infinity; move the example into its domain"
        )
    if trial.y.dist(trial.value({})) > precision.tolerance * trial.y.norm():
        raise LenetError(
            f"{trial.name}.forward gives another output each time; keep no state between "
            "calls, and draw random numbers from torch, which is seeded"
        )
    with suppress(LenetError):  # if autograd refuses the gradients, `judge` will say why
        precision = precision_of(trial, δ[0])
    rows = [
        Row(
            "in place", FAILED, f"forward changes {trial.names[i]} behind autograd's back", UNMARKED
        )
        for i in trial.unmarked
    ]
    if not references:
        return (
            rows + judge(trial, δ, Differences(trial, δ, precision).truth, precision),
            δ,
            precision,
        )
    rows += _outputs(trial, references, precision)
    truths = by_reference(references, δ, precision, "the reference")
    return rows + judge(trial, δ, lambda i, _: truths[i], precision), δ, precision


def _outputs(trial: Trial, references: list[Trial], precision: Precision) -> list[Row]:
    """They must be the reference's, unless it can only be meant for its gradient: because the
    output is flat where the reference's moves, or is a negative multiple of it."""
    reference, y, true = references[0], trial.y, references[0].y
    shapes = [[tuple(y.shape) for y in each.outputs] for each in (trial, reference)]
    if shapes[0] != shapes[1] or len(y) != len(true):
        raise LenetError(
            f"{trial.name}.forward returns the shapes {shapes[0]}, and the reference {shapes[1]}"
        )
    lost = references[-1].y.sub(true).abs().nan_to_num(0).max()
    slack = (precision.tolerance + precision.negligible) * true.abs().max() + 2 * lost
    if (y - true).abs().max() <= slack and trial.masked.equal(reference.masked):
        return []
    nudged = {i: flat(trial.arguments[i]) * (1 - 2 * precision.step) for i in trial.asked}
    is_flat = (trial.value(nudged) == y)[reference.value(nudged) != true].double().mean() > 0.9
    factor = y @ true / (y @ y)
    finding = f"the output is up to {(y - true).abs().max():.3g} from the reference's"
    if (is_flat and y.any()) or (factor < 0 and (factor * y - true).abs().max() <= slack):
        return [Row("forward", SKIPPED, f"not checked: {finding}", position=0)]
    remedy = "if only its gradient is meant, let the reference return r + (y - r).detach()"
    return [Row("forward", FAILED, finding, f"mend forward; {remedy}")]


def _left_out(trial: Trial) -> Iterator[Row]:
    def row(label: str, reason: str) -> Row:
        return Row(label, SKIPPED, reason, position=0)

    for i in trial.call.skipped:
        reason = "it has no requires_grad" if trial.arguments[i].numel() else "it is empty"
        yield row(label_of(trial, i), f"a constant, not checked: {reason}")
    for x in trial.held:
        remedy = "give it as an argument, or give its Module"
        yield row(f"? {tuple(x.shape)}", f"not checked: {trial.name} holds it; {remedy}")
    for i in trial.asked:
        if count := int(trial.arguments[i].isinf().sum()):
            yield row(label_of(trial, i), f"not checked where it is infinite, at {count} entries")
    for k in trial.detached:
        yield row(f"output {k}", "not checked: it has no gradient")
    if count := int(trial.masked.sum()):
        yield row("output", f"not checked where it is infinite, at {count} entries")


def _culprits(trial: Trial) -> list[Row]:
    """The user's Functions that the call applies, each checked on the arguments that it got."""
    with applied_functions() as calls:
        trial.forward(trial.leaves())
    rows = []
    for function, arguments in {function: arguments for function, arguments, _ in calls}.items():
        if not function.__module__.startswith(("lenet.", "torch.")):
            with suppress(LenetError):
                report = _check(function, arguments, {}, None)
                failures = [row for row in report.rows if row.result == FAILED]
                rows += [replace(row, label=f"{report.name}: {row.label}") for row in failures]
    return rows


@contextmanager
def applied_functions() -> Iterator[list[tuple[Any, tuple[Any, ...], Any]]]:
    """Each Function that is applied inside, with its arguments and its output."""
    calls, apply = [], vars(Function)["apply"]

    def recording(function: Any, *arguments: Any, **kwargs: Any) -> Any:
        output = apply.__get__(None, function)(*arguments, **kwargs)
        calls.append((function, arguments, output))
        return output

    with mock.patch.object(Function, "apply", classmethod(recording)):
        yield calls
