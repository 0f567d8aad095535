"""Whether a plan computes what its layers do. The Functions are the truth, and may be edited.

Both run on weights and inputs that are drawn here. The user's own would hide edits (a bias of 0, a
flat picture) or drown them in rounding (saturated or infinite weights), and they change anyway.
"""

import copy
from collections.abc import Iterator, Sequence
from math import log2, prod, sqrt
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lenet.kernels.comparison import agree
from lenet.kernels.function import Fused
from lenet.kernels.plan import Plan, make_plan

Key = tuple[Any, str]  # a layer, and the name of one of its tensors
Weights = dict[Key, Tensor]


class Difference(NamedTuple):
    layers: Sequence[nn.Module]  # one, unless the kernels run several only together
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
    plan: Plan, layers: Sequence[nn.Module], dtype: torch.dtype, wanted: Sequence[bool] | None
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
        layers: Sequence[nn.Module],
        dtype: torch.dtype,
        wanted: Sequence[bool] | None,
    ) -> None:
        self.plan, self.layers, self.dtype = plan, layers, dtype
        self.shapes = dict(zip(plan.tensors, plan.shapes, strict=True))
        self.trained = {key for key, want in zip(plan.tensors, wanted or (), strict=False) if want}
        self.generator = torch.Generator().manual_seed(0)
        self.inputs: list[torch.Size] = []  # the shape of a sample before each layer

    def beginnings(self) -> Iterator[tuple[Plan, Sequence[nn.Module]]]:
        """Plans for ever more of the layers, each with those that it adds to the one before."""
        done = 0
        for length in range(1, len(self.layers) + 1):
            whole = length == len(self.layers)
            plan = self.plan if whole else make_plan(self.layers[:length], self.plan.in_shape)
            if plan and plan.length == length:
                yield plan, self.layers[done:length]
                done = length

    @torch.no_grad()
    def outputs(self) -> Difference | None:
        """Compares after every layer, since later ones can damp an early error out of sight."""
        beginnings = list(self.beginnings())
        for probe in (MILD, HARSH):
            suspects = beginnings
            for _ in range(2):
                x, weights = self.draw(self.plan, probe)
                maps = self.plain(self.layers, x, weights)
                suspects = [
                    (plan, added)
                    for plan, added in suspects
                    if not agree(self.fused(plan, x, weights), maps[plan.length], probe.tolerance)
                ]
                if not suspects:
                    break
            else:
                return Difference(suspects[0][1], "its output")
        self.inputs = [x.shape[1:] for x in maps]
        return None

    def gradients(self) -> Difference | None:
        """If the whole plan is off, finds the layer that starts it.

        A real error shows close to that layer, in gradients of about the size of δ. Behind a
        layer that is saturated throughout they are tiny, and nothing but rounding.
        """
        for probe in (MILD, HARSH):
            if self.always_wrong(self.plan, probe._replace(negligible=0)):
                for plan, added in self.beginnings():
                    if wrong := self.always_wrong(plan, probe):
                        names = [name for layer, name in wrong if layer in added]
                        return Difference(added, f"the gradient of its {(*names, 'input')[0]}")
        return None

    def ties(self) -> Difference | None:
        """Random numbers never tie for a maximum, but the background of a picture does."""
        for layer, shape in zip(self.layers, self.inputs, strict=False):
            if (plan := make_plan([layer], shape)) and not plan.tensors:
                x = self.random(2, *shape).round()
                if self.wrong_gradients(plan, [layer], x, {}, MILD):
                    return Difference([layer], "the gradient of its input")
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
        self, plan: Plan, layers: Sequence[nn.Module], x: Tensor, weights: Weights, probe: Probe
    ) -> list[Key]:
        leaves = {(None, "input"): x} | {k: w for k, w in weights.items() if k in self.trained}
        sources = [leaf.requires_grad_() for leaf in leaves.values()]
        δ = probe.δ * self.random(len(x), *plan.out_shape)
        found, expected = (
            _gradients(y, sources, δ)
            for y in (self.fused(plan, x, weights), self.plain(layers, x, weights)[-1])
        )
        pairs = zip(leaves, found, expected, strict=True)
        return [
            key
            for key, ours, theirs in pairs
            if not agree(ours, theirs, probe.tolerance)
            and not (ours - theirs).abs().max() <= probe.negligible * probe.δ
        ]

    def fused(self, plan: Plan, x: Tensor, weights: Weights) -> Tensor:
        with torch.random.fork_rng(devices=[]):  # both passes drop out the same units
            return Fused.apply(plan, torch.is_grad_enabled(), x, *map(weights.get, plan.tensors))

    def plain(self, layers: Sequence[nn.Module], x: Tensor, weights: Weights) -> list[Tensor]:
        """x and every layer's output. Stand-ins run, since another thread may use the layers."""
        maps = [x]
        with torch.random.fork_rng(devices=[]):
            for layer in layers:
                stand_in = copy.copy(layer)
                vars(stand_in).update({name: w for (m, name), w in weights.items() if m is layer})
                maps.append(stand_in.forward(maps[-1].clone()))  # a layer may work in place
        return maps

    def draw(self, plan: Plan, probe: Probe, coarse: bool = False) -> tuple[Tensor, Weights]:
        """An input and weights, of sizes that keep most units away from saturation."""

        def values(shape: Sequence[int], size: float) -> Tensor:
            numbers = self.random(*shape)
            if coarse:
                return (2 * numbers).round() * 2.0 ** round(log2(size / 2))
            return size * numbers

        x = torch.stack([values(plan.in_shape, size) for size in probe.sizes])
        weights = {}
        for key in plan.tensors:
            shape = self.shapes[key]
            weights[key] = values(shape, 1 / sqrt(prod(shape[1:])) if len(shape) > 1 else 0.25)
            if prod(shape) >= 4:  # the outlier may saturate its map, and others have to remain
                weights[key].view(-1)[0] += probe.outlier
        return x, weights

    def random(self, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=self.dtype, generator=self.generator)


def _gradients(y: Tensor, sources: list[Tensor], δ: Tensor) -> tuple[Tensor, ...]:
    # Passing δ to `grad` itself would import SymPy, which takes far longer than the whole check.
    return torch.autograd.grad((y * δ).sum(), sources, materialize_grads=True)
