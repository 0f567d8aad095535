"""AlexNet against the paper's network, written out again in stock torch."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from lenet import functional as LF
from lenet.models import AlexNet, SmallAlexNet, alexnet
from tests.functional.parity import Operations, nodes, pictures_for


def stock_alexnet():
    def normalise_and_pool():
        return nn.LocalResponseNorm(5, alpha=5 * 1e-4, beta=0.75, k=2), nn.MaxPool2d(3, 2)

    return nn.Sequential(
        *(nn.Conv2d(3, 96, 11, stride=4), nn.ReLU(), *normalise_and_pool()),
        *(nn.Conv2d(96, 256, 5, padding=2, groups=2), nn.ReLU(), *normalise_and_pool()),
        *(nn.Conv2d(256, 384, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(384, 384, 3, padding=1, groups=2), nn.ReLU()),
        *(nn.Conv2d(384, 256, 3, padding=1, groups=2), nn.ReLU(), nn.MaxPool2d(3, 2)),
        *(nn.Flatten(), nn.Linear(9216, 4096), nn.ReLU(), nn.Dropout(0.5)),
        *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout(0.5)),
        nn.Linear(4096, 1000),
    )


def test_the_papers_network_has_the_outputs_and_gradients_of_stock_torch():
    # In float32, rounding would now and then flip a rectifier in one and not in the other.
    ours = AlexNet(1000).double()
    with torch.device("meta"):
        stock = stock_alexnet()
    assert sum(p.numel() for p in ours.parameters()) == 60_965_224
    pairs = zip(ours.parameters(), stock.named_parameters(), strict=True)
    stock.load_state_dict({name: w.view(like.shape) for w, (name, like) in pairs}, assign=True)
    x, label = ours.example(1).requires_grad_(), torch.tensor([7])

    def both_passes(model, loss):
        torch.manual_seed(0)  # for the same dropout
        y = model(x)
        with Operations() as operations:
            gradients = torch.autograd.grad(loss(y, label), [x, *model.parameters()])
        borrowed = {name for name in operations.names if "backward" in name}
        return [y.detach(), *gradients], borrowed

    found, borrowed = both_passes(ours, LF.softmax_cross_entropy)
    expected, by_stock = both_passes(stock, F.cross_entropy)
    assert "convolution_backward" in by_stock and not borrowed
    for mine, theirs in zip(found, expected, strict=True):
        assert torch.dist(mine.flatten(), theirs.flatten()) < 1e-12 * theirs.norm()


@pytest.mark.parametrize(("network", "column"), [(AlexNet, 1), (SmallAlexNet, -1)])
def test_the_table_of_layers_is_true(network, column):
    *rows, total = (line.split() for line in alexnet.__doc__.splitlines()[4:])
    model = network()
    x = pictures_for(model, 1)
    for row, (name, layer) in zip(rows, model.named_children(), strict=True):
        maps, *sides = (x := layer(x)).shape[1:]
        assert row[column] == (f"{maps}@{sides[0]}x{sides[1]}" if sides else str(maps)), name
    assert f"{sum(p.numel() for p in model.parameters()):,}" in total


def test_the_small_nets_normalisation_is_no_mere_constant():
    model = SmallAlexNet()
    a = model.c1[:-1](model.example())
    damping = (model.c1[-1](a) / a)[a > 0]
    assert damping.min() < 0.8 * damping.max()


def test_the_options_replace_every_such_layer():
    model = SmallAlexNet(pooling="average", activation="tanh", dropout=0)
    x = model.example()
    kinds = [type(node).__name__ for node in nodes(model(x))]
    assert (kinds.count("AvgPool2dBackward"), kinds.count("TanhBackward")) == (3, 7)
    assert_close(model(x), model(x))
