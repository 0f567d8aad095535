"""The forward pass of a twin's Sequential: fused runs of layers, and plain ones in between."""

from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from lenet.kernels import obstacles
from lenet.kernels.check import Difference, find_difference
from lenet.kernels.function import Fused
from lenet.kernels.job import Mismatch
from lenet.kernels.plan import SLOWER, make_plan, settings, why_not
from lenet.kernels.witness import Witness
from lenet.nn.sequence import is_chain

_PLAIN_TENSORS = {Tensor, nn.Parameter}
# `Fused.apply` without its Python wrapper, which is there for torch.func.
_apply: Any = super(torch.autograd.Function, Fused).apply  # type: ignore[misc]


class Segment:
    """The plan for the first of some layers, and all that it was made from."""

    def __init__(self, layers: list[nn.Module], shape: torch.Size) -> None:
        free = list(takewhile(lambda layer: not obstacles.in_module(layer), layers))
        self.plan = make_plan(free, shape)
        self.layers = layers[: self.plan.length if self.plan else 1]
        self.state = _state(layers[: len(self.layers) + 1])  # the next layer may come to fit
        self.reason = "" if self.plan else obstacles.in_module(layers[0]) or why_not(free[0], shape)
        self.differences: dict[tuple[bool, ...] | None, Difference | None] = {}

    def is_current(self, layers: list[nn.Module]) -> bool:
        return self.state == _state(layers[: len(self.layers) + 1])

    def fuse(self, x: Tensor, witness: Witness) -> Tensor | str:
        """The output of the kernels, or the reason why they cannot run."""
        if not self.plan:
            return self.reason
        smallest = self.plan.smallest_batch
        if smallest is None or not (witness.any_batch or self.plan.pays(x.shape[0])):
            return SLOWER
        tensors: list[Any] = [  # `getattr` alone takes ten times as long
            layer._parameters[name] if name in layer._parameters else getattr(layer, name)
            for layer, name in self.plan.tensors
        ]
        if not _PLAIN_TENSORS.issuperset(map(type, tensors)):
            return "a weight here is not a plain tensor"
        wanted = None
        if torch.is_grad_enabled() and not torch.is_inference_mode_enabled():
            trained = tuple([t.requires_grad for t in tensors])
            wanted = trained if x.requires_grad or any(trained) else None
        if wanted not in self.differences:
            self.differences[wanted] = find_difference(self.plan, self.layers, x.dtype, wanted)
        if difference := self.differences[wanted]:
            witness.differs(*difference)
            return "the kernels and the layers differ"
        try:
            if wanted is None:
                y = Fused.forward(None, self.plan, False, x, *tensors)
            else:
                y = _apply(self.plan, True, x, *tensors)
        except Mismatch:
            if [t.shape for t in tensors] != self.plan.shapes:
                self.state = []  # plan afresh next time
            return "the input or a weight here is not contiguous, or they differ in type"
        witness.fused(self.layers, smallest)
        return y


class Accelerated:
    def __init__(self, witness: Witness, twin_of: Callable[[nn.Module, Witness], Any]) -> None:
        self.witness, self.twin_of = witness, twin_of
        self.segments: dict[tuple[int, torch.Size, torch.dtype], Segment] = {}
        self.twins: dict[int, tuple[nn.Module, nn.Module]] = {}

    def __call__(self, model: nn.Sequential, x: Any) -> Any:
        layers, witness, position = _unnest(model), self.witness, 0
        while position < len(layers):
            rest = layers[position:]
            if reason := obstacles.in_process() or obstacles.in_input(x):
                x = self._call(position, rest[0], x, reason)
                position += 1
                continue
            key = (position, x.shape[1:], x.dtype)
            segment = self.segments.get(key)
            if segment is None or not segment.is_current(rest):
                segment = self.segments[key] = Segment(rest, x.shape[1:])
            y = segment.fuse(x, witness)
            if isinstance(y, str):
                for place, layer in enumerate(segment.layers, position):
                    x = self._call(place, layer, x, y)
            else:
                x = y
            position += len(segment.layers)
        return x

    def _call(self, position: int, layer: nn.Module, x: Any, reason: str) -> Any:
        """Run one layer, as its twin if it has Sequentials of its own."""
        self.witness.unfused(layer, reason)
        if position not in self.twins or self.twins[position][0] is not layer:
            self.twins[position] = layer, self.twin_of(layer, self.witness)
        return self.twins[position][1](x)


def _unnest(chain: Iterable[nn.Module]) -> list[nn.Module]:
    """Like `nn.steps`, but a Sequential with a hook stays whole, since it has to be called."""
    layers = []
    for child in chain:
        if isinstance(child, nn.Sequential) and is_chain(child) and not obstacles.in_module(child):
            layers += _unnest(child)
        else:
            layers.append(child)
    return layers


def _state(layers: Sequence[nn.Module]) -> list[tuple[object, ...]]:
    return [(m, type(m), obstacles.in_module(m) or settings(m)) for m in layers]
