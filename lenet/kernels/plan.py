"""Turning a run of layers into stages, and deciding where the run ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from math import inf, prod
from typing import Any, NamedTuple

from torch import Tensor

from lenet.kernels import stage as kinds
from lenet.kernels.costs import FULL_BATCH, Cost, suits_winograd, too_wide
from lenet.kernels.fitting import Fit, Unfit, fit
from lenet.kernels.layer import Layer, is_ours, reach, reads
from lenet.kernels.stage import Draft, Shape, Stage
from lenet.kernels.windows import list_windows

# The inputs and outputs of a run's stages for one sample, in numbers. This bounds a block's memory.
LARGEST_RUN = 1 << 22

SLOWER = "torch's own op is faster here"
_POOLS = (kinds.AVERAGE, kinds.MAXIMUM)


@dataclass
class Plan:
    """How to run `length` layers on samples of one shape. It holds neither layers nor tensors."""

    in_shape: Shape
    out_shape: Shape
    length: int = 0
    cost: Cost = field(default_factory=Cost)
    stages: list[Draft] = field(default_factory=list)
    tensors: list[tuple[int, str]] = field(default_factory=list)  # a layer's position, and a name
    shapes: list[Shape] = field(default_factory=list)  # of those tensors
    programs: dict[object, Any] = field(default_factory=dict)  # see program.py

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


class Output(NamedTuple):
    """Of a layer. One that computes nothing, such as Flatten, passes on its input's value."""

    value: int
    shape: Shape


def make_plan(layers: Sequence[Layer], shape: Shape) -> Plan | None:
    """A plan for as many of the first layers as fit and leave a single result, if any do."""
    plan, end, _ = _follow(layers, tuple(shape))
    if end < plan.length:
        plan = _follow(layers[:end], tuple(shape))[0]
    if not plan.stages:
        return None
    for stage in plan.stages:
        _finish(plan, stage, layers[stage.position])
    return plan


def why_not(layers: Sequence[Layer], shape: Shape) -> str:
    """Why the first layer runs unfused on samples of this shape, given that it does."""
    plan, _, reason = _follow(layers[:1], tuple(shape))
    return reason or (SLOWER if plan.stages else "it has nothing to compute")


def _follow(layers: Sequence[Layer], shape: Shape) -> tuple[Plan, int, str]:
    """Stages for the layers that fit, the last place where a run could end, and why it stops."""
    plan, end = Plan(shape, shape), 0
    outputs = {-reads(layers[0])[0]: Output(0, shape)} if layers else {}  # by position
    last_read: dict[int, float] = {0: inf}  # for each value, the position of its last reader
    awaited: float = 0  # that of the last reader of any earlier layer
    for position, layer in enumerate(layers):
        try:
            given = [outputs.get(position - distance) for distance in reads(layer)]
            if not (given[0] and all(other and other.shape == given[0].shape for other in given)):
                raise Unfit("it adds a tensor from outside the run, or one of another shape")
            values = tuple(output.value for output in given if output)
            more, plan.out_shape = _next_stages(plan, layer, given[0].shape)
            overwrites = more and getattr(layer, "inplace", False) and not is_ours(layer)
            if overwrites and last_read[values[0]] > position:
                raise Unfit("it overwrites its input, which the kernels only read")
        except Unfit as reason:
            return plan, end, str(reason)
        plan.cost.add(layer, more)
        plan.length += 1
        value = values[0]
        for stage in more:
            stage.position, stage.reads = position, (value, *values[1:])
            alone = last_read.get(value, 0) <= position and _is_latest(plan, stage)
            _join(plan.stages, stage, alone)
            value = len(plan.stages)
        outputs[position] = Output(value, plan.out_shape)
        last_read[value] = max(last_read.get(value, 0), position + reach(layer))
        if awaited <= position and value == len(plan.stages):
            end = plan.length
        awaited = max(awaited, position + reach(layer))
    return plan, end, ""


def _next_stages(plan: Plan, layer: Layer, shape: Shape) -> Fit:
    """Raises Unfit unless the layer should join this run."""
    more, out_shape = fit(layer, shape)
    for stage in more:
        stage.weights = getattr(layer, stage.w).numel() if stage.w else 0
    if any(map(too_wide, more)):
        raise Unfit(SLOWER)
    if sum(stage.size + stage.out_size for stage in (*plan.stages, *more)) > LARGEST_RUN:
        raise Unfit("its maps are too large")
    return more, out_shape


def _is_latest(plan: Plan, stage: Draft) -> bool:
    return stage.reads == (len(plan.stages),)


def _join(stages: list[Draft], stage: Draft, alone: bool) -> None:
    """Append a stage. If it `alone` reads the last, that one drops work or takes this one's on."""
    if alone and stages:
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


def _finish(plan: Plan, stage: Draft, layer: Layer) -> None:
    """Number the stage's tensors, and write its record."""
    stage.kind = kinds.WINOGRAD if suits_winograd(stage) else stage.kind
    for name in filter(None, (stage.w, stage.b, *stage.constants)):
        stage.tensors[name] = len(plan.tensors)
        plan.tensors.append((stage.position, name))
        plan.shapes.append(getattr(layer, name).shape)
    stage.record = Stage(
        *(stage.kind, stage.activation, bool(stage.w), bool(stage.b), stage.weights),
        *(*(*stage.shape, 1, 1)[:3], stage.size, *(*stage.out_shape, 1, 1)[:3], stage.out_size),
    )
    (stage.record.top, stage.record.left), stage.record.value = stage.corner, stage.value
    if stage.kind == kinds.CONVOLUTION or stage.kind in _POOLS:
        stage.lists = list_windows(stage, stage.record)
