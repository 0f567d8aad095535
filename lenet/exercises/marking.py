"""Marking one step, in this process: the student's Function against ours, example by example."""

import faulthandler
import io
import json
import os
import pickle
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lenet.checking.calls import call_of, function_in, importing_from
from lenet.checking.causes import is_gradient
from lenet.checking.check import examples_of
from lenet.checking.differences import Differences
from lenet.checking.precision import drops_to_float32
from lenet.checking.reference import Reference
from lenet.checking.report import Verdict, failures
from lenet.checking.trial import Trial, default_dtype, isolated
from lenet.checking.vectors import FLOAT32, flat, size_of, truth_of
from lenet.checking.verdict import KnownMistakes, Source, judge
from lenet.errors import LenetError
from lenet.exercises import networks
from lenet.exercises.examples import EXAMPLES, finished, ours
from lenet.exercises.marks import BLANK, FAILED, OK, Failure, Mark, are_wrong, is_blank, listed
from lenet.exercises.mistakes import UsualMistakes
from lenet.exercises.rules import ByHand, Refused, failures_in_use, refuse_differences
from lenet.exercises.sheets import tools_of
from lenet.exercises.steps import Added, Exercise

MOST_PRINTED = 1000  # characters


class Printed(io.StringIO):
    """The start of what the student's code prints."""

    def write(self, text: str) -> int:
        super().write(text[: max(0, MOST_PRINTED - self.tell())])
        return len(text)

    def clear(self) -> None:
        self.truncate(self.seek(0))


def mark_step(step: Exercise | Added, folder: Path) -> Mark:
    if not (file := folder / step.file).is_file():
        return Mark(step.file, FAILED, "the file is missing; `lenet exercises` writes it again")
    printed = Printed()
    with (
        default_dtype(torch.float64),
        isolated(),
        importing_from(folder),
        redirect_stdout(printed),
        redirect_stderr(printed),
    ):
        try:
            for failure in _examples(step, file, printed):
                if failure:
                    return _failed(step, failure, printed.getvalue())
                printed.clear()
        except LenetError as error:
            if is_blank(error):
                gap = str(error).partition(" ")[0]  # the function that raised
                is_later = gap in step.blanks.split()[1:]
                return Mark(step.file, BLANK, f"{gap} is still to be written" if is_later else "")
            return Mark(step.file, FAILED, str(error))
    return Mark(step.file, OK)


def _examples(step: Exercise | Added, file: Path, printed: Printed) -> Iterator[Failure | None]:
    """For each example in turn, its failure or None."""
    if isinstance(step, Added):
        theirs = function_in(file, step.function)
        with importing_from(step.origin.parent):
            teachers = function_in(step.origin, step.function)
            examples = examples_of(teachers)
        yield from (_by_differences(theirs, teachers, arguments) for arguments in examples)
    elif step.function:
        theirs = function_in(file, step.function)
        yield from (_by_ours(step, theirs, arguments, printed) for arguments in EXAMPLES[step.name])
        yield from failures_in_use(step, theirs)
    else:
        yield from networks.examples(step, file)


def _by_ours(step: Exercise, theirs: Any, arguments: Any, printed: Printed) -> Failure | None:
    right = Trial(call_of(partial(finished, ours(step)), arguments), first_output=True)
    watch = partial(ByHand, tools_of(step))
    trial = Trial(call_of(theirs, arguments), first_output=True, watch=watch)
    known = UsualMistakes(ours(step), trial)
    try:
        wrong = _wrong(trial, right, Reference(trial, [right], "lenet").truth, known)
        fault = next((row.finding for row in wrong if row.no_gradient), "")
    except LenetError as error:
        if isinstance(error, Refused) or is_blank(error):
            raise
        wrong, fault = [], str(error)
    if not (wrong or fault):
        return None
    δ, answers = _simplest_failure(trial, right, [row.position for row in wrong], printed)
    shown = {**dict(zip(trial.names, arguments, strict=True)), "delta": trial.split(δ)[0]}
    causes = _causes(trial, wrong)
    return Failure(fault or are_wrong(list(causes)), causes, shown | answers, only_wrong=not fault)


def _by_differences(theirs: Any, teachers: Any, arguments: Any) -> Failure | None:
    """Only the teacher's forward pass runs, so the answer need not be where the marking is."""
    right = Trial(call_of(teachers, arguments), in_float64=True)
    trial = Trial(call_of(theirs, arguments), in_float64=True, watch=partial(ByHand, ()))
    with suppress(LenetError):  # `judge` will say what is wrong
        trial.backward(trial.δ[0])  # watched, before the passes that are too many to watch
        if drops_to_float32(right):
            right.precision = FLOAT32
    wrong = _wrong(trial, right, Differences(right, right.δ).truth)
    findings = "; ".join(row.finding for row in wrong)
    return Failure(findings, _causes(trial, wrong), {}) if wrong else None


def _wrong(
    trial: Trial, right: Trial, truth: Source, known: KnownMistakes | None = None
) -> list[Verdict]:
    trial.precision = right.precision
    shapes = [[y.shape for y in each.outputs] for each in (trial, right)]
    if shapes[0] != shapes[1] or not trial.y.allclose(right.y):
        raise Refused("forward has been changed, and gives another output; put it back")
    wrong = failures(judge(trial, truth, known))
    if all(row.error < 0.01 for row in wrong):  # an estimate is at least nearly right

        def scaled(factor: float) -> dict[int, Tensor]:
            return {i: flat(right.arguments[i]) * factor for i in right.asked}

        def gradient(factor: float) -> Tensor:
            leaves = trial.leaves(scaled(factor))
            return flat(*trial.gradients(trial.split(trial.δ[0] * factor), leaves).values())

        size, what = size_of(torch.cat([*scaled(1).values()])), f"{trial.name}.backward"
        refuse_differences(what, lambda factor: right.value(scaled(factor)), gradient, size)
    return wrong


def _causes(trial: Trial, wrong: list[Verdict]) -> dict[str, str]:
    return {f"d{trial.names[row.position]}": row.cause for row in wrong}


def _failed(step: Exercise | Added, failure: Failure, printed: str) -> Mark:
    causes, details = failure.causes, []
    for cause in dict.fromkeys(filter(None, causes.values())):
        names = listed([name for name in causes if causes[name] == cause])
        details.append(f"Likely cause for {names}: {cause}")
    if failure.shown:
        details += ["The smallest example that fails:", *_table(failure.shown)]
    if printed:
        details += ["On it, your code printed:", *(f"  {line}" for line in printed.splitlines())]
    return Mark(step.file, FAILED, failure.finding, details, failure.only_wrong)


def _simplest_failure(
    trial: Trial, right: Trial, positions: list[int], printed: Printed
) -> tuple[Tensor, dict[str, Any]]:
    """The simplest δ on which all these gradients are wrong, and both answers for each."""
    units, rising = torch.eye(len(right.y)), torch.arange(1.0, len(right.y) + 1)
    for δ in [*units[:4], -units[0], rising, (rising + 1) * (-1) ** rising]:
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


def _table(values: dict[str, Any]) -> list[str]:
    labels = [_label(name, value) for name, value in values.items()]
    width, lines = max(map(len, labels)), []
    for label, value in zip(labels, values.values(), strict=True):
        first, *rest = _written(value).splitlines()
        lines.append(f"  {label:{width}} = {first}")
        lines += [f"  {'':{width}}   {line}" for line in rest if line]
    return lines


def _label(name: str, value: Any) -> str:
    """μ is spelt mu, since not every terminal has Greek."""
    name = name if name.isascii() else unicodedata.name(name[0]).split()[-1].lower()
    return f"{name} {tuple(value.shape)}" if isinstance(value, Tensor) and value.dim() else name


def _written(value: Any) -> str:
    if not isinstance(value, Tensor):
        return (value if isinstance(value, str) else repr(value))[:200] or " "
    array = value.detach().to_dense().double().numpy().round(12) + 0  # no -0
    width = max((len(f"{entry:.6g}") for entry in array.flat), default=0)
    return np.array2string(array, 200, formatter={"all": lambda entry: f"{entry:{width}.6g}"})


def main(folder: str, results: str, stack: str, seconds: str) -> None:
    """The process that `marks.py` starts. It writes each mark as a line of JSON."""
    import_module("torch.fx.experimental.symbolic_shapes")  # or autograd would, in a step's time
    steps = pickle.load(sys.stdin.buffer)
    sys.dont_write_bytecode = True  # into the student's folder, where it could go stale
    torch.set_num_threads(1)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    with Path(stack).open("w") as dump, Path(results).open("w", encoding="ascii") as marks:
        faulthandler.enable(dump)
        for step in steps:
            # Its timer is a thread in C, so it works on every system and needs no GIL.
            faulthandler.dump_traceback_later(float(seconds), file=dump, exit=True)
            print(json.dumps(asdict(mark_step(step, Path(folder)))), file=marks, flush=True)
    os._exit(0)  # without waiting for a thread that a student has started


if __name__ == "__main__":
    main(*sys.argv[1:])
