"""Optimisers that see all the trainable parameters as one vector θ, and their gradients as one g.

What changes from step to step reaches `update` as a tensor of factors, which is put on the device
for many steps at once.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lenet.training.curvature import curvature
from lenet.training.recipe import Recipe

CURVATURE_SAMPLES = 500


class SGD:
    """θ ← (1 − rate · decay) θ − rate · g."""

    def __init__(self, parameters: dict[str, nn.Parameter], recipe: Recipe) -> None:
        self.parameters, self.recipe = parameters, recipe
        self.θ = torch.cat([p.detach().flatten() for p in parameters.values()])
        self.g = torch.zeros_like(self.θ)
        self.state: dict[str, Tensor] = {}  # what a checkpoint must keep
        sizes = [p.numel() for p in parameters.values()]
        pieces = zip(parameters.values(), self.θ.split(sizes), self.g.split(sizes), strict=True)
        for p, θ, g in pieces:  # views, so that backward fills g and an update moves the network
            p.data, p.grad = θ.view(p.shape), g.view(p.shape)

    def release(self) -> None:
        """Give each parameter memory of its own again."""
        for p in self.parameters.values():
            p.data, p.grad = p.detach().clone(), None

    def zero_grad(self) -> None:
        self.g.zero_()

    def begin_epoch(self, network: nn.Module, inputs: Callable[[int], Tensor]) -> None:
        """`inputs(n)` gives the epoch's first n."""

    def factors(self, rate: float, step: int, samples: int) -> list[float]:
        """The argument of `update` for the step of this number, counted from 1."""
        return [1 - rate * self.recipe.weight_decay, rate]

    def update(self, factors: Tensor) -> None:
        keep, rate = factors
        self.θ.mul_(keep).addcmul_(self.g, rate, value=-1)

    def compiled_update(self, factors: Tensor) -> None:
        """The same by a kernel, where there is one. The back end checks it against `update`."""
        self.update(factors)

    def scalars(self, rate: float) -> dict[str, float]:
        """For the dashboard."""
        return {}


class AdamW(SGD):
    """Adam with decoupled weight decay; the same update as `torch.optim.AdamW`."""

    β2, ε = 0.999, 1e-8

    def __init__(self, parameters: dict[str, nn.Parameter], recipe: Recipe) -> None:
        super().__init__(parameters, recipe)
        self.β1 = recipe.momentum
        self.state = {"m": torch.zeros_like(self.θ), "v": torch.zeros_like(self.θ)}

    def factors(self, rate: float, step: int, samples: int) -> list[float]:
        keep, rate = super().factors(rate, step, samples)
        root = (1 - self.β2**step) ** 0.5  # both bias corrections are folded into the factors
        return [keep, rate * root / (1 - self.β1**step), self.ε * root]

    def update(self, factors: Tensor) -> None:
        θ, g, m, v = self.θ, self.g, self.state["m"], self.state["v"]
        keep, rate, ε = factors
        # A dead unit's moments decay into subnormal numbers, which some CPUs are slow on.
        smallest = torch.finfo(θ.dtype).tiny
        m.copy_(F.hardshrink(m.lerp(g, 1 - self.β1), smallest))
        v.copy_(F.hardshrink(v.lerp(g.square(), 1 - self.β2), smallest))
        θ.mul_(keep).addcdiv_(m * rate, v.sqrt().add_(ε), value=-1)

    def compiled_update(self, factors: Tensor) -> None:
        from lenet.kernels.adamw import adamw

        adamw(self.θ, self.g, self.state["m"], self.state["v"], factors.tolist(), self.β1, self.β2)


class LevenbergMarquardt(SGD):
    """θ ← θ − η / (μ + h) · g: the stochastic diagonal method of the paper's Appendix C.

    h is each parameter's curvature, measured afresh before every pass. The paper steps after every
    sample, so g is summed over a batch rather than averaged.
    """

    μ = 0.02

    def __init__(self, parameters: dict[str, nn.Parameter], recipe: Recipe) -> None:
        super().__init__(parameters, recipe)
        self.gain = torch.ones_like(self.θ)  # 1 / (μ + h)

    def begin_epoch(self, network: nn.Module, inputs: Callable[[int], Tensor]) -> None:
        h = curvature(network, inputs(CURVATURE_SAMPLES), self.recipe.temperature)
        self.gain = 1 / (self.μ + torch.cat([h[p].flatten() for p in self.parameters.values()]))

    def factors(self, rate: float, step: int, samples: int) -> list[float]:
        return super().factors(rate * samples, step, samples)

    def update(self, factors: Tensor) -> None:
        keep, rate = factors
        self.θ.mul_(keep).addcmul_(self.g, self.gain * rate, value=-1)

    def scalars(self, rate: float) -> dict[str, float]:
        smallest, largest = (rate * float(gain) for gain in self.gain.aminmax())
        return {"steps/smallest": smallest, "steps/largest": largest}
