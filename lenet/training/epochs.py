"""An epoch of one network: cutting it into batches for the loop, and adding up what comes back."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from lenet.backends import Step
from lenet.errors import LenetError
from lenet.models import Network
from lenet.models.objective import Objective
from lenet.training.batches import Batch, Chunk, LineChunk, seed_for
from lenet.training.loop import Learner, train_on
from lenet.training.muon import Muon
from lenet.training.optimizers import SGD, AdamW, LevenbergMarquardt
from lenet.training.recipe import Recipe
from lenet.training.schedules import learning_rate
from lenet.training.tasks import task_of
from lenet.training.team import Team
from lenet.wording import setting

OPTIMIZERS = {"sgd": SGD, "adamw": AdamW, "muon": Muon, "levenberg_marquardt": LevenbergMarquardt}


@dataclass(frozen=True)
class Progress:
    """What happened over some consecutive steps."""

    steps: int
    samples: int
    loss: float  # the mean over the samples
    mistakes: int
    rate: float  # at the last step


def learner_for(network: Network, recipe: Recipe, pictures: Tensor) -> Learner:
    trainable = {name: p for name, p in network.named_parameters() if p.requires_grad}
    weights = [p for name, p in trainable.items() if name.endswith("weight")]
    return Learner(
        network.train(),
        task_of(network).inputs(pictures),
        Objective(recipe.loss, recipe.temperature, recipe.rubbish, recipe.l2, weights),
        OPTIMIZERS[recipe.optimizer](trainable, recipe),
    )


class Epochs:
    def __init__(self, network: Network, recipe: Recipe, labels: Tensor, team: Team) -> None:
        self.network, self.recipe, self.labels, self.team = network, recipe, labels, team
        # Batch normalisation needs two samples in each process, so a smaller last batch is dropped.
        normalises = any("BatchNorm" in type(layer).__name__ for layer in network.modules())
        self.smallest = 2 * team.size if normalises else 1
        if min(recipe.batch_size, len(labels)) < self.smallest:
            raise LenetError(
                f"batch normalisation needs batches of {self.smallest} or more samples; "
                f"give a larger {setting('batch_size')}"
            )
        self.steps = math.ceil((len(labels) - self.smallest + 1) / recipe.batch_size)  # an epoch's

    def train(
        self, number: int, chunks: Iterable[Chunk | LineChunk], learner: Learner, step: Step
    ) -> Iterator[Progress]:
        """Train on the chunks as the epoch of this number, counted from 0."""
        seed = seed_for(self.recipe.seed, number, self.team.rank + 1)  # for dropout
        torch.default_generator.manual_seed(seed)
        if self.team.device.type != "cpu":
            torch.get_device_module(self.team.device).manual_seed(seed)
        chunks = (c.to(self.team.device) for c in chunks if len(c.indices) >= self.smallest)
        first, done = next(chunks), number * self.steps
        learner.optimizer.begin_epoch(self.network, lambda n: step.inputs(*first.part(slice(0, n))))
        for chunk in chain([first], chunks):
            progress = self._train(chunk, done, learner, step)
            done += progress.steps
            yield progress

    def _train(self, chunk: Chunk | LineChunk, done: int, learner: Learner, step: Step) -> Progress:
        recipe, team, count = self.recipe, self.team, len(chunk.indices)
        starts = range(0, count - self.smallest + 1, recipe.batch_size)
        sizes = [min(recipe.batch_size, count - start) for start in starts]
        numbers = range(done + 1, done + 1 + len(sizes))
        rates = [learning_rate(recipe, (n - 0.5) / (recipe.epochs * self.steps)) for n in numbers]
        optimizer, labels = learner.optimizer, self.labels[chunk.indices]
        factors = optimizer.θ.new_tensor(list(map(optimizer.factors, rates, numbers, sizes)))
        parts = map(team.part, starts, sizes)
        batches = [
            Batch(*chunk.part(mine), labels[mine], share, row)
            for (mine, share), row in zip(parts, factors, strict=True)
        ]

        losses, scores = zip(*train_on(batches, step, team), strict=True)

        counted = [batch.share * size for batch, size in zip(batches, sizes, strict=True)]
        mistakes = task_of(self.network).mistakes(batches, scores)
        totals = torch.stack([torch.stack(losses) @ factors.new_tensor(counted), mistakes])
        team.add_up(totals)
        loss, wrong = totals.tolist()
        return Progress(len(sizes), sum(sizes), loss / sum(sizes), round(wrong), rates[-1])
