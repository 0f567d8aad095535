"""What all the networks share: named layers in a row, and what their inputs and outputs mean."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from importlib import import_module
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from lenet.errors import LenetError
from lenet.functional._checks import Pair, pair
from lenet.functional.rbf import RBF
from lenet.generators import keeping_generators, seed_generators
from lenet.models.objective import Objective
from lenet.models.provenance import Provenance
from lenet.nn import Squash, steps

Classes = Sequence[str] | int  # their names, or how many there are
Function = TypeVar("Function", bound=Callable[..., Any])
DIGITS = tuple("0123456789")
RBF_TEMPERATURE = 16.0  # that distances are divided by, unless a recipe has another


@dataclass(frozen=True)
class Retina:
    """How a picture is shown to a network: scaled to fit `box`, and centred in `plane`.

    Each is the side of a square, or (rows, columns). Training fills in the fields after `channels`,
    and they are then the record of the run's preprocessing.
    """

    plane: int | Pair = 32
    box: int | Pair = 28
    background: float = -0.1  # with this ink, MNIST has mean 0 and variance about 1
    ink: float = 1.175
    channels: int = 1
    levels: tuple[float, float] = (0, 255)  # the data's values that become `background` and `ink`
    padding: tuple[float, ...] = (0,)  # the data's value round a picture, or one for each channel
    bytes: bool = True  # whether the training pictures were bytes
    size: tuple[int, ...] | None = None  # their channels, rows and columns
    # What a picture of that size must share with them for a network of characters to take it as it
    # is: just the size, also the values of paper and ink, or for a file also MNIST's form. With
    # "nothing", the ink is found in every picture, as it was in training.
    keeps: Literal["size", "values", "form", "nothing"] = "form"
    # If given, each picture's own paper is removed and its ink is stretched to full contrast, but
    # as if it had at least this much, of 255.
    faintest_ink: float | None = None
    unknown: str | None = None  # why the preprocessing is not known, and what the network expects

    @property
    def gain(self) -> float:
        """No picture reaches a network without it, so this is where a guess is refused."""
        if self.unknown:
            raise LenetError(self.unknown)
        return (self.ink - self.background) / (self.levels[1] - self.levels[0])

    def value(self, level: float) -> float:
        """What the network gets for this value of the data."""
        return self.background + (level - self.levels[0]) * self.gain

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one input."""
        return self.channels, *pair("Retina", "plane", self.plane, 1)

    @property
    def box_size(self) -> Pair:
        return pair("Retina", "box", self.box, 1)


class Network(nn.Sequential):
    """(N, *retina.shape) → (N, classes). The layers run in the order they are assigned."""

    retina = Retina()
    task_module = ""  # of a network that does not classify pictures: see `by_task`

    def __init__(self, classes: Classes, **options: Any) -> None:
        super().__init__()
        counted = isinstance(classes, int | np.integer)
        self.classes = tuple(map(str, range(classes)) if counted else classes)  # type: ignore[arg-type]
        self.options = options  # the constructor's other arguments
        # Training measures these, and checkpoints carry them.
        self.extent: float | None = 20 / 28  # of a picture that a character spans; None for photos
        self.thresholds: dict[str, float] = {}  # when to reject a reading
        self.provenance: Provenance | None = None
        self.objective: Objective | None = None  # that it was trained by, if one of ours

    @property
    def smallest_wins(self) -> bool:
        """Whether the outputs are distances. Unless it is set, it follows the last layer."""
        last = steps(self)[-1]
        for declared in (vars(self), vars(last), vars(type(last))):
            if isinstance(declared.get("smallest_wins"), bool):
                return declared["smallest_wins"]
        with torch.inference_mode(False), torch.enable_grad():
            return getattr(self.trial().grad_fn, "_forward_cls", None) is RBF

    @smallest_wins.setter
    def smallest_wins(self, value: bool) -> None:
        vars(self)["smallest_wins"] = value

    def penalties(self, scores: Tensor) -> Tensor:
        """The outputs, turned so that the smallest wins whatever the network."""
        return scores if self.smallest_wins else -scores

    def probabilities(self, x: Tensor) -> Tensor:
        """(N, classes), whatever the outputs are. Gradients pass through it."""
        scores = self(x)
        if self.objective:
            return self.objective.logits(scores).softmax(-1)
        distances = self.smallest_wins and scores.dim() == 2  # a swept network has scaled its own
        return (-self.penalties(scores) / (RBF_TEMPERATURE if distances else 1)).softmax(-1)

    def nets(self) -> list["Network"]:
        """The parts that are trained one after another."""
        return [self]

    def example(self, count: int = 2) -> Tensor:
        """Inputs of noise, always the same, on the network's device and in its precision."""
        x = torch.rand(count, *self.retina.shape, generator=torch.Generator().manual_seed(0))
        x = self.retina.background + x * (self.retina.ink - self.retina.background)
        return x.to(next(self.parameters(), x))

    def trial(self) -> Tensor:
        """The outputs for `example`. Neither the network nor the random numbers move."""
        x = self.example()
        with evaluating(self), keeping_generators(x.device):
            seed_generators(0, x.device)
            return self(x.requires_grad_(torch.is_grad_enabled()).clone())

    def __getitem__(self, index: Any) -> Any:
        # A slice of a network is no network of that kind, which is what Sequential would build.
        return nn.Sequential(*self)[index]


def by_task(function: Function) -> Function:
    """Marks a function of a network that is written for classifying pictures.

    A network with another task, such as reading lines, names the module that has its own function
    of the same name. That is imported only then, so the core knows nothing of it.
    """

    @wraps(function)
    def chosen(network: Network, *arguments: Any) -> Any:
        if not network.task_module:
            return function(network, *arguments)
        return getattr(import_module(network.task_module), function.__name__)(network, *arguments)

    return chosen  # type: ignore[return-value]


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode for a while. Afterwards each layer is back in the mode that it had."""
    modes = [(layer, layer.training) for layer in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode


def option(name: str, value: str, choices: Mapping[str, Any]) -> Any:
    """What the value of one of a network's options stands for."""
    if value not in choices:
        raise ValueError(f"{name} is {' or '.join(choices)}, not {value!r}")
    return choices[value]


def squashed(*modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(*modules, Squash())
