"""Turning a run of layers into stages, and deciding where the run ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from math import inf, prod
from typing import Any, NamedTuple

from torch import Tensor

from lenet.kernels.native import stage as kinds
from lenet.kernels.native.stage import Stage
from lenet.kernels.planning.costs import FULL_BATCH, Cost, suits_winograd, too_wide
from lenet.kernels.planning.draft import Draft, Shape, list_windows
from lenet.kernels.planning.fitting import Unfit, fit
from lenet.kernels.planning.layer import Layer, is_ours, reach, reads

# A run's input and its stages' outputs for one sample, in numbers. This bounds a block's memory.
LARGEST_RUN = 1 << 22
INPUT = -1  # the value that a run is given

SLOWER = "torch's own op is faster here"
_POOLS = (kinds.AVERAGE, kinds.MAXIMUM)


@dataclass(frozen=True)
class Plan:
    """How to run `length` layers on samples of one shape. It holds neither layers nor tensors."""

    in_shape: Shape
    out_shape: Shape
    length: int
    cost: Cost
    stages: list[Draft]
    tensors: list[tuple[int, str]]  # a layer's position, and a name
    shapes: list[Shape]  # of those tensors
    programs: dict[object, Any] = field(default_factory=dict)  # see runtime/program.py

    def tensors_of(self, layers: Sequence[Layer]) -> list[Tensor]:
        return [  # `getattr` alone takes ten times as long
            own[name] if name in (own := layers[at]._parameters) else getattr(layers[at], name)
            for at, name in self.tensors
        ]

    def pays(self, samples: int) -> bool:
        """Whether it is faster than its layers on a batch of this size."""
        return self.cost.pays(samples, prod(self.in_shape) + prod(self.out_shape))

    @cached_property
    def smallest_batch(self) -> int | None:
        """The first size at which it pays; None unless it pays on full batches."""
        return next(filter(self.pays, count(1))) if self.pays(FULL_BATCH) else None

    @cached_property
    def dropouts(self) -> list[Draft]:
        return [stage for stage in self.stages if stage.kind == kinds.DROPOUT]

    @cached_property
    def batch_norms(self) -> list[Draft]:
        """The stages that need the whole batch."""
        return [stage for stage in self.stages if stage.kind == kinds.BATCH_NORM]


class Accepted(NamedTuple):
    """A layer that may join a run. A value is named by the position of the layer that made it."""

    drafts: list[Draft]
    reads: tuple[int, ...]
    reads_last: bool  # whether no later layer reads its first input
    output: int  # a layer that computes nothing, such as Flatten, passes on its input's value
    out_shape: Shape


def make_plan(layers: Sequence[Layer], shape: Shape) -> Plan | None:
    """A plan for as many of the first layers as fit and leave a single result, if any do."""
    run, _ = _choose_run(layers, tuple(shape))
    cost, stages = Cost(), list[Draft]()
    numbers = {INPUT: 0}  # of the values, as the stages count them
    for position, layer in enumerate(run):
        cost.add(layers[position], layer.drafts)
        value, *others = (numbers[source] for source in layer.reads)
        for stage in layer.drafts:
            stage.position, stage.reads = position, (value, *others)
            is_only_reader = layer.reads_last or stage is not layer.drafts[0]
            _join(stages, stage, is_only_reader and stage.reads == (len(stages),))
            value = len(stages)
        numbers[layer.output] = value
    if not stages:
        return None
    tensors: list[tuple[int, str]] = []
    for stage in stages:
        _finish(stage, tensors)
    shapes = [getattr(layers[position], name).shape for position, name in tensors]
    return Plan(tuple(shape), run[-1].out_shape, len(run), cost, stages, tensors, shapes)


def why_not(layers: Sequence[Layer], shape: Shape) -> str:
    """Why there is no plan for these layers, given that there is none."""
    return _choose_run(layers[:1], tuple(shape))[1] or "it has nothing to compute"


def _choose_run(layers: Sequence[Layer], shape: Shape) -> tuple[list[Accepted], str]:
    """The layers up to the last place where a run can end, and why a later one was refused.

    Every refusal is made here, before there is a plan that it could leave half changed.
    """
    accepted: list[Accepted] = []
    # By position, each layer's value and its shape.
    outputs = {-reads(layers[0])[0]: (INPUT, shape)} if layers else {}
    last_reader: dict[int, float] = {INPUT: inf}  # the caller may still need the input
    awaited: float = 0  # the position of the last reader of any earlier layer
    end, newest, size = 0, INPUT, prod(shape)
    for position, layer in enumerate(layers):
        try:
            sources = [outputs.get(position - distance) for distance in reads(layer)]
            values, drafts, out_shape = _fit_to(layer, sources)
            reads_last = last_reader[values[0]] <= position
            overwrites = drafts and getattr(layer, "inplace", False) and not is_ours(layer)
            if overwrites and not reads_last:
                raise Unfit("it overwrites its input, which the kernels only read")
            size += sum(stage.out_size for stage in drafts)
            if size > LARGEST_RUN:
                raise Unfit("its maps are too large")
        except Unfit as reason:
            return accepted[:end], str(reason)
        output = position if drafts else values[0]
        accepted.append(Accepted(drafts, values, reads_last, output, out_shape))
        outputs[position], newest = (output, out_shape), max(newest, output)
        last_reader[output] = max(last_reader.get(output, 0), position + reach(layer))
        if awaited <= position and output == newest:
            end = len(accepted)
        awaited = max(awaited, position + reach(layer))
    return accepted[:end], ""


def _fit_to(
    layer: Layer, sources: list[tuple[int, Shape] | None]
) -> tuple[tuple[int, ...], list[Draft], Shape]:
    """The values that a layer reads, its stages, and its output's shape. May raise Unfit."""
    known = [source for source in sources if source]
    if len(known) < len(sources) or any(shape != known[0][1] for _, shape in known):
        raise Unfit("it adds a tensor from outside the run, or one of another shape")
    drafts, out_shape = fit(layer, known[0][1])
    for stage in drafts:
        stage.weights = getattr(layer, stage.w).numel() if stage.w else 0
    if any(map(too_wide, drafts)):
        raise Unfit(SLOWER)
    return tuple(value for value, _ in known), drafts, out_shape


def _join(stages: list[Draft], stage: Draft, may_merge: bool) -> None:
    """Append a stage. If nothing else reads the stage before it, the two may share their work."""
    if may_merge and stages:
        last = stages[-1]
        copies = stage.kind == kinds.REPEAT and stage.shape == stage.out_shape
        if copies and last.activation == kinds.IDENTITY:
            last.activation = stage.activation
            return
        if stage.kind == kinds.MAXIMUM and last.activation == kinds.RELU:
            last.activation, stage.activation = kinds.IDENTITY, kinds.RELU  # on fewer entries
        if (
            last.kind == kinds.CONVOLUTION
            and stage.kind in _POOLS
            and last.out_shape == stage.shape
        ):
            # The pool may never reach the last row or column.
            sides = zip(stage.out_shape[1:], stage.extent, stage.stride, strict=True)
            reached = (stage.shape[0], *((n - 1) * k + s for n, s, k in sides))
            last.out_shape = stage.shape = reached
    stages.append(stage)


def _finish(stage: Draft, tensors: list[tuple[int, str]]) -> None:
    """Add the stage's tensors to the list, and write its record."""
    stage.kind = kinds.WINOGRAD if suits_winograd(stage) else stage.kind
    for name in filter(None, (stage.w, stage.b, *stage.constants)):
        stage.tensors[name] = len(tensors)
        tensors.append((stage.position, name))
    stage.record = Stage(
        *(stage.kind, stage.activation, bool(stage.w), bool(stage.b), stage.weights),
        *(*(*stage.shape, 1, 1)[:3], stage.size, *(*stage.out_shape, 1, 1)[:3], stage.out_size),
    )
    (stage.record.top, stage.record.left), stage.record.value = stage.corner, stage.value
    if stage.kind == kinds.CONVOLUTION or stage.kind in _POOLS:
        stage.lists = list_windows(stage, stage.record)
