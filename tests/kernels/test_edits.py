"""The kernels stand in for the definitions only while those are as shipped."""

import copy
import sys

import pytest
import torch
from torch.nn import Sequential
from torch.testing import assert_close

import lenet
from lenet import nn
from lenet.functional import convolution
from lenet.functional.squash import Squash
from lenet.kernels.graph import backend
from lenet.models import LeNet5
from tests.functional.parity import nodes


def is_fused(y):
    return any("Fused" in node.name() for node in nodes(y))


def complaints(capsys):
    return [line for line in capsys.readouterr().err.splitlines() if "Compiling" not in line]


def watch_squash(monkeypatch, factor=1):
    """Returns the list of the sizes of the batches that `Squash.backward` then gets."""
    batches, backward = [], Squash.backward

    def watched(ctx, δ):
        batches.append(len(δ))
        return backward(ctx, factor * δ)

    monkeypatch.setattr(Squash, "backward", staticmethod(watched))
    return batches


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = LeNet5()

    def forward(self, x):
        return self.body(x)


FAST = {
    "a Sequential": lambda: lenet.accelerate(LeNet5()),
    "a forward": lambda: lenet.accelerate(Net()),
    "torch.compile": lambda: torch.compile(Net(), backend=backend),
}


@pytest.mark.parametrize("kind", FAST)
def test_a_harmless_edit_between_calls_is_named_once_and_runs_until_it_is_undone(kind, capsys):
    fast, x = FAST[kind](), torch.randn(7, 1, 32, 32)
    assert is_fused(fast(x))
    with pytest.MonkeyPatch.context() as monkeypatch:
        batches = watch_squash(monkeypatch)
        for _ in range(2):
            y = fast(x)
            assert not is_fused(y)
            y.sum().backward()
    assert batches == [7] * 12
    assert is_fused(fast(x))
    (line,) = complaints(capsys)
    assert "Squash.backward" in line


def test_a_debugger_gets_the_plain_layers(monkeypatch):
    fast, x = lenet.accelerate(LeNet5()), torch.randn(2, 1, 32, 32)
    monkeypatch.setattr(sys, "gettrace", lambda: print)
    assert not is_fused(fast(x))


@pytest.mark.parametrize("first", [nn.Conv2d(1, 1, 1), nn.MaxPool2d(1)], ids=str)
def test_an_edit_between_the_two_passes_is_obeyed(first):
    """With the forward pass's mode and dropout, though x and the mode have changed since."""
    model = Sequential(
        *(first, nn.Conv2d(1, 3, 3, padding=1), nn.BatchNorm2d(3), nn.Squash(), nn.Dropout()),
        *(nn.Flatten(), nn.Linear(48, 5)),
    ).double()
    model[1].bias.requires_grad_(False)
    x, found = torch.randn(19, 1, 4, 4, dtype=torch.float64, requires_grad=True), []
    for net in (lenet.accelerate(copy.deepcopy(model)), model):
        torch.manual_seed(1)
        y = net(given := x.clone())
        assert is_fused(y) == (net is not model)
        if net is not model:
            given.data.zero_()
        net.eval()
        with pytest.MonkeyPatch.context() as monkeypatch:
            watch_squash(monkeypatch, factor=2)
            sources = [x, *(p for p in net.parameters() if p.requires_grad)]
            gradients = torch.autograd.grad(y.square().sum(), sources)
        found.append([*gradients, *net.buffers(), torch.get_rng_state()])
    assert_close(*found)


def test_explain_gives_the_edit_as_its_reason_and_prints_nothing(monkeypatch, capsys):
    monkeypatch.setattr(convolution, "rot180", lambda w: w)
    report = lenet.explain(LeNet5(), torch.randn(2, 1, 32, 32))
    assert not report.fused and "rot180" in report.difference
    assert {row.reason for row in report.layers} == {report.difference}
    assert not complaints(capsys)
