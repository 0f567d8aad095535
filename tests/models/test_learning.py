"""Whole networks learn, and do so step for step like twins made of torch's own operations."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from benchmarks.twin import stock_twin
from lenet import functional as LF
from lenet.checking import stock
from lenet.models import MLP, BoostedLeNet4, LeNet5, Perceptron, SmallAlexNet
from tests.functional.parity import CLASSIFIERS, every_device, nodes, pictures_for

MODELS = {
    **CLASSIFIERS,
    "SmallAlexNet": partial(SmallAlexNet, dropout=0),
    "LeNet5, full and max": partial(LeNet5, sparse=False, pooling="max", output="one_of_n"),
    "LeNet5, average and trained": partial(LeNet5, pooling="average", output="trained_rbf"),
}


class Sum(torch.nn.ModuleList):
    def forward(self, x):
        return sum(net(x) for net in self)


def twin_of(model):
    if isinstance(model, BoostedLeNet4):
        return Sum(stock_twin(net) for net in model.voters())
    return stock_twin(model)


@every_device
@pytest.mark.parametrize("name", MODELS)
def test_a_network_follows_its_stock_twin(name, device):
    model = MODELS[name]().to(device, torch.float64)
    twin, start = twin_of(model), [p.detach().clone() for p in model.parameters()]
    losses = (LF.softmax_cross_entropy, F.cross_entropy)
    if model.smallest_wins:
        losses = (LF.rbf_map_loss, stock.rbf_map_loss)
    optimizers = [torch.optim.SGD(net.parameters(), 0.01, momentum=0.9) for net in (model, twin)]

    for _ in range(5):
        x = pictures_for(model, 4, device=device, dtype=torch.float64).clamp(min=-0.1)
        labels = torch.randint(10, (4,), device=device)
        found = [loss(net(x), labels) for loss, net in zip(losses, (model, twin), strict=True)]
        for loss, optimizer in zip(found, optimizers, strict=True):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        assert_close(*found, rtol=1e-10, atol=1e-10)
        assert_close([*model.parameters()], [*twin.parameters()], rtol=1e-10, atol=1e-10)

    assert not any(map(torch.equal, model.parameters(), start))
    assert not any(hasattr(node, "_forward_cls") for node in nodes(twin(x))), (
        "the twin is not stock"
    )


CORNERS = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
XOR, AND = torch.tensor([[0.0], [1], [1], [0]]), torch.tensor([[0.0], [0], [0], [1]])


def solves(model, loss, targets):
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0, momentum=0.9)
    for _ in range(400):
        optimizer.zero_grad()
        loss(model(CORNERS), targets).backward()
        optimizer.step()
    return torch.equal(model(CORNERS) > 0, targets > 0)


def test_a_hidden_layer_solves_xor():
    assert solves(MLP(["xor"], inputs=2, hidden=4), LF.sigmoid_cross_entropy, XOR)


def test_a_perceptron_solves_and_but_not_xor():
    assert solves(Perceptron(["and"], inputs=2), LF.perceptron_loss, 2 * AND - 1)
    assert not solves(Perceptron(["xor"], inputs=2), LF.perceptron_loss, 2 * XOR - 1)
