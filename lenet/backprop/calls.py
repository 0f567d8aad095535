"""A Function's two passes, run by hand: what `Function.apply` does, less the graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Back = Callable[[Tensor], tuple[Any, ...]]


class Context:
    """The `ctx` in which a forward pass leaves things for its backward pass."""

    def __init__(self, inputs: tuple[Any, ...]) -> None:
        self.needs_input_grad = [torch.is_tensor(x) and x.is_floating_point() for x in inputs]

    def save_for_backward(self, *tensors: Tensor) -> None:
        self.saved_tensors = tensors


def run(function: Any, *inputs: Any) -> tuple[Tensor, Back]:
    """A Function's output, and its `back`: that takes δ, and returns a gradient for each input."""
    ctx = Context(inputs)
    if function.setup_context is torch.autograd.Function.setup_context:  # it has none of its own
        output = function.forward(ctx, *inputs)
    else:
        output = function.forward(*inputs)
        function.setup_context(ctx, inputs, output)

    def back(δ: Tensor) -> tuple[Any, ...]:
        gradients = function.backward(ctx, δ)
        return gradients if isinstance(gradients, tuple) else (gradients,)

    return output, back
