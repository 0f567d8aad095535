"""What the trainer asks of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence, Set
from typing import Any

from PIL import Image
from torch import Tensor
from torch.nn import Module

from lenet.data.dataset import Samples
from lenet.data.warp import Source
from lenet.models import Network
from lenet.training.batches import Batch, Chunk, LineChunk
from lenet.training.material import Material, Scorable
from lenet.training.recipe import Recipe


class Scored(ABC):
    """A network's answers to some samples."""

    error: float  # the share of the samples that it got wrong
    finite: bool

    @abstractmethod
    def thresholds(self, held_out: bool) -> dict[str, float]:
        """When to reject a reading. `held_out` says that the network has not trained on these."""

    @abstractmethod
    def figures(self) -> dict[str, Image.Image]:
        """For the dashboard, by tag."""

    def metrics(self) -> dict[str, float]:
        """Besides the error."""
        return {}


class Task(ABC):
    def __init__(self, network: Network) -> None:
        self.network = network

    @staticmethod
    @abstractmethod
    def begin(
        recipe: Recipe, model: Module | None, data: Any, chosen: Set[str]
    ) -> tuple[Recipe, Network, Material]:
        """The recipe as it will run, the network before training, and its samples."""

    @abstractmethod
    def reopen(self, recipe: Recipe, data: Any) -> Material | None:
        """The samples of a run that has begun, or None if `data` cannot be those."""

    @abstractmethod
    def scorable(self, data: Any, label_column: str | None) -> Scorable:
        """The test split. Data that have none, unless they are the run's own, count whole."""

    @abstractmethod
    def fingerprint(self, samples: Any) -> int:
        """Changes if the samples do."""

    @abstractmethod
    def inputs(self, pictures: Any) -> Source: ...

    @abstractmethod
    def chunks(self, recipe: Recipe, train: Any, epoch: int) -> Iterator[Chunk | LineChunk]:
        """Every sample once, with its distortion."""

    @abstractmethod
    def mistakes(self, batches: Sequence[Batch], scores: Sequence[Tensor]) -> Tensor:
        """How many samples were wrong, in the batches that have a share."""

    @abstractmethod
    def watched(self, train: Any) -> Samples:
        """The training samples to look at, in a run that holds out none."""

    @abstractmethod
    def score(self, samples: Any, forward: Module | None = None) -> Scored:
        """`forward` may run in the network's place: its accelerated twin."""

    @abstractmethod
    def figure(self, train: Any) -> Image.Image:
        """Some samples with their labels, just as they were read."""
