"""The optimisers: each moves a parameter θ by its gradient g, at a rate that a schedule sets.

They have the interface of torch's, but are no subclasses of it: making one of those imports torch's
compiler, which takes as long as two epochs. `update` is the definition. While this file is as
shipped, a back end calls `compiled_step`, which does the same to a table of the tensors in `rows`.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lenet import shipped
from lenet.training.recipe import Recipe

WARM_UP = 0.1  # of the run

# The paper's η relative to its first value, 5e-4, and the passes out of 20 at which it drops.
PAPER_RATES = (1, 0.4, 0.2, 0.1, 0.02)
PAPER_DROPS = (2 / 20, 5 / 20, 8 / 20, 12 / 20)

State = dict[str, Any]  # what an optimiser remembers of one parameter
Rows = list[tuple[Tensor, ...]]


class Optimizer:
    def __init__(self, parameters: dict[str, nn.Parameter], recipe: Recipe) -> None:
        self.recipe = recipe
        self.param_groups: list[dict[str, Any]] = [{"lr": recipe.lr}]
        self.state: dict[Tensor, State] = defaultdict(dict)
        self.take(parameters)

    def take(self, parameters: dict[str, nn.Parameter]) -> None:
        """These are the parameters from now on: a callback may have replaced some."""
        self.parameters, self.param_groups[0]["params"] = parameters, list(parameters.values())

    @torch.no_grad()
    def step(self) -> None:
        for θ, g in self.with_gradients():
            self.update(θ, g, self.param_groups[0]["lr"])

    def update(self, θ: Tensor, g: Tensor, rate: float) -> None:
        raise NotImplementedError

    def with_gradients(self) -> Iterator[tuple[Tensor, Tensor]]:
        """As in torch, a parameter that is frozen or was not used stays as it is."""
        return ((θ, g) for θ in self.parameters.values() if (g := θ.grad) is not None)

    def decay(self, θ: Tensor, rate: float) -> Tensor:
        return θ.mul_(1 - rate * self.recipe.weight_decay) if self.recipe.weight_decay else θ

    def zero_grad(self) -> None:
        for θ in self.parameters.values():
            θ.grad = None

    def state_dict(self) -> dict[str, Any]:
        rates = {key: value for key, value in self.param_groups[0].items() if key != "params"}
        return {"state": {n: self.state[θ] for n, θ in self.parameters.items()}, "rates": rates}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.param_groups[0].update(saved["rates"])
        for name, state in saved["state"].items():
            θ = self.parameters[name]
            self.state[θ] = {k: v.to(θ) if torch.is_tensor(v) else v for k, v in state.items()}


class SGD(Optimizer):
    """m ← momentum · m + g, and θ ← θ − rate · m."""

    def update(self, θ: Tensor, g: Tensor, rate: float) -> None:
        if momentum := self.recipe.momentum:
            state = self.state[θ]
            g = state["m"] = state["m"].mul_(momentum).add_(g) if state else g.clone()
        self.decay(θ, rate).sub_(g, alpha=rate)


class AdamW(Optimizer):
    """θ ← θ − rate · m / (√v + ε), with m and v the running means of g and g², as in torch's."""

    β2, ε = 0.999, 1e-8

    def __init__(self, parameters: dict[str, nn.Parameter], recipe: Recipe) -> None:
        super().__init__(parameters, recipe)
        self.β1 = 0.9 if recipe.momentum is None else recipe.momentum

    def update(self, θ: Tensor, g: Tensor, rate: float) -> None:
        state = self.moments(θ)
        m, v, state["steps"] = state["m"], state["v"], state["steps"] + 1
        # A dead unit's moments decay into subnormal numbers, which some CPUs are slow on.
        smallest = torch.finfo(θ.dtype).tiny
        m.copy_(F.hardshrink(m.lerp(g, 1 - self.β1), smallest))
        v.copy_(F.hardshrink(v.lerp(g.square(), 1 - self.β2), smallest))
        corrected, ε = self.unbiased(rate, state["steps"])
        self.decay(θ, rate).addcdiv_(m * corrected, v.sqrt().add_(ε), value=-1)

    def moments(self, θ: Tensor) -> State:
        if not (state := self.state[θ]):
            state.update(m=torch.zeros_like(θ), v=torch.zeros_like(θ), steps=0)
        return state

    def unbiased(self, rate: float, steps: int) -> tuple[float, float]:
        """m and v start at 0, so at first they are too small. This rate and ε make up for it."""
        root = (1 - self.β2**steps) ** 0.5
        return rate * root / (1 - self.β1**steps), self.ε * root

    def rows(self) -> Rows:
        """None of them, unless all have had as many steps, since the kernel takes one rate."""
        found = [(θ, g, self.moments(θ)) for θ, g in self.with_gradients()]
        self.listed = [state for _, _, state in found]
        alike = len({state["steps"] for state in self.listed}) == 1
        return [(θ, g, state["m"], state["v"]) for θ, g, state in found if alike]

    def compiled_step(self, table: Any) -> None:
        for state in self.listed:
            state["steps"] += 1
        rate, steps = self.param_groups[0]["lr"], self.listed[0]["steps"]
        keep = 1 - rate * self.recipe.weight_decay
        table.adamw(keep, *self.unbiased(rate, steps), self.β1, self.β2)


class LevenbergMarquardt(Optimizer):
    """θ ← θ − η / (μ + h) · g: the stochastic diagonal method of the paper's Appendix C.

    h is each parameter's curvature, measured afresh before every pass. The paper steps after every
    sample, so g is summed over a batch rather than averaged. `callbacks/rules.py` sees to both.
    """

    μ = 0.02
    samples = 1  # in the batch at hand

    def gain(self, θ: Tensor) -> Tensor:
        """1 / (μ + h)."""
        if not (state := self.state[θ]):
            state["gain"] = torch.ones_like(θ)
        return state["gain"]

    def update(self, θ: Tensor, g: Tensor, rate: float) -> None:
        rate *= self.samples
        self.decay(θ, rate).addcmul_(g, self.gain(θ) * rate, value=-1)

    def set_curvature(self, θ: Tensor, h: Tensor) -> Tensor:
        """Returns the new gain."""
        return self.gain(θ).copy_(1 / (self.μ + h))

    def rows(self) -> Rows:
        return [(θ, g, self.gain(θ)) for θ, g in self.with_gradients()]

    def compiled_step(self, table: Any) -> None:
        rate = self.param_groups[0]["lr"] * self.samples
        table.descend(1 - rate * self.recipe.weight_decay, rate)


class Schedule:
    """Sets an optimiser's rates as a torch scheduler does. Those that it finds are the peaks.

    A group keeps its peak as `initial_lr` while the run lasts, so that a checkpoint has it.
    """

    def __init__(self, optimizer: Any, name: str, steps: int, done: int, resumed: bool) -> None:
        self.optimizer, self.name, self.steps, self.done = optimizer, name, steps, done
        for group in optimizer.param_groups:
            if not (resumed and "initial_lr" in group):  # a resumed optimiser has its rate already
                group["initial_lr"] = group["lr"]
                group["lr"] = self._rate(group["initial_lr"], done)

    def step(self) -> None:
        for group in self.optimizer.param_groups:
            if "initial_lr" not in group:  # a callback has added the group
                group["initial_lr"] = group["lr"]
            elif group["lr"] != self._rate(group["initial_lr"], self.done):
                # A callback has set the rate, and the schedule goes on from there.
                group["initial_lr"] = group["lr"] / self._rate(1, self.done)
            group["lr"] = self._rate(group["initial_lr"], self.done + 1)
        self.done += 1

    def close(self) -> None:
        """Hands the optimiser back with the rates that it came with."""
        for group in self.optimizer.param_groups:
            group["lr"] = group.pop("initial_lr", group["lr"])

    def _rate(self, peak: float, done: int) -> float:
        """Each boosted net starts again."""
        return learning_rate(self.name, peak, (done % self.steps + 0.5) / self.steps)


def learning_rate(schedule: str, peak: float, progress: float) -> float:
    """The rate when the share `progress` of the run is done."""
    if schedule == "paper":
        return peak * PAPER_RATES[bisect_right(PAPER_DROPS, progress)]
    if progress < WARM_UP:
        return peak * progress / WARM_UP
    return peak * (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2


shipped.watch(__name__)
