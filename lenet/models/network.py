"""What all the networks share: named layers in a row, and what their inputs and outputs mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from lenet.nn import Squash

DIGITS = tuple("0123456789")


@dataclass(frozen=True)
class Retina:
    """How a square picture is shown to a network: scaled to `box` pixels, centred in `plane`."""

    plane: int = 32
    box: int = 28
    background: float = -0.1  # with this ink, MNIST has mean 0 and variance about 1
    ink: float = 1.175


class Network(nn.Sequential):
    """(N, 1, plane, plane) → (N, classes). The layers run in the order they are assigned."""

    retina = Retina()
    smallest_wins = False

    def __init__(self, classes: Sequence[str], **options: Any) -> None:
        super().__init__()
        self.classes = tuple(classes)
        self.options = options  # with the classes, all that a checkpoint needs to build it again
        # Training measures these two, and checkpoints carry them.
        self.extent = 20 / 28  # how much of a training picture's side the character spans
        self.thresholds: dict[str, float] = {}  # when to reject a reading

    def penalties(self, scores: Tensor) -> Tensor:
        """The outputs, turned so that the smallest wins whatever the network."""
        return scores if self.smallest_wins else -scores

    def nets(self) -> list["Network"]:
        """The parts that are trained one after another."""
        return [self]

    def __getitem__(self, index: Any) -> Any:
        # A slice of a network is no network of that kind, which is what Sequential would build.
        return nn.Sequential(*self)[index]


def squashed(*modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(*modules, Squash())
