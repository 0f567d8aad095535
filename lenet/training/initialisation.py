"""A recipe's network, before training."""

import torch

from lenet import nn
from lenet.errors import LenetError
from lenet.models import NETWORKS, Network
from lenet.training import checkpoint
from lenet.training.recipe import Recipe

SMALL = 0.05


@torch.no_grad()
def initial_model(recipe: Recipe, classes: tuple[str, ...]) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)
        model = NETWORKS[recipe.model](classes, **recipe.options)  # "fan_in": ±1/√F
        if recipe.weights == "small":
            for parameter in model.parameters():
                parameter.uniform_(-SMALL, SMALL)
        if recipe.weights == "wide":  # ±√(3/F), whose standard deviation is 1/√F
            for layer in model.modules():
                if isinstance(layer, nn.Conv2d | nn.SparseConv2d | nn.Linear):
                    layer.weight.mul_(3**0.5)
        if recipe.weights == "paper":
            _draw_as_in_the_paper(model)
    if recipe.init is not None:
        _take_weights(model, checkpoint.load(recipe.init))
    return model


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


def _take_weights(model: Network, trained: Network) -> None:
    """All of them, except that other classes need an output layer of their own."""
    ours, theirs = model.state_dict(), trained.state_dict()
    if model.classes != trained.classes:
        theirs |= {name: ours[name] for name in theirs if "output" in name and name in ours}
    shapes = [{name: t.shape for name, t in state.items()} for state in (ours, theirs)]
    if type(model) is not type(trained) or shapes[0] != shapes[1]:
        raise LenetError(
            f"--init holds a {type(trained).__name__} whose layers are not those of this recipe's "
            f"{type(model).__name__}; choose the --recipe that it was trained with"
        )
    model.load_state_dict(theirs)
