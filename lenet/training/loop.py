"""The training loop of one network."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from lenet.data.warp import Inputs
from lenet.functional import NO_CHARACTER
from lenet.models import Network
from lenet.training.curvature import curvature
from lenet.training.optimizers import LevenbergMarquardt
from lenet.training.patterns import Patterns
from lenet.training.recipe import Recipe
from lenet.training.schedules import learning_rate
from lenet.training.step import Step
from lenet.training.team import Team

CURVATURE_SAMPLES = 500


@dataclass(frozen=True)
class Progress:
    """What happened over some consecutive steps."""

    steps: int
    samples: int
    loss: float  # the mean over the samples
    mistakes: int
    rate: float  # at the last step


class Learner:
    def __init__(
        self,
        model: Network,
        recipe: Recipe,
        inputs: Inputs,
        labels: Tensor,
        team: Team,
        plain: bool,
    ) -> None:
        self.model, self.recipe, self.inputs, self.labels = model, recipe, inputs, labels
        self.team = team
        self.step = Step(model, recipe, inputs, labels, team, plain)
        self.optimizer = self.step.optimizer
        self.steps_per_epoch = math.ceil(len(labels) / recipe.batch_size)

    def epoch(self, number: int, chunks: Iterable[Patterns]) -> Iterator[Progress]:
        """Train on the chunks as the epoch of this number, counted from 0."""
        done = first = number * self.steps_per_epoch
        for indices, control in chunks:
            indices = indices.to(self.team.device)
            control = None if control is None else control.to(self.team.device)
            if done == first and isinstance(self.optimizer, LevenbergMarquardt):
                some = slice(CURVATURE_SAMPLES)
                x = self.inputs(indices[some], None if control is None else control[some])
                self.optimizer.set_curvature(curvature(self.model, x, self.recipe.temperature))
            progress = self._train(indices, control, done)
            done += progress.steps
            yield progress

    def _train(self, indices: Tensor, control: Tensor | None, done: int) -> Progress:
        batches = indices.split(self.recipe.batch_size)
        controls = [None] * len(batches) if control is None else control.split(len(batches[0]))
        sizes = [batch.shape[0] for batch in batches]
        total = self.recipe.epochs * self.steps_per_epoch
        rates = [learning_rate(self.recipe, (done + i + 0.5) / total) for i in range(len(sizes))]
        factors = torch.tensor(
            [self.optimizer.factors(rates[i], done + i + 1, size) for i, size in enumerate(sizes)],
            device=indices.device,
        )

        losses, scores = zip(*map(self.step, batches, controls, factors), strict=True)

        mean_losses = self.team.total(torch.stack(losses)).tolist()
        loss = sum(mean * size for mean, size in zip(mean_losses, sizes, strict=True))
        guesses = self.model.penalties(self.team.total(torch.cat(scores))).argmin(1)
        labels = self.labels[indices]
        mistakes = int(((guesses != labels) & (labels != NO_CHARACTER)).sum())
        return Progress(len(sizes), len(indices), loss / len(indices), mistakes, rates[-1])
