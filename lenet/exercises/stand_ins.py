"""Our layers, running a student's Functions in place of their own."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from lenet.checking.calls import is_float
from lenet.checking.loading import function_in, importing_from
from lenet.checking.measure import differentiable
from lenet.errors import LenetError
from lenet.exercises.by_hand import ByHand
from lenet.exercises.examples import COVERS, ours
from lenet.exercises.marking import finished, mark_step
from lenet.exercises.marks import BLANK, FAILED, Mark, is_blank
from lenet.exercises.sheets import tools_of
from lenet.exercises.steps import Added, Exercise, steps_at
from lenet.kernels import obstacles
from lenet.training.backends import step as backends
from lenet.user_code import call
from lenet.wording import command

AUTOGRAD_REFUSALS = ("returned an invalid gradient", "returned an incorrect number of gradients")


@contextmanager
def using(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Inside, in every thread, our layers run the Functions of a folder of exercises.

    The compiled kernels stay out. A call that none of its steps covers runs our Function.
    """
    student = Student(*steps_at(Path(folder)))
    with ExitStack() as stack:
        for function in {ours(step) for step in student.steps}:
            stack.enter_context(
                mock.patch.object(function, "apply", partial(student.apply, function))
            )
        stack.enter_context(mock.patch.object(obstacles, "in_process", lambda: student.words))
        stack.enter_context(backends.imposing(student))
        stack.enter_context(importing_from(student.folder))
        try:
            yield
        except RuntimeError as error:
            if not any(words in str(error) for words in AUTOGRAD_REFUSALS):
                raise
            raise LenetError(f"{error}; {student.advice}") from error


class Student(backends.Backend):
    name = "exercises"

    def __init__(self, folder: Path, steps: Iterable[Exercise | Added]) -> None:
        self.folder = folder
        self.steps = [step for step in steps if isinstance(step, Exercise) and step.function]
        self.words = f"the Functions in {folder}"
        self.advice = f"{command('lenet', 'gradcheck', str(folder))} says more"
        self.functions: dict[Exercise, Any] = {}  # those that have been needed

    def apply(self, function: Any, *arguments: Any) -> Any:
        for step in self.steps:
            covers = COVERS.get(step.name, lambda *_: True)
            if step.module == function.__module__ and covers(*arguments):
                file = self.folder / step.file
                if step not in self.functions:
                    self.functions[step] = _watched(function_in(file, step.function), step, file)
                what = f"{step.function}.forward"
                outputs = call(what, str(file), self.functions[step].apply, *arguments)
                if node := getattr(_first(outputs), "grad_fn", None):
                    node.register_hook(partial(self._note_nan, step, arguments))
                return outputs
        return finished(function, *arguments)

    def _note_nan(self, step: Exercise, arguments: Any, gradients: Any, δ: Any) -> None:
        """Blames a backward only where ours is finite: at too high a rate, ours overflows too."""
        if self.fault or _finite(gradients) or not _finite([*arguments, *δ]):
            return
        leaves = [
            x.detach().requires_grad_(x.requires_grad) if is_float(x) else x for x in arguments
        ]
        with torch.enable_grad():
            y = _first(finished(ours(step), *leaves))
        if _finite(torch.autograd.grad(y, differentiable(leaves), δ[0], allow_unused=True)):
            self.fault = (
                f"{step.function}.backward in {self.folder / step.file} returned NaN or infinity: "
                "look for 0/0, log 0 or an overflow"
            )

    def marks(self) -> list[Mark]:
        """Of the steps that have been needed."""
        return [mark_step(step, self.folder) for step in self.steps if step in self.functions]

    def faster(self, step: backends.Step) -> backends.Step:
        """Before any training, find the steps that the network and its loss need, and mark them."""
        self.functions, self.fault = {}, ""
        scores = step.network.trial()
        shape = (len(scores), 1) if scores.dim() == 3 else (len(scores),)  # a line has a text
        step.loss(scores, scores.new_zeros(shape, dtype=torch.long))
        marks = self.marks()
        if blank := [mark.file for mark in marks if mark.state == BLANK]:
            others = f" (the network also needs {', '.join(blank[1:])})" * (len(blank) > 1)
            raise LenetError(f"{self.folder / blank[0]} is still blank; write its backward{others}")
        for mark in marks:
            if mark.state == FAILED and not mark.only_wrong:
                raise LenetError(f"{self.folder / mark.file}: {mark.finding}")
        self.notes = [
            f"Steps in use: {', '.join(mark.file for mark in marks) or 'none'}",
            *(f"In {m.file}, {m.finding}; {self.advice}" for m in marks if m.state == FAILED),
        ]
        return step


def _first(outputs: Any) -> Any:
    return outputs[0] if isinstance(outputs, tuple) else outputs


def _finite(values: Iterable[Any]) -> bool:
    return all(x.isfinite().all() for x in values if is_float(x))


def _watched(theirs: Any, step: Exercise, file: Path) -> Any:
    """The student's Function, refused if it borrows its backward."""

    def backward(ctx: Any, *δ: Any) -> Any:
        what = f"{step.function}.backward in {file}"
        try:
            with ByHand(tools_of(step), what):
                found = call(f"{step.function}.backward", str(file), theirs.backward, ctx, *δ)
        except LenetError as error:
            if is_blank(error):
                raise LenetError(f"{file} is still blank; write its backward") from None
            raise
        found = found if isinstance(found, tuple) else (found,)
        # A student may return a db where there is no bias, which autograd would refuse.
        needed = [*ctx.needs_input_grad, *[False] * len(found)]
        return tuple(g if needs else None for g, needs in zip(found, needed, strict=False))

    return type(f"{step.file}:{step.function}", (theirs,), {"backward": staticmethod(backward)})
