import copy

import pytest
import torch
from torch.nn import Sequential
from torch.testing import assert_close

import lenet
from lenet import nn
from lenet.kernels import explain, obstacles
from lenet.models import LeNet5


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = Sequential(nn.Linear(16, 16), nn.ReLU(), torch.nn.LayerNorm(16))
        self.unused = nn.Squash()
        self.dropout = torch.nn.Dropout()
        self.head = torch.nn.LazyLinear(3)
        self.sizes = []

    def forward(self, x):
        self.sizes.append(len(x))
        self.last = self.head(self.dropout(self.body(x.mul_(2))))
        return self.last


def reasons(model, x):
    return {row.name: row.reason for row in explain(model, x).layers if not row.fused}


@pytest.mark.parametrize("prepare", [lambda model: model, lenet.accelerate])
def test_the_table_has_a_row_for_each_layer_that_ran(prepare):
    report = explain(prepare(Net()), torch.randn(4, 16))
    assert (report.fused, report.difference) == (True, None)
    assert str(report) == repr(report)
    assert str(report).splitlines() == [
        "Layer    Class      Fused",
        "mul_()   function   no: there is no kernel for it",
        "body.0   Linear     yes",
        "body.1   ReLU       yes",
        "body.2   LayerNorm  no: there is no kernel for it",
        "dropout  Dropout    no: torch's own op is faster here",
        "head     Linear     no: torch's own op is faster here",
    ]


def test_the_model_the_batch_and_the_generator_are_left_alone():
    model, x = Net(), torch.randn(4, 16)
    names = [set(vars(module)) for module in model.modules()]
    before = copy.deepcopy((model.body.state_dict(), x, torch.get_rng_state()))
    weight = model.body[0].weight
    explain(model, x)
    assert_close((model.body.state_dict(), x, torch.get_rng_state()), before, rtol=0, atol=0)
    assert [set(vars(module)) for module in model.modules()] == names
    assert model.body[0].weight is weight
    assert model.sizes == []
    assert model.head.has_uninitialized_params()
    assert model(x).shape == (4, 3)


class Pair(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.tower = nn.Linear(16, 16)

    def forward(self, a, b, *, scale):
        return self.tower(a) - self.tower(b.mul_(scale))


def test_further_arguments_reach_forward_and_are_left_alone():
    a, b = torch.ones(2, 4, 16)
    assert [row.fused for row in explain(Pair(), a, b, scale=3).layers] == [
        True,
        False,
        True,
        False,
    ]
    assert b.equal(a)


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_torchscript_gets_a_row_alone_or_among_other_layers():
    x = torch.randn(4, 16)
    scripted = torch.jit.trace(torch.nn.Linear(16, 16), x)
    assert "TorchScript" in reasons(scripted, x)[""]
    model = Sequential(nn.Linear(16, 16), scripted)
    assert reasons(model, x) == {"1": "there is no kernel for it"}
    assert_close(lenet.accelerate(model)(x), model(x))


def test_hooks_and_replaced_forwards_get_a_row_wherever_they_are():
    model, x = LeNet5(), torch.randn(2, 1, 32, 32)
    assert len(explain(model, x).layers) == len(nn.steps(model))
    assert reasons(model, x) == {}
    for name in ("", "c3", "output.0"):
        with model.get_submodule(name).register_forward_hook(lambda *_: None):
            assert reasons(model, x) == {name: "it has a hook"}
    model.output.forward = lambda x: x
    assert reasons(model, x) == {"output": "its forward is replaced"}


def test_other_devices_autocast_and_no_numba(monkeypatch):
    model, x = Sequential(nn.Linear(16, 10)), torch.randn(2, 16)
    assert "input is on meta" in reasons(copy.deepcopy(model).to("meta"), x.to("meta"))["0"]
    with torch.autocast("cpu"):
        assert reasons(model, x) == {"0": "autocast is on"}
    monkeypatch.setattr(obstacles, "available", lambda: False)
    assert reasons(model, x) == {"0": "Numba is not available"}
