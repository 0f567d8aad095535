"""Marking one step, in this process: the student's Function against ours, example by example."""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lenet.checking.calls import call_of
from lenet.checking.causes import is_gradient
from lenet.checking.loading import function_in, importing_from, in_float64
from lenet.checking.reference import Reference
from lenet.checking.report import Row, failures
from lenet.checking.trial import Trial
from lenet.checking.truth import truth_of
from lenet.checking.vectors import flat
from lenet.checking.verdict import judge
from lenet.errors import LenetError
from lenet.exercises.by_hand import Borrowed, ByHand
from lenet.exercises.examples import EXAMPLES, ours
from lenet.exercises.marks import BLANK, FAILED, OK, Mark
from lenet.exercises.steps import Step

MOST_PRINTED = 1000  # characters


class Printed(io.StringIO):
    """The start of what the student's code prints."""

    def write(self, text: str) -> int:
        super().write(text[: max(0, MOST_PRINTED - self.tell())])
        return len(text)

    def clear(self) -> None:
        self.truncate(self.seek(0))


def mark_step(step: Step, folder: Path) -> Mark:
    if not (file := folder / step.file).is_file():
        return Mark(step.file, FAILED, "the file is missing; `lenet exercises` writes it again")
    printed = Printed()
    with in_float64(), importing_from(folder), redirect_stdout(printed), redirect_stderr(printed):
        try:
            theirs = function_in(file, step.function)
            for arguments in EXAMPLES[step.name]:
                if failure := _failure(step, theirs, arguments, printed):
                    return failure
        except LenetError as error:
            return (
                Mark(step.file, BLANK) if is_blank(error) else Mark(step.file, FAILED, str(error))
            )
    return Mark(step.file, OK)


def is_blank(error: LenetError) -> bool:
    """A blank step raises a bare NotImplementedError; torch's own have a message."""
    return isinstance(error.__cause__, NotImplementedError) and not error.__cause__.args


def finished(function: Any, *arguments: Any) -> Any:
    """Applies a Function of ours, even while a student's stands in for it."""
    return super(function, function).apply(*arguments)


def _failure(step: Step, theirs: Any, arguments: tuple[Any, ...], printed: Printed) -> Mark | None:
    right = Trial(call_of(partial(finished, ours(step)), arguments), first_output=True)
    trial = Trial(call_of(theirs, arguments), first_output=True, watch=partial(ByHand, step))
    trial.precision = right.precision
    if trial.outputs[0].shape != right.outputs[0].shape or not trial.y.allclose(right.y):
        raise LenetError("forward has been changed, and gives another output; put it back")
    try:
        wrong = failures(judge(trial, Reference(trial, [right], "lenet").truth, ours(step)))
    except LenetError as error:
        if isinstance(error, Borrowed) or is_blank(error):
            raise
        finding, wrong = str(error), []
    else:
        if not wrong:
            return None
        finding = _finding(trial, wrong)

    δ, answers = _simplest_failure(trial, right, [v.position for v in wrong], printed)
    shown = {**dict(zip(trial.names, arguments, strict=True)), "delta": trial.split(δ)[0]}
    causes = [
        f"Likely cause for {_gradients(trial, [v for v in wrong if v.cause == cause])}: {cause}"
        for cause in dict.fromkeys(verdict.cause for verdict in wrong if verdict.cause)
    ]
    details = [*causes, "The smallest example that fails:", *_table(shown | answers)]
    if text := printed.getvalue():
        details += ["On it, your code printed:", *(f"  {line}" for line in text.splitlines())]
    only_wrong = bool(wrong) and not any(verdict.no_gradient for verdict in wrong)
    return Mark(step.file, FAILED, finding, details, only_wrong)


def _finding(trial: Trial, wrong: list[Row]) -> str:
    for verdict in wrong:
        if verdict.no_gradient:
            return verdict.finding
    return f"{_gradients(trial, wrong)} {'is' if len(wrong) == 1 else 'are'} wrong"


def _gradients(trial: Trial, verdicts: list[Row]) -> str:
    *others, last = (f"d{trial.names[verdict.position]}" for verdict in verdicts)
    return f"{', '.join(others)} and {last}" if others else last


def _simplest_failure(
    trial: Trial, right: Trial, positions: list[int], printed: Printed
) -> tuple[Tensor, dict[str, Any]]:
    """The simplest δ on which all these gradients are wrong, and both answers for each."""
    for δ in _simple_δs(len(right.y)):
        printed.clear()
        true = right.backward(δ)
        try:
            returned = trial.backward(δ)
        except LenetError:
            return δ, {f"right d{trial.names[i]}": true[i] for i in positions}
        answers = {}
        for i in positions:
            answers[f"your d{trial.names[i]}"] = returned[i]
            answers[f"right d{trial.names[i]}"] = true[i]
        truths = {i: truth_of("lenet", flat(true[i])[None], 0, right.precision) for i in positions}
        if positions and not any(is_gradient(returned[i], true[i], truths[i]) for i in positions):
            break
    return δ, answers


def _simple_δs(size: int) -> Iterator[Tensor]:
    yield from torch.eye(size)[:4]
    yield -torch.eye(size)[0]
    yield torch.arange(1.0, size + 1)
    yield (torch.arange(size) + 2.0) * (-1) ** torch.arange(1, size + 1)


def _table(values: dict[str, Any]) -> list[str]:
    labels = [
        f"{name} {tuple(value.shape)}" if isinstance(value, Tensor) else name
        for name, value in values.items()
    ]
    width, lines = max(map(len, labels)), []
    for label, value in zip(labels, values.values(), strict=True):
        first, *rest = _written(value).splitlines()
        lines.append(f"  {label:{width}} = {first}")
        lines += [f"  {'':{width}}   {line}" for line in rest if line]
    return lines


def _written(value: Any) -> str:
    if not isinstance(value, Tensor):
        return repr(value)[:200] or " "
    array = value.detach().to_dense().double().numpy().round(12) + 0  # no -0
    width = max((len(f"{entry:.6g}") for entry in array.flat), default=0)
    return np.array2string(array, 200, formatter={"all": lambda entry: f"{entry:{width}.6g}"})
