"""How a run goes besides its steps: which nets train on what, and when it ends early."""

from collections.abc import Iterable

from lenet.backends import Backend, Step
from lenet.data.dataset import Samples
from lenet.models import Network
from lenet.training.batches import Chunk, LineChunk
from lenet.training.recipe import Recipe
from lenet.training.tasks import task_of


class Stop(Exception):
    """The run ends before its last epoch. The message says why."""


class Procedure:
    """The usual way: one network, and every sample in every epoch."""

    outcome = ""  # what to say of a run that reaches its last epoch

    def __init__(self, network: Network, recipe: Recipe, train: Samples) -> None:
        self.network, self.recipe, self.train = network, recipe, train

    def begin(self, net: int) -> None:
        """Before the first epoch of the net of this number."""

    def chunks(
        self, net: int, epoch: int, backend: Backend, step: Step
    ) -> Iterable[Chunk | LineChunk]:
        """`epoch` counts from the start of the run. May raise Stop."""
        return task_of(self.network).chunks(self.recipe, self.train, epoch)

    def end_epoch(self, net: int, loss: float) -> str:
        """A reason to stop here, if there is one."""
        return ""


class PerceptronRule(Procedure):
    """It stops when no sample falls short of the margin, which need never happen."""

    outcome = "some samples still fall short of the margin: they may not be separable"

    def end_epoch(self, net: int, loss: float) -> str:
        return "every sample is beyond the margin" if loss == 0 else ""
