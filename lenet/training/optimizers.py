"""Optimisers that see all the parameters as one vector θ, and so update them in a few operations.

What changes from step to step reaches `update` as a tensor of factors, which the loop puts on the
device for many steps at once.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lenet import kernels
from lenet.training.recipe import Recipe


class SGD:
    """θ ← θ − rate · g."""

    def __init__(self, model: nn.Module, recipe: Recipe, plain: bool = False) -> None:
        self.parameters = list(model.parameters())
        self.θ = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.θ, self.parameters)  # they are views of θ from now on
        self.g = torch.zeros_like(self.θ)
        pieces = zip(
            self.parameters, self.g.split([p.numel() for p in self.parameters]), strict=True
        )
        self.gradients: dict[Tensor, Tensor] = {p: piece.view_as(p) for p, piece in pieces}
        self.state: dict[str, Tensor] = {}  # what a checkpoint must keep

    def factors(self, rate: float, step: int, samples: int) -> list[float]:
        """The argument of `update` for the step of this number, counted from 1."""
        return [rate]

    def step(self, gradients: Sequence[Tensor], factors: Tensor) -> None:
        torch.cat([gradient.flatten() for gradient in gradients], out=self.g)
        self.update(factors)

    def update(self, factors: Tensor) -> None:
        self.θ.addcmul_(self.g, factors, value=-1)


class AdamW(SGD):
    """Adam with decoupled weight decay; the same update as `torch.optim.AdamW`."""

    β1, β2, ε = 0.9, 0.999, 1e-8

    def __init__(self, model: nn.Module, recipe: Recipe, plain: bool = False) -> None:
        super().__init__(model, recipe)
        self.decay = recipe.weight_decay
        self.state = {"m": torch.zeros_like(self.θ), "v": torch.zeros_like(self.θ)}
        self.compiled = not plain and self.θ.is_cpu and kernels.available()

    def factors(self, rate: float, step: int, samples: int) -> list[float]:
        root = (1 - self.β2**step) ** 0.5  # both bias corrections are folded into the factors
        return [1 - rate * self.decay, rate * root / (1 - self.β1**step), self.ε * root]

    def update(self, factors: Tensor) -> None:
        θ, g, m, v = self.θ, self.g, self.state["m"], self.state["v"]
        if self.compiled:
            from lenet.kernels.adamw import adamw

            adamw(θ, g, m, v, factors.tolist(), self.β1, self.β2)
            return
        keep, rate, ε = factors
        m.lerp_(g, 1 - self.β1)
        v.lerp_(g.square(), 1 - self.β2)
        θ.mul_(keep).addcdiv_(m * rate, v.sqrt().add_(ε), value=-1)


class LevenbergMarquardt(SGD):
    """θ ← θ − η / (μ + h) · g: the stochastic diagonal method of the paper's Appendix C.

    h is each parameter's curvature. The paper steps after every sample, so g is summed over a batch
    rather than averaged.
    """

    μ = 0.02

    def __init__(self, model: nn.Module, recipe: Recipe, plain: bool = False) -> None:
        super().__init__(model, recipe)
        self.gain = torch.zeros_like(self.θ)  # 1 / (μ + h), measured afresh before every pass

    def set_curvature(self, h: list[Tensor]) -> None:
        self.gain.copy_(1 / (self.μ + nn.utils.parameters_to_vector(h)))

    def factors(self, rate: float, step: int, samples: int) -> list[float]:
        return [rate * samples]

    def update(self, factors: Tensor) -> None:
        self.θ.addcmul_(self.g, self.gain * factors, value=-1)


OPTIMIZERS = {"sgd": SGD, "adamw": AdamW, "levenberg_marquardt": LevenbergMarquardt}
