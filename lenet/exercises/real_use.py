"""What training does to a Function, and the small examples in float64 do not."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lenet.checking.calls import file_of, is_float
from lenet.checking.trial import default_dtype
from lenet.errors import LenetError
from lenet.exercises.examples import EXAMPLES, finished, ours, transposed
from lenet.exercises.marks import Failure, are_wrong
from lenet.exercises.steps import Exercise
from lenet.user_code import call


class Situation(NamedTuple):
    cause: str  # of a failure that shows only here
    layout: Callable[[Tensor], Tensor] = torch.clone  # of the inputs
    δ_layout: Callable[[Tensor], Tensor] = torch.clone
    dtype: torch.dtype = torch.float64
    called_again: bool = False
    first_is_constant: bool = False


LAYOUT = "reshape() gives a copy of such a tensor, and view() raises; zeros_like keeps its layout"
SITUATIONS = {
    "in float32": Situation("make new tensors in the dtype of the inputs", dtype=torch.float32),
    "when the tensors are not contiguous": Situation(LAYOUT, transposed, transposed),
    "when delta is expanded, as after sum()": Situation(
        LAYOUT, δ_layout=lambda δ: δ.flatten()[0].expand_as(δ)
    ),
    "when forward has run again meanwhile": Situation(
        "keep what backward needs on ctx: every call shares a global", called_again=True
    ),
    "when the first input needs no gradient": Situation(
        "entry i of ctx.needs_input_grad is for input i", first_is_constant=True
    ),
}


def failures(step: Exercise, theirs: Any) -> Iterator[Failure]:
    """On the step's largest example. A step that fails only here may still be trained with."""
    arguments = max(EXAMPLES[step.name], key=lambda example: example[0].numel())
    for words, situation in SITUATIONS.items():
        right = _gradients(lambda *inputs: finished(ours(step), *inputs), arguments, situation)
        try:
            found = call("it", file_of(theirs), _gradients, theirs.apply, arguments, situation)
        except LenetError as error:
            yield Failure(f"{words}, {error}", {"this": situation.cause}, {}, only_wrong=True)
            continue
        names = step.blanks.split()[-len(right) :]  # the first may have been a constant
        pairs = zip(names, found, right, strict=True)
        if wrong := [name for name, one, true in pairs if not _near(one, true)]:
            causes = dict.fromkeys(wrong, situation.cause)
            yield Failure(f"{are_wrong(wrong)} {words}", causes, {}, only_wrong=True)


def _near(found: Tensor, right: Tensor) -> bool:
    """Loosely, for float32. The right one may cancel to 0, as a batch normalisation's dx can."""
    return bool((found - right).abs().max() <= 1e-3 * right.abs().max() + 1e-9)


def _gradients(apply: Any, arguments: Any, situation: Situation) -> tuple[Tensor, ...]:
    def copy(x: Tensor, factor: float) -> Tensor:
        values = x.detach() * factor if x.requires_grad else x
        return situation.layout(values.to(situation.dtype)).requires_grad_(x.requires_grad)

    inputs, others = ([copy(x, k) if is_float(x) else x for x in arguments] for k in (1, -0.5))
    leaves = [x for x in inputs if is_float(x) and x.requires_grad]
    if situation.first_is_constant and len(leaves) > 1:
        leaves.pop(0).requires_grad_(False)
    with default_dtype(situation.dtype):
        y = apply(*inputs)
        y = y[0] if isinstance(y, tuple) else y
        if situation.called_again:
            apply(*others)
        δ = situation.δ_layout(torch.arange(y.numel()).cos().add(0.5).view(y.shape))
        return torch.autograd.grad(y, leaves, δ, materialize_grads=True)
