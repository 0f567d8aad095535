"""Why a step with the right numbers may still fail: its backward pass is borrowed or estimated, or
it breaks on what training brings and the small examples in float64 do not."""

import sys
from collections.abc import Callable, Collection, Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

from lenet.checking.calls import file_of, is_float
from lenet.checking.trial import default_dtype
from lenet.errors import LenetError
from lenet.exercises.examples import EXAMPLES, agrees, finished, ours, transposed
from lenet.exercises.marks import Failure, are_wrong
from lenet.exercises.source import PACKAGES
from lenet.exercises.steps import Exercise
from lenet.user_code import call

BACKWARD_KERNELS = ("backward", "conv_transpose", "convolution_transpose", "unpool")
HUGE = 2.0**60  # and its square still fits a float32


class Refused(LenetError):
    """The step earns nothing, whatever its numbers are."""


class ByHand(TorchDispatchMode):
    """Watches the operations that run. It raises on leaving, where no `except` of the
    student's can swallow it."""

    def __init__(self, tools: Collection[str], what: str) -> None:
        super().__init__()
        self.what, self.tools, self.borrowed = what, tools, ""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler, which takes over a second

    def __enter__(self) -> "ByHand":
        self.caller = sys._getframe(1)
        self.task, self.recording = torch._C._current_graph_task_id(), torch.is_grad_enabled()
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        del self.caller
        if self.borrowed:
            raise Refused(
                f"{self.what} calls {self.borrowed}, which earns nothing; work the gradient out "
                "with forward operations, such as @, sum and F.conv2d"
            )

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.borrowed = self.borrowed or self._lenet() or self._autograd() or _kernel(op, args)
        return op(*args, **(kwargs or {}))

    def _autograd(self) -> str:
        nested = torch._C._current_graph_task_id() != self.task
        switched_on = torch.is_grad_enabled() and not self.recording
        return "autograd" if nested or switched_on or forward_ad._current_level >= 0 else ""

    def _lenet(self) -> str:
        """Whether one of our answers is on the stack, other than a tool of the step."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not self.caller:
            is_ours = str(frame.f_globals.get("__name__")).startswith(PACKAGES)
            if is_ours and frame.f_code.co_qualname.partition(".")[0] not in self.tools:
                return "lenet's finished code"
            frame = frame.f_back
        return ""


def refuse_differences(
    what: str, value: Callable[[float], Tensor], gradient: Callable[[float], Tensor], size: float
) -> None:
    """Finite differences divide rounding errors by their step, which no formula does. So as the
    inputs creep along, their result jitters, in whatever library they were written.

    `value` and `gradient` run the two passes, flat, on the inputs times a factor. `size` is the
    largest of those inputs.
    """
    # On a polynomial, such as a linear layer, a long step does no harm and hides the jitter. But
    # there the inputs may grow until any step is short.
    ray = torch.stack([value(factor) for factor in (1, 2, 3, 4, 5)])
    is_polynomial = ray.diff(4, dim=0).norm() <= 1e-12 * ray.norm()
    start = max(1, 1e4 / size) if is_polynomial else 1

    def jitter(run: Callable[[float], Tensor], floor: float) -> float:
        samples = torch.stack([run(start * (1 + k * 2e-14)) for k in (1, 2, 3)])
        return float(samples.diff(2, dim=0).abs().max() / (samples.abs().max() + floor))

    # A layer that only selects, as a rectifier does, rounds every input alike. Huge ones swallow
    # the step altogether.
    vanishes = (
        (value(HUGE) / HUGE).allclose(ray[0]) and gradient(start).any() and not gradient(HUGE).any()
    )
    if vanishes or jitter(gradient, 1) > 1e-14 * max(1, size) + 30 * jitter(value, 1e-300):
        raise Refused(
            f"{what} estimates the gradient by finite differences, which earns nothing; they "
            "check a backward pass, but are far too slow to be one, so derive the formula"
        )


def _kernel(op: Any, args: Any) -> str:
    name = op.__name__.partition(".")[0]
    if name in ("convolution", "_convolution") and args[6]:  # transposed
        name = "conv_transpose"
    return f"torch's backward kernel {name}" if any(k in name for k in BACKWARD_KERNELS) else ""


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


def failures_in_use(step: Exercise, theirs: Any) -> Iterator[Failure]:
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
        if wrong := [name for name, one, true in pairs if not agrees(one, true, 1e-3)]:
            causes = dict.fromkeys(wrong, situation.cause)
            yield Failure(f"{are_wrong(wrong)} {words}", causes, {}, only_wrong=True)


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
