"""The weights that a network starts from."""

from typing import Any

import torch
from torch import Tensor

from lenet import nn, opening
from lenet.data.dataset import Samples
from lenet.data.retina import present
from lenet.errors import LenetError
from lenet.models import Network, Swept, checkpoint
from lenet.models.blueprint import blueprint_of, difference, outline
from lenet.models.organising import organise, organising_layers
from lenet.models.wrapper import name_of, unwrapped
from lenet.training.recipe import Recipe
from lenet.wording import setting

SMALL = 0.05
UNLABELLED = 8000  # pictures, at most, that layers organise themselves on


@torch.no_grad()
def initialise(network: Network, recipe: Recipe, start: dict[str, Any] | None) -> None:
    """Our layers have drawn "fan_in", ±1/√F, which also leaves a user's own weights as they are.

    `start` is the recipe's `starting_point`.
    """
    match recipe.weights:
        case "small":
            for parameter in network.parameters():
                parameter.uniform_(-SMALL, SMALL)
        case "wide" | "he":  # a variance of 1/F, or He's 2/F, since a rectifier drops half
            for layer in network.modules():
                if isinstance(layer, nn.Conv2d | nn.SparseConv2d | nn.Linear):
                    layer.weight.mul_((6 if recipe.weights == "he" else 3) ** 0.5)
        case "paper":
            _draw_as_in_the_paper(network)
    if start:
        _take_weights(network, start)


def self_organise(network: Network, train: Samples, seed: int) -> list[str]:
    """Shows training pictures to the layers that learn without labels. Returns what to say."""
    if not (layers := organising_layers(network)):
        return []
    some = torch.randperm(len(train), generator=torch.Generator().manual_seed(seed))[:UNLABELLED]
    organise(network, present(train.pictures[some], network.retina).to(network.example(0)), seed)
    fewest = min(layer.pictures for layer in layers)
    earlier = f" before this run; a fresh network would get {len(some):,}" * (fewest != len(some))
    return [f"The features were organised without labels, on {fewest:,} pictures{earlier}"]


def _draw_as_in_the_paper(model: Network) -> None:
    """Uniform in ±2.4/F, where F is the number of inputs of the unit that the weight feeds."""
    for layer in model.modules():
        if isinstance(layer, nn.SparseConv2d):
            fan_in = layer.table.sum(1) * layer.weight[0].numel()
            layer.weight.uniform_(-2.4, 2.4).div_(fan_in[layer.table.nonzero()[:, 0], None, None])
        elif isinstance(layer, nn.Conv2d | nn.Linear):
            layer.weight.uniform_(-2.4, 2.4).div_(layer.weight[0].numel())
        elif isinstance(layer, nn.Subsample):
            layer.weight.uniform_(-2.4, 2.4).div_(4)
        else:
            continue
        if layer.bias is not None:
            layer.bias.zero_()


def starting_point(recipe: Recipe, swept: bool, data: Any = None) -> dict[str, Any] | None:
    """The model that `recipe.init` names, as its checkpoint describes it."""
    if recipe.init is None:
        return None
    bundled = checkpoint.BUNDLED_LINES if swept else checkpoint.BUNDLED
    _, saved = opening.unpack(bundled if recipe.init == "bundled" else recipe.init, data=data)
    return saved["model"]


def _take_weights(network: Network, earlier: dict[str, Any]) -> None:
    """All of them, except that other classes need an output layer of their own."""
    model = unwrapped(network)
    ours, theirs = model.state_dict(), earlier["weights"]
    if list(network.classes) != earlier["classes"]:
        last = next(reversed(ours)).rpartition(".")[0] + "."
        output = {n: t for n, t in ours.items() if n.startswith(last) or ".output." in f".{n}"}
        if isinstance(network, Swept):
            _keep_rows(output, theirs, [*network.classes, None], [*earlier["classes"], None])
        theirs |= output
    shapes = [{n: getattr(t, "shape", None) for n, t in state.items()} for state in (ours, theirs)]
    kind = earlier["layers"]["type"].rpartition(".")[2]
    if kind != name_of(network) or shapes[0] != shapes[1]:
        raise LenetError(
            f"{setting('init')} holds a {kind} whose layers are not those of this run's "
            f"{name_of(network)}; choose the recipe or the model that it was trained with"
        )
    if problem := difference(outline(earlier["layers"]), outline(blueprint_of(model))):
        raise LenetError(
            f"{setting('init')} holds another network: {problem}; choose the model that it was "
            "trained with, or pass what lenet.load returns to lenet.train"
        )
    model.load_state_dict(theirs)
    network.provenance = earlier["provenance"]


def _keep_rows(
    ours: dict[str, Tensor], theirs: dict[str, Tensor], now: list[Any], before: list[Any]
) -> None:
    """Copies the row of each output that both have, by its name."""
    shared = [name for name in now if name in before]
    to, source = ([names.index(name) for name in shared] for names in (now, before))
    for name, tensor in ours.items():
        earlier = theirs.get(name, tensor)
        if not isinstance(tensor, Tensor):  # a layer's extra state
            continue
        if earlier.shape == (len(before), *tensor.shape[1:]) and len(tensor) == len(now):
            tensor[to] = earlier[source].to(tensor)
        elif earlier.shape == tensor.shape:
            tensor.copy_(earlier)
