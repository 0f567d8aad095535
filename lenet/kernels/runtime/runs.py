"""Running a group of layers: fused runs of them, and plain ones in between."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from lenet.kernels import obstacles
from lenet.kernels.observer import Observer
from lenet.kernels.planning.fitting import settings
from lenet.kernels.planning.layer import GraphLayer, Layer, inputs, reach, reads
from lenet.kernels.planning.plan import SLOWER, make_plan, why_not
from lenet.kernels.runtime.check import find_difference
from lenet.kernels.runtime.function import Fused
from lenet.kernels.runtime.program import Mismatch

_PLAIN_TENSORS = {Tensor, nn.Parameter}
# `Fused.apply` without its Python wrapper, which is there for torch.func.
_apply: Any = super(torch.autograd.Function, Fused).apply  # type: ignore[misc]


def run_layers(
    group: object,
    layers: Sequence[Layer],
    values: list[Any],
    observer: Observer,
    callable_for: Callable[[Layer], Callable[..., Any]] = lambda layer: layer,
) -> None:
    """Append each layer's output to the inputs in `values`, or None once nothing will read it.

    The observer keeps the plans, under the name `group`.
    """
    start = len(values)

    def append(*outputs: Any) -> None:
        if len(values) > start and reach(layers[len(values) - start - 1]) == 1:
            values[-1] = None
        values.extend(outputs)

    while rest := layers[len(values) - start :]:
        x, length = values[-reads(rest[0])[0]], 1
        result: Tensor | str = obstacles.in_process() or obstacles.in_input(x)
        if not result:
            key = (group, len(rest), x.shape[1:], x.dtype)
            segment = observer.segments.get(key)
            if segment is None or not segment.is_current(rest):
                segment = observer.segments[key] = Segment(rest, x.shape[1:])
            length = segment.length
            result = segment.fuse(rest[:length], x, observer)
        if isinstance(result, str):
            for layer in rest[:length]:
                observer.unfused(layer, result)
                append(callable_for(layer)(*inputs(layer, values)))
        else:
            append(*[None] * (length - 1), result)


class Segment:
    """The plan for the first of some layers, and all that it was made from."""

    def __init__(self, layers: Sequence[Layer], shape: torch.Size) -> None:
        self.plan = make_plan(layers, shape)
        self.length = self.plan.length if self.plan else 1
        self.state = _state(layers[: self.length + 1])  # the next layer may come to fit
        self.reason = "" if self.plan else why_not(layers, shape)
        self.pays: Any = self.plan and cache(self.plan.pays)
        self.differences: dict[tuple[bool, ...], str] = {}  # by the gradients that are wanted

    def is_current(self, layers: Sequence[Layer]) -> bool:
        return self.state == _state(layers[: self.length + 1])

    def fuse(self, layers: Sequence[Layer], x: Tensor, observer: Observer) -> Tensor | str:
        """The output of the kernels, or the reason why they cannot run."""
        if not self.plan:
            return self.reason
        smallest = self.plan.smallest_batch
        if smallest is None or not (observer.any_batch or self.pays(x.shape[0])):
            return SLOWER
        tensors = self.plan.tensors_of(layers)
        if not _PLAIN_TENSORS.issuperset(map(type, tensors)):
            return "a weight here is not a plain tensor"
        wanted: tuple[bool, ...] = ()
        if torch.is_grad_enabled() and not torch.is_inference_mode_enabled():
            wanted = tuple([t.requires_grad for t in (x, *tensors)])
        try:
            if wanted not in self.differences:
                self.differences[wanted] = find_difference(self.plan, layers, x.dtype, wanted)
            if difference := self.differences[wanted]:
                observer.differs(layers, difference)
                return "the kernels and the layers differ"
            if any(wanted):
                y = _apply(self.plan, layers, x, *tensors)
            else:
                y = Fused.forward(None, self.plan, layers, x, *tensors)
        except Mismatch:
            if [t.shape for t in tensors] != self.plan.shapes:
                self.state = []  # plan afresh next time
            return "the input or a weight here is not contiguous, or they differ in type"
        observer.fused(layers, smallest)
        return y


def _state(layers: Sequence[Layer]) -> list[object]:
    if type(layers[0]) is GraphLayer:  # these are made afresh for each call
        return [settings(layer) for layer in layers]
    return [(layer, type(layer), obstacles.in_module(layer) or settings(layer)) for layer in layers]
