"""The network on show, with what the page needs to know of its run."""

from dataclasses import dataclass, replace
from pathlib import Path

from torch.nn import Module

from lenet import nn
from lenet.errors import LenetError
from lenet.models import BoostedLeNet4, Network
from lenet.training import checkpoint
from lenet.training.bundled import reader
from lenet.training.recipe import Recipe

Convolution = nn.Conv2d | nn.SparseConv2d


@dataclass(frozen=True)
class Subject:
    network: Network
    recipe: Recipe  # its loss is where δ starts
    run: str
    note: str = ""


def open_subject(run: checkpoint.Run, data: str | None = None) -> Subject:
    """`data` says where the run's data set is now, if it has moved."""
    network, training = checkpoint.read(run)
    note = ""
    if isinstance(network, BoostedLeNet4):
        note = "This is net 1 of a boosted LeNet-4: the answers and mistakes shown are its alone."
        network.net1.extent = network.extent
        network = network.net1
    if convolution_in(network) is None:
        raise LenetError(
            f"{run} holds a network with no convolution to show ({type(network).__name__}); "
            "give the run of a LeNet, or no run for the bundled one"
        )
    if training:
        recipe = Recipe.from_dict(training["recipe"])
    else:  # weights alone, as the bundled ones are; the reader's loss needs distances
        recipe = reader if network.smallest_wins else replace(reader, loss="softmax_cross_entropy")
    name = "the bundled weights" if run is None else str(Path(run))
    return Subject(network, replace(recipe, data=data or recipe.data), name, note)


def convolution_in(layer: Module) -> Convolution | None:
    return next((step for step in nn.steps(layer) if isinstance(step, Convolution)), None)
