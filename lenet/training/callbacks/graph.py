"""A network's graph for TensorBoard, found by watching which tensor goes where in a forward pass.

A node is an innermost layer, or an operation that a `forward` does between its layers.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from tensorboard.compat.proto.graph_pb2 import GraphDef
from torch import Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode

from lenet.kernels.report import undone
from lenet.models import Network
from lenet.models.wrapper import unwrapped


@torch.no_grad()
def graph_of(network: Network) -> GraphDef:
    model, x, observer = unwrapped(network), network.example(), _Observer()
    observer.add("input", "Input", (), x)
    with undone(network, x.device), ExitStack() as hooks:
        for path, layer in list(model.eval().named_modules())[1:]:
            if not isinstance(layer, torch.jit.ScriptModule):  # which takes no hooks
                hooks.enter_context(layer.register_forward_pre_hook(partial(observer.enter, path)))
                hooks.enter_context(layer.register_forward_hook(observer.leave, with_kwargs=True))
        with observer:
            y = model(x)
    observer.add("scores", "Output", y, y)
    return observer.graph


class _Observer(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.graph, self.names = GraphDef(), set[str]()
        self.graph.versions.producer = 22  # TensorBoard takes an earlier version for an error
        self.makers: dict[Tensor, str] = {}  # the node that each tensor last came out of
        self.paths = [""]  # of the modules that are running
        self.layer: Module | None = None  # the innermost layer, while one runs

    def enter(self, path: str, layer: Module, _: object) -> None:
        self.paths.append(path.replace(".", "/"))
        if self.layer is None and not layer._modules.keys() - {"parametrizations"}:
            self.layer = layer

    def leave(self, layer: Module, arguments: object, keywords: object, y: object) -> None:
        path = self.paths.pop()
        if layer is self.layer:
            kind = type(layer).__name__
            name = f"{path}_{kind}" if path.rpartition("/")[2].isdigit() else path
            self.add(name, kind, (arguments, keywords), y, layer.extra_repr())
            self.layer = None

    def __torch_function__(
        self, function: Callable[..., Any], _: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        y = function(*args, **(kwargs or {}))
        if self.layer is None and any(t in self.makers for t in _tensors((args, kwargs))):
            kind = getattr(function, "__name__", "function").strip("_")
            changed = args[0] if kind == "setitem" else y
            self.add(f"{self.paths[-1]}/{kind}".lstrip("/"), kind, (args, kwargs), changed)
        return y

    def add(self, name: str, kind: str, inputs: object, outputs: object, about: str = "") -> None:
        if not (tensors := list(_tensors(outputs))):
            return
        stem, uses = name, 1
        while name in self.names:
            name = f"{stem}_{(uses := uses + 1)}"
        self.names.add(name)
        sources = [self.makers[t] for t in _tensors(inputs) if t in self.makers]
        node = self.graph.node.add(name=name, op=kind, input=dict.fromkeys(sources))
        node.attr["settings"].s = about.encode()
        for number, tensor in enumerate(tensors):
            with torch._C.DisableTorchFunction():
                sizes = list(tensor.shape)
            shape = node.attr["_output_shapes"].list.shape.add()
            for axis, size in enumerate(sizes):
                shape.dim.add(size=-1 if (axis, size) == (0, 2) else size)  # any size of batch
            self.makers[tensor] = f"{name}:{number}" if number else name


def _tensors(nest: object) -> Iterator[Tensor]:
    if isinstance(nest, Tensor):
        yield nest
    elif isinstance(nest, tuple | list | dict):
        for part in nest.values() if isinstance(nest, dict) else nest:
            yield from _tensors(part)
