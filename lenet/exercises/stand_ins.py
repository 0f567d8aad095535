"""Our layers, running a student's Functions in place of their own."""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from lenet import shipped
from lenet.checking.calls import differentiable, function_in, importing_from, is_float
from lenet.errors import LenetError
from lenet.exercises.examples import COVERS, finished, ours
from lenet.exercises.marking import mark_step
from lenet.exercises.marks import BLANK, FAILED, Mark, is_blank
from lenet.exercises.rules import ByHand
from lenet.exercises.sheets import tools_of
from lenet.exercises.steps import Added, Exercise, steps_at
from lenet.training.backends import step as backends
from lenet.user_code import call
from lenet.wording import command

AUTOGRAD_REFUSALS = ("returned an invalid gradient", "returned an incorrect number of gradients")


@contextmanager
def using(folder: str | os.PathLike[str]) -> Iterator["Student"]:
    """Inside, in every thread, our layers run the Functions of a folder of exercises.

    The compiled kernels stay out. A call runs our Function if no step covers it, or if its step
    is still blank.
    """
    student = Student(*steps_at(Path(folder)))
    with ExitStack() as stack:
        for function in {ours(step) for step in student.steps}:
            stack.enter_context(
                mock.patch.object(function, "apply", partial(student.apply, function))
            )
        shipped.announcement(shipped.edited())  # or a shortcut would report these patches as edits
        stack.enter_context(backends.imposing(student))
        stack.enter_context(importing_from(student.folder))
        try:
            yield student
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
        self.blank = {step for step in self.steps if _is_unwritten(folder / step.file)}
        self.needed: set[Exercise] = set()  # the steps that a call has come to
        self.functions: dict[Exercise, Any] = {}  # of those that are written

    def step_for(self, function: Any, *arguments: Any) -> Exercise | None:
        """The first that covers this call."""
        for step in self.steps:
            covers = COVERS.get(step.name, lambda *_: True)
            if step.module == function.__module__ and covers(*arguments):
                return step
        return None

    def apply(self, function: Any, *arguments: Any) -> Any:
        if step := self.step_for(function, *arguments):
            self.needed.add(step)
        if step is None or step in self.blank:
            return finished(function, *arguments)
        file = self.folder / step.file
        if step not in self.functions:
            self.functions[step] = _watched(function_in(file, step.function), step, file)
        what = f"{step.function}.forward"
        outputs = call(what, str(file), self.functions[step].apply, *arguments)
        if node := getattr(_first(outputs), "grad_fn", None):
            node.register_hook(partial(self._note_nan, step, arguments))
        return outputs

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

    def review(self, others: Set[Exercise] = frozenset()) -> list[Mark]:
        """Marks the steps that have been needed, says in `notes` whose code runs, and returns the
        failures. Unless one of them or of `others` is written, lenet's results would be taken for
        the student's, and so it raises."""
        marks = {
            step: Mark(step.file, BLANK) if step in self.blank else mark_step(step, self.folder)
            for step in self.steps
            if step in self.needed
        }
        self.blank |= {step for step in marks if marks[step].state == BLANK}  # with a gap left
        if not (steps := self.needed | others):
            raise LenetError(f"this network uses no step of {self.folder}; run it without them")
        if steps <= self.blank:
            first, *rest = sorted(step.file for step in steps)
            choice = f", or that of one of {', '.join(rest)}" if rest else ""
            raise LenetError(f"{self.folder / first} is still blank; write its backward{choice}")
        written = [step.file for step in marks if step not in self.blank]
        notes = [f"Steps in use: {', '.join(written) or 'none'}"]
        if blank := [step.file for step in marks if step in self.blank]:
            notes.append(f"Still blank, so lenet's own Functions run: {', '.join(blank)}")
        failed = [mark for mark in marks.values() if mark.state == FAILED]
        self.notes = notes + [f"In {mark.file}, {mark.finding}; {self.advice}" for mark in failed]
        return failed

    def faster(self, step: backends.Step) -> backends.Step:
        """Before any training, find the steps that the network and its loss need, and mark them."""
        self.needed, self.functions, self.fault = set(), {}, ""
        scores = step.network.trial()
        shape = (len(scores), 1) if scores.dim() == 3 else (len(scores),)  # a line has a text
        step.loss(scores, scores.new_zeros(shape, dtype=torch.long))
        for mark in self.review():
            if not mark.only_wrong:
                raise LenetError(f"{self.folder / mark.file}: {mark.finding}")
        return step


def _is_unwritten(file: Path) -> bool:
    """Whether its backward comes to the sheet's own `raise` before any `return`."""
    with suppress(OSError, SyntaxError, ValueError):  # loading the step will say what is wrong
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.FunctionDef) and node.name == "backward":
                before, gap, _ = ast.unparse(node).partition("\n    raise NotImplementedError")
                return bool(gap) and not re.search(r"\breturn\b", before)
    return False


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
        needed = {i for i, needs in enumerate(ctx.needs_input_grad) if needs}
        return tuple(gradient if i in needed else None for i, gradient in enumerate(found))

    return type(f"{step.file}:{step.function}", (theirs,), {"backward": staticmethod(backward)})
