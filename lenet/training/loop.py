"""The training loop: take a batch, forward, loss, backward, update."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torch import Tensor

from lenet.backends import Step
from lenet.data.warp import Source
from lenet.models import Network
from lenet.models.objective import Objective
from lenet.training.batches import Batch
from lenet.training.optimizers import SGD
from lenet.training.team import Team


@dataclass
class Learner:
    """What a step computes. A back end may compute the same faster, once it has been checked."""

    network: Network
    inputs: Source
    objective: Objective
    optimizer: SGD

    def backpropagate(self, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        self.optimizer.zero_grad()
        scores = self.network(x)  # forward
        loss = self.objective(scores, labels)
        loss.backward()  # δ runs back through each Function, and leaves the gradients in g
        return loss.detach(), scores.detach()


def train_on(batches: Iterable[Batch], step: Step, team: Team) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields each batch's loss and scores. It reads no value, so a GPU never waits for the host."""
    for batch in batches:
        x = step.inputs(batch.indices, batch.warps)
        loss, scores = step.backpropagate(x, batch.labels)
        team.add_up(step.gradient, batch.share)  # under torchrun, over the processes
        step.update(batch.factors)
        yield loss, scores
