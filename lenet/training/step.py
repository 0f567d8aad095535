"""One update: distort a batch, run it forward, run δ backward, and move the weights."""

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from lenet import functional as LF
from lenet.data.warp import Inputs
from lenet.kernels import accelerate
from lenet.models import Network
from lenet.training.objective import direct_objective, objective
from lenet.training.optimizers import OPTIMIZERS
from lenet.training.recipe import Recipe
from lenet.training.team import Team


class Step:
    """Nothing here reads a value back from the device, so a GPU never waits for the host."""

    def __init__(
        self,
        model: Network,
        recipe: Recipe,
        inputs: Inputs,
        labels: Tensor,
        team: Team,
        plain: bool,
    ) -> None:
        self.recipe, self.inputs, self.labels, self.team = recipe, inputs, labels, team
        self.optimizer = OPTIMIZERS[recipe.optimizer](model, recipe, plain)
        self.weights = [p for name, p in model.named_parameters() if name.endswith("weight")]
        self.forward: torch.nn.Module = model if plain else accelerate(model)
        self.direct = None
        if team.size > 1:
            self.forward = DistributedDataParallel(self.forward)
        elif inputs.compiled:
            self.direct = direct_objective(recipe, model, self.optimizer.gradients)

    def __call__(
        self, indices: Tensor, control: Tensor | None, factors: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the batch's loss and scores; in a team, terms that add up to them."""
        if self.team.size > 1:
            return self._in_a_team(indices, control, factors)
        if self.direct:
            results = self.direct(
                self.inputs(indices, control), self.labels.index_select(0, indices)
            )
            self.optimizer.update(factors)
            return results
        loss, scores = self._loss(indices, control)
        self.optimizer.step(torch.autograd.grad(loss, self.optimizer.parameters), factors)
        return loss.detach(), scores.detach()

    def _loss(self, indices: Tensor, control: Tensor | None) -> tuple[Tensor, Tensor]:
        scores = self.forward(self.inputs(indices, control))
        loss = objective(self.recipe, scores, self.labels.index_select(0, indices))
        if self.recipe.l2:
            loss = loss + sum(LF.l2_penalty(weight, self.recipe.l2) for weight in self.weights)
        return loss, scores

    def _in_a_team(
        self, indices: Tensor, control: Tensor | None, factors: Tensor
    ) -> tuple[Tensor, Tensor]:
        mine, weight = self.team.share(len(indices))
        loss, scores = self._loss(indices[mine], None if control is None else control[mine])
        self.forward.zero_grad()
        (weight * loss).backward()  # DistributedDataParallel averages the team's .grad
        gradients = [p.grad for p in self.optimizer.parameters if p.grad is not None]
        self.optimizer.step(gradients, factors)
        placed = scores.new_zeros(len(indices), scores.shape[1])
        if weight:
            placed[mine] = scores.detach()
        return loss.detach() * weight / self.team.size, placed
