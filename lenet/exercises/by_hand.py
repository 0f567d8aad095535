"""Tells a hand-written backward from a borrowed one, by watching the operations that run."""

import sys
from types import FrameType
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

from lenet.errors import LenetError
from lenet.exercises.sheets import tools_of
from lenet.exercises.source import PACKAGE
from lenet.exercises.steps import Step

BACKWARD_KERNELS = ("backward", "conv_transpose", "convolution_transpose", "unpool")


class Borrowed(LenetError):
    pass


class ByHand(TorchDispatchMode):
    """Raises on leaving, where no `except` of the student's can swallow it."""

    def __init__(self, step: Step, what: str) -> None:
        super().__init__()
        self.what, self.tools, self.borrowed = what, tools_of(step), ""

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
        """The outermost function of `lenet.functional` on the stack that is no tool of the step."""
        found = ""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not self.caller:
            if str(frame.f_globals.get("__name__")).startswith(PACKAGE):
                name = frame.f_code.co_qualname.partition(".")[0]
                found = found if name in self.tools else f"lenet's own {name}"
            frame = frame.f_back
        return found


def _kernel(op: Any, args: Any) -> str:
    name = op.__name__.partition(".")[0]
    if name in ("convolution", "_convolution") and args[6]:  # transposed
        name = "conv_transpose"
    return f"torch's backward kernel {name}" if any(k in name for k in BACKWARD_KERNELS) else ""
