"""Tells a backward pass that was worked out from one that is borrowed or estimated."""

import sys
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

from lenet.errors import LenetError
from lenet.exercises.source import PACKAGES

BACKWARD_KERNELS = ("backward", "conv_transpose", "convolution_transpose", "unpool")
HUGE = 2.0**60  # and its square still fits a float32


class Borrowed(LenetError):
    pass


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
            raise Borrowed(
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
        raise Borrowed(
            f"{what} estimates the gradient by finite differences, which earns nothing; they "
            "check a backward pass, but are far too slow to be one, so derive the formula"
        )


def _kernel(op: Any, args: Any) -> str:
    name = op.__name__.partition(".")[0]
    if name in ("convolution", "_convolution") and args[6]:  # transposed
        name = "conv_transpose"
    return f"torch's backward kernel {name}" if any(k in name for k in BACKWARD_KERNELS) else ""
