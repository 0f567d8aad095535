"""Whether a plan computes what its layers do. The Functions are the truth, and may be edited.

Both run on weights and inputs that are drawn here. The user's own would hide edits (a bias of 0, a
flat picture) or drown them in rounding (saturated or infinite weights), and they change anyway.
"""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat
from math import log2, prod, sqrt
from typing import NamedTuple

import torch
from torch import Tensor

from lenet.kernels.comparison import agree
from lenet.kernels.planning.fitting import settings
from lenet.kernels.planning.layer import Layer, inputs, is_ours, kind_of, reads
from lenet.kernels.planning.plan import Plan, make_plan
from lenet.kernels.runtime.function import Fused

Key = tuple[int, str]  # a layer's position, and the name of one of its tensors
Weights = dict[Key, Tensor]


class Difference(NamedTuple):
    layers: slice  # one, unless the kernels run several only together
    what: str


class Probe(NamedTuple):
    sizes: tuple[float, ...]  # of each sample's values
    δ: float
    outlier: float  # added to one element of each weight and bias
    tolerance: float
    negligible: float  # an error in a gradient as a share of δ, however small the gradient


# The first finds small errors, and the second finds clipping.
MILD = Probe(sizes=(1, 1, 1), δ=1e-3, outlier=0, tolerance=3e-5, negligible=1e-5)
HARSH = Probe(sizes=(0.25, 4, 32), δ=1e4, outlier=8, tolerance=3e-3, negligible=3e-2)

# An edit shows on every try, while rounding seldom flips a ReLU or a maximum. In a very large
# network it often does, so the last tries use coarse numbers, whose first sums are exact.
COARSE = (False, False, False, True, True, True)


def find_difference(
    plan: Plan, layers: Sequence[Layer], dtype: torch.dtype, wanted: Sequence[bool] | None
) -> Difference | None:
    """`wanted` says which of the plan's tensors need a gradient. With None, not even x does."""
    with (
        torch.inference_mode(False),
        torch.device("cpu"),
        torch.random.fork_rng(devices=[]),
        # Activation checkpointing counts the tensors that are saved, and must not see these.
        torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda t: t),
    ):
        check = Check(plan, layers, dtype, wanted)
        return check.outputs() or (None if wanted is None else check.gradients() or check.ties())


class Check:
    def __init__(
        self,
        plan: Plan,
        layers: Sequence[Layer],
        dtype: torch.dtype,
        wanted: Sequence[bool] | None,
    ) -> None:
        self.plan, self.layers, self.dtype = plan, layers, dtype
        # A normalisation scales the rounding up with the differences between samples.
        looser = MILD._replace(tolerance=10 * MILD.tolerance)
        self.probes = looser if plan.batch_norms else MILD, HARSH
        alike = [(kind_of(m), is_ours(m), settings(m)) for m in layers]
        self.firsts = [at for at, key in enumerate(alike) if alike.index(key) == at]
        self.shapes = dict(zip(plan.tensors, plan.shapes, strict=True))
        self.trained = {key for key, want in zip(plan.tensors, wanted or (), strict=False) if want}
        self.generator = torch.Generator().manual_seed(0)
        self.inputs: list[torch.Size] = []  # the shape of a sample before each layer
        self.statistics: list[Tensor] = []  # the running ones that the last pass left

    def beginnings(self) -> Iterator[tuple[Plan, slice]]:
        """Plans for ever more of the layers, each with those that it adds to the one before.

        Layers that are just like an earlier one are passed over, or a deep network would take long.
        """
        done = 0
        for length in range(1, len(self.layers) + 1):
            whole = length == len(self.layers)
            new = [at for at in self.firsts if done <= at < length]
            if not (new or whole):
                continue
            plan = self.plan if whole else make_plan(self.layers[:length], self.plan.in_shape)
            if plan and plan.length == length:
                yield plan, slice(min(new, default=done), length)
                done = length

    @torch.no_grad()
    def outputs(self) -> Difference | None:
        """Compares after every kind of layer, since later ones can damp an early error."""
        beginnings = list(self.beginnings())
        for probe in self.probes:
            suspects = beginnings
            for _ in range(2):
                x, weights = self.draw(self.plan, probe)
                maps, statistics = self.plain(self.layers, x, weights), self.statistics
                suspects = [
                    (plan, added)
                    for plan, added in suspects
                    if not agree(
                        self.fused(plan, self.layers, x, weights),
                        maps[plan.length - 1],
                        probe.tolerance,
                    )
                    or not all(map(agree, self.statistics, statistics, repeat(probe.tolerance)))
                ]
                if not suspects:
                    break
            else:
                return Difference(suspects[0][1], "its output")
        shapes = [y.shape[1:] for y in (*[x] * reads(self.layers[0])[0], *maps)]
        self.inputs = [inputs(m, shapes[: n - len(maps)])[0] for n, m in enumerate(self.layers)]
        return None

    def gradients(self) -> Difference | None:
        """If the whole plan is off, finds the layer that starts it.

        A real error shows close to that layer, in gradients of about the size of δ. Behind a
        layer that is saturated throughout they are tiny, and nothing but rounding.
        """
        for probe in self.probes:
            if self.always_wrong(self.plan, probe._replace(negligible=0)):
                for plan, added in self.beginnings():
                    if wrong := self.always_wrong(plan, probe):
                        names = [name for at, name in wrong if added.start <= at < added.stop]
                        return Difference(added, f"the gradient of its {(*names, 'input')[0]}")
        return None

    def ties(self) -> Difference | None:
        """Random numbers never tie for a maximum, but the background of a picture does."""
        for at in self.firsts:
            layer, shape = self.layers[at], self.inputs[at]
            if (plan := make_plan([layer], shape)) and not (plan.tensors or plan.batch_norms):
                x = self.random(2, *shape).round()
                if self.wrong_gradients(plan, [layer], x, {}, MILD):
                    return Difference(slice(at, at + 1), "the gradient of its input")
        return None

    def always_wrong(self, plan: Plan, probe: Probe) -> list[Key]:
        """The tensors with a wrong gradient on the last try, if every try has some."""
        for coarse in COARSE:
            x, weights = self.draw(plan, probe, coarse)
            wrong = self.wrong_gradients(plan, self.layers[: plan.length], x, weights, probe)
            if not wrong:
                break
        return wrong

    @torch.enable_grad()
    def wrong_gradients(
        self, plan: Plan, layers: Sequence[Layer], x: Tensor, weights: Weights, probe: Probe
    ) -> list[Key]:
        leaves = {(-1, "input"): x} | {k: w for k, w in weights.items() if k in self.trained}
        sources = [leaf.requires_grad_() for leaf in leaves.values()]
        δ = probe.δ * self.random(len(x), *plan.out_shape)
        found, expected = (
            _gradients(y, sources, δ)
            for y in (self.fused(plan, layers, x, weights), self.plain(layers, x, weights)[-1])
        )
        negligible = probe.negligible * probe.δ
        if plan.batch_norms:  # a bias before one has no gradient but the rounding of the others
            negligible += probe.tolerance * max(float(g.abs().max()) for g in expected)
        pairs = zip(leaves, found, expected, strict=True)
        return [
            key
            for key, ours, theirs in pairs
            if not agree(ours, theirs, probe.tolerance)
            and not (ours - theirs).abs().max() <= negligible
        ]

    def fused(self, plan: Plan, layers: Sequence[Layer], x: Tensor, weights: Weights) -> Tensor:
        stand_ins = self.stand_ins(layers[: plan.length], weights)
        with torch.random.fork_rng(devices=[]):  # both passes drop out the same units
            run = Fused.apply if torch.is_grad_enabled() else partial(Fused.forward, None)
            return run(plan, stand_ins, x, *(weights[key] for key in plan.tensors))

    def plain(self, layers: Sequence[Layer], x: Tensor, weights: Weights) -> list[Tensor]:
        """Every layer's output."""
        maps = [x] * reads(layers[0])[0]
        with torch.random.fork_rng(devices=[]):
            for layer in self.stand_ins(layers, weights):
                copies = map(Tensor.clone, inputs(layer, maps))  # the layer may work in place
                maps.append(layer.forward(*copies))
        return maps[-len(layers) :]

    def stand_ins(self, layers: Sequence[Layer], weights: Weights) -> list[Layer]:
        """Copies with these weights, and their own statistics: another thread may use layers."""
        copies, self.statistics = [copy.copy(layer) for layer in layers], []
        for at, layer in enumerate(copies):
            for name in ("running_mean", "running_var", "num_batches_tracked"):
                if (tensor := getattr(layer, name, None)) is not None:
                    vars(layer)[name] = torch.ones_like(tensor)
                    self.statistics.append(vars(layer)[name])
            vars(layer).update({name: w for (n, name), w in weights.items() if n == at})
        return copies

    def draw(self, plan: Plan, probe: Probe, coarse: bool = False) -> tuple[Tensor, Weights]:
        """An input and weights, of sizes that keep most units away from saturation."""

        def values(shape: Sequence[int], size: float) -> Tensor:
            numbers = self.random(*shape)
            if coarse:
                return (2 * numbers).round() * 2.0 ** round(log2(size / 2))
            return size * numbers

        sizes = probe.sizes * (3 if plan.batch_norms else 1)  # a variance of few is mostly rounding
        x = torch.stack([values(plan.in_shape, size) for size in sizes])
        weights = {}
        for key in plan.tensors:
            shape = self.shapes[key]
            weights[key] = values(shape, 1 / sqrt(prod(shape[1:])) if len(shape) > 1 else 0.25)
            if prod(shape) >= 4:  # the outlier may saturate its map, and others have to remain
                weights[key].view(-1)[0] += probe.outlier
            if key[1] == "running_var":
                weights[key] = weights[key].abs() + 0.5
        return x, weights

    def random(self, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=self.dtype, generator=self.generator)


def _gradients(y: Tensor, sources: list[Tensor], δ: Tensor) -> tuple[Tensor, ...]:
    # Passing δ to `grad` itself would import SymPy, which takes far longer than the whole check.
    return torch.autograd.grad((y * δ).sum(), sources, materialize_grads=True)
