"""Watching any network's forward pass as it is written: its tensors, and its random draws."""

import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode

from lenet.models.network import Network, evaluating
from lenet.models.wrapper import name_of, unwrapped
from lenet.modules import tensors_in
from lenet.user_code import own_line

TRACING = threading.Lock()  # the hooks would see another thread's pass too
RESHAPES = ("flatten", "reshape", "contiguous")  # these copy where no view will do


@dataclass(eq=False)
class Call:
    """One output of an innermost layer, or of an operation that a `forward` does between layers."""

    path: str  # such as c1.0, or block.add
    use: int  # 2 for the second call with this path
    kind: str  # the name of the class or the function
    layer: Module | None
    sources: list["Call"]  # those that made its inputs
    y: Tensor  # a copy, as later code may work in place
    rearranges: bool  # y is its input, at most in another shape
    δ: Tensor | None = None  # at y, once a backward pass has got there

    def keep(self, δ: Tensor | None) -> None:
        self.δ = δ if δ is None else δ.clone()  # the backward pass that gets it may overwrite it


def trace(network: Network, x: Tensor) -> tuple[list[Call], Tensor]:
    """The calls in eval mode, from the input's to the output's, and the output itself."""
    model, tracer, x = unwrapped(network), _Tracer(), x.clone()
    tracer.add("input", "Input", [], x)
    with TRACING, evaluating(network), ExitStack() as hooks:
        for path, layer in list(model.named_modules())[1:]:
            enter = partial(tracer.enter, path)  # a ScriptModule's own methods would refuse these
            hooks.enter_context(Module.register_forward_pre_hook(layer, enter, with_kwargs=True))
            hooks.enter_context(Module.register_forward_hook(layer, tracer.leave))
        with tracer:
            y = model(x)
    if not tracer.read(y):  # it was made out of our sight, as in TorchScript or NumPy
        tracer.add("forward", _class_of(model), tracer.read(x), y)
    return tracer.calls[: tracer.calls.index(tracer.makers[y]) + 1], y


class _Tracer(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.uses = Counter[str]()
        self.makers: dict[Tensor, Call] = {}  # the call that each tensor last came out of
        self.nodes: dict[Any, Call] = {}  # the same for each grad_fn
        self.paths = [""]  # of the modules that are running
        self.layer: Module | None = None  # the innermost layer, while one runs
        self.given: list[tuple[Tensor, int]] = []  # to that layer

    def enter(self, path: str, layer: Module, *arguments: object) -> None:
        parts = set(layer._modules.keys()) - {"parametrizations"}
        if self.layer is None and (not parts or isinstance(layer, torch.jit.ScriptModule)):
            with torch._C.DisableTorchFunction():
                self.given, self.layer = self.read(arguments), layer
        self.paths.append(path)

    def leave(self, layer: Module, _: object, y: object) -> object:
        path = self.paths.pop()
        if layer is self.layer:
            with torch._C.DisableTorchFunction():
                if isinstance(y, Tensor) and _is_view(y, self.given):
                    y = y.view_as(y)  # or all who read the input would seem to read an Identity
                self.add(path, _class_of(layer), self.given, y)
            self.layer = None
        return y

    def __torch_function__(
        self, function: Any, _: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        given = [] if self.layer is not None else self.read((args, kwargs))
        y = function(*args, **(kwargs or {}))
        in_a_function = self.nodes and not torch._C._is_fwd_grad_enabled()  # `read` finds it whole
        if given and not in_a_function:
            kind = getattr(function, "__name__", "function").strip("_")
            kind = function.__self__.__name__ if kind == "get" else kind  # a property, such as .T
            self.add(self.here(kind), kind, given, args[0] if kind == "setitem" else y)
        return y

    def here(self, kind: str) -> str:
        return f"{self.paths[-1]}.{kind}".lstrip(".")

    def read(self, nest: object) -> list[tuple[Tensor, int]]:
        """The tensors in it that come of the input, each with its count of changes in place."""
        for x in tensors_in(nest):
            # Neither the hooks nor this mode see an autograd.Function, but it leaves a grad_fn.
            if x.grad_fn and not (x in self.makers and x.grad_fn in self.nodes):
                kind = x.grad_fn.name().partition("Backward")[0].rpartition(":")[2]
                if sources := self.behind(x.grad_fn):
                    self.add(self.here(kind), kind, [], x)
                    self.calls[-1].sources = sources
        return [(x, x._version) for x in tensors_in(nest) if x in self.makers]

    def behind(self, last: Any) -> list[Call]:
        """The nearest calls in autograd's graph."""
        nodes = [last]
        for node in nodes:
            if node is last or node not in self.nodes:
                nodes += [one for one, _ in node.next_functions if one and one not in nodes]
        return list(dict.fromkeys(self.nodes[node] for node in nodes[1:] if node in self.nodes))

    def add(self, path: str, kind: str, given: list[tuple[Tensor, int]], outputs: object) -> None:
        sources = list(dict.fromkeys(self.makers[x] for x, _ in given))
        for y in tensors_in(outputs):
            self.uses[path] += 1
            rearranges = kind.lower() in RESHAPES or _is_view(y, given)
            call = Call(
                path, self.uses[path], kind, self.layer, sources, y.detach().clone(), rearranges
            )
            self.calls.append(call)
            self.makers[y] = call
            if y.grad_fn:
                self.nodes[y.grad_fn] = call
                y.register_hook(call.keep)


def _class_of(module: Module) -> str:
    return getattr(module, "original_name", type(module).__name__)  # a ScriptModule keeps it there


def _is_view(y: Tensor, given: list[tuple[Tensor, int]]) -> bool:
    """Whether y is the whole of an input, which has not been changed in place."""
    return any(
        (y is x or y._base is (x if x._base is None else x._base))
        and (y.numel(), y._version) == (x.numel(), version)
        for x, version in given
    )


def chance_in(network: Network) -> str:
    """What draws random numbers in eval mode, as F.dropout does unless it is told not to."""
    with torch.no_grad(), _Draws(network.example(0).device) as draws:
        network.trial()
    return draws.first


def warn_of_chance(network: Network) -> None:
    if culprit := chance_in(network):
        print(
            f"Warning: {culprit} is random in eval mode too, so {name_of(network)}'s answers "
            "are partly chance. For dropout, pass training=self.training",
            file=sys.stderr,
        )


class _Draws(TorchFunctionMode):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        module = torch if device.type == "cpu" else torch.get_device_module(device)
        self.state, self.first = module.get_rng_state, ""

    def __torch_function__(
        self, function: Callable[..., Any], _: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        before, result = self.state(), function(*args, **(kwargs or {}))
        if not (self.first or torch.equal(before, self.state())):
            self.first = f"{function.__name__} in {own_line(traceback.extract_stack())}"
        return result
