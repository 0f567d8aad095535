"""The task of classifying pictures: its batches, its mistakes and its scores.

`reading/task.py` has the same for lines of writing.
"""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import Module

from lenet.data import augment
from lenet.data.dataset import Samples
from lenet.functional import NO_CHARACTER
from lenet.models import Network
from lenet.models.network import by_task
from lenet.scoring import (
    calibrate,
    penalties_of,
    share_wrong,
)
from lenet.training.batches import Batch, every_sample
from lenet.training.recipe import Recipe
from lenet.training.team import Team

SAMPLES_PER_READING = 8192  # reading a value makes the host wait for a GPU, so it is done seldom


class Guesses:
    """A network's answers to some pictures."""

    def __init__(self, samples: Samples, penalties: Tensor) -> None:
        self.samples, self.penalties = samples, penalties
        self.error = share_wrong(penalties, samples.labels)
        self.finite = bool(penalties.isfinite().all())

    def thresholds(self, held_out: bool) -> dict[str, float]:
        """When to reject. A run that holds out no samples has to judge by some that it learnt."""
        return calibrate(self.penalties)

    def metrics(self) -> dict[str, float]:
        """Besides the error."""
        return {}


class Classification:
    def __init__(self, network: Network) -> None:
        self.network = network

    def inputs(self, train: Samples) -> augment.Inputs:
        return augment.Inputs(train.pictures, self.network.retina, self.network.example(0).dtype)

    def batches(self, recipe: Recipe, train: Samples, epoch: int) -> Iterator[Batch]:
        return every_sample(recipe, train, self.network.retina, epoch)

    def mistakes(self, batches: Sequence[Batch], scores: Sequence[Tensor]) -> Tensor:
        """How many samples were wrong, in the batches that have a share."""
        truth = torch.cat(
            [b.labels if b.share else torch.full_like(b.labels, NO_CHARACTER) for b in batches]
        )
        guesses = self.network.penalties(torch.cat(list(scores))).argmin(1)
        return ((guesses != truth) & (truth != NO_CHARACTER)).sum()

    def monitored(self, train: Samples) -> Samples:
        """The training samples to look at, in a run that holds out none."""
        some = train[:2000]
        return some[some.labels != NO_CHARACTER]

    def score(self, samples: Samples, forward: Module | None = None) -> Guesses:
        """`forward` may run in the network's place: its accelerated twin."""
        return Guesses(samples, penalties_of(self.network, samples.pictures, forward))


@by_task
def task_of(network: Network) -> Classification:
    return Classification(network)


class Tally:
    """An epoch's loss and training error. `report` gets the mean loss of every few batches."""

    def __init__(
        self, task: Classification, team: Team, steps: int, report: Callable[[float], None]
    ) -> None:
        self.task, self.team, self.steps_left, self.report = task, team, steps, report
        self.samples, self.loss, self.mistakes = 0, 0.0, 0
        self.unread: list[tuple[Batch, Tensor, Tensor]] = []
        self.unread_samples = 0

    def add(self, batch: Batch, loss: Tensor, scores: Tensor) -> None:
        self.unread.append((batch, loss, scores))
        self.unread_samples += batch.size
        self.steps_left -= 1
        if self.unread_samples >= SAMPLES_PER_READING or self.steps_left == 0:
            self._read()

    def totals(self) -> dict[str, float]:
        if self.unread:
            self._read()
        means = {"loss": self.loss / self.samples, "train_error": self.mistakes / self.samples}
        return means | {"samples": self.samples}

    def _read(self) -> None:
        batches, losses, scores = zip(*self.unread, strict=True)
        stacked = torch.stack(losses)
        loss = float(stacked @ stacked.new_tensor([batch.size for batch in batches]))
        self.report(loss / self.unread_samples)
        self.mistakes += int(self.team.add_up(self.task.mistakes(batches, scores)))
        self.loss, self.samples = self.loss + loss, self.samples + self.unread_samples
        self.unread, self.unread_samples = [], 0
