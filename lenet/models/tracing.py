"""Watching the layers of any network as it runs."""

import threading
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import Module

from lenet.models.network import Network, evaluating
from lenet.models.wrapper import unwrapped

TRACING = threading.Lock()  # the hooks would see another thread's pass too


class Call(NamedTuple):
    name: str  # the layer's path, such as c1.0
    layer: Module | None  # None for whatever a `forward` computes between two layers
    x: Tensor
    y: Tensor


def trace(network: Network, x: Tensor) -> list[Call]:
    """The calls of the innermost layers in eval mode, in order. The last y is the output."""
    calls = [Call("input", None, x, x)]
    # Layers and the code between them get copies, since they may work in place.
    copies, inputs = [x.clone()], []

    def bridge(x: Tensor) -> None:
        if x is not copies[-1] or x._version:
            calls.append(Call(f"after {calls[-1].name}", None, calls[-1].y, x))

    def enter(_: Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        inputs.append(arguments[0] if arguments and isinstance(arguments[0], Tensor) else None)
        if inputs[-1] is None:
            return arguments
        bridge(arguments[0])
        return arguments[0].clone(), *arguments[1:]

    def leave(name: str, layer: Module, _: Any, y: Any) -> Any:
        if (x := inputs.pop()) is None or not isinstance(y, Tensor):
            return y
        calls.append(Call(name, layer, x, y))
        copies.append(y.clone())
        return copies[-1]

    with TRACING, evaluating(network), ExitStack() as hooks:
        for name, layer in unwrapped(network).named_modules():
            if not layer._modules:
                hooks.enter_context(layer.register_forward_pre_hook(enter))
                hooks.enter_context(layer.register_forward_hook(partial(leave, name)))
        bridge(network(copies[0]))
    return calls[1:]
