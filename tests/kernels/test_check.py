"""Each plan is compared with its layers once: that finds a faulty kernel, and nothing else."""

import pytest
import torch
from torch.nn import Sequential
from torch.testing import assert_close

import lenet
from lenet import nn
from lenet.kernels import explain
from lenet.kernels.operations import activations
from lenet.kernels.planning.plan import make_plan
from lenet.kernels.runtime import check
from lenet.models import LeNet5, ModernLeNet
from tests.kernels.drawn import draw_network
from tests.kernels.test_edits import complaints, is_fused


def do_nothing():
    """Compiled in place of a kernel, as by a compiler that is wrong for this CPU."""


def dense_network():
    return Sequential(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 16))


def test_a_wrong_output_is_named_once_and_the_layers_run(monkeypatch, capsys):
    monkeypatch.setattr(activations, "activate", do_nothing)
    model, x = dense_network(), torch.randn(2, 16)
    fast = lenet.accelerate(model)
    for _ in range(2):
        assert torch.equal(fast(x), model(x))
    (line,) = complaints(capsys)
    assert line.startswith("From 0 to 2, the kernels differ in the output")
    report = explain(model, x)
    assert (report.fused, report.difference) == (False, line)
    assert str(report).endswith(line)
    assert not complaints(capsys)


def test_a_wrong_gradient_is_found_as_soon_as_it_is_wanted(monkeypatch, capsys):
    monkeypatch.setattr(activations, "activate_backward", do_nothing)
    model, x = dense_network(), torch.randn(2, 16)
    model[0].requires_grad_(False)
    fast = lenet.accelerate(model)
    assert is_fused(fast(x))
    model.requires_grad_()
    assert not is_fused(fast(x))
    (line,) = complaints(capsys)
    assert "differ in a gradient" in line


def test_a_difference_on_some_tries_only_is_a_flipped_kink(monkeypatch):
    flips = ["a gradient"] * (check.TRIES - 1)
    compare = check._compare
    monkeypatch.setattr(check, "_compare", lambda *a: flips.pop() if flips else compare(*a))
    assert explain(dense_network(), torch.randn(2, 16)).fused
    assert not flips


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_drawn_networks_raise_no_alarm():
    for seed in (*range(20), 143):  # the last normalises a constant, twice
        model, shape = draw_network(seed)
        plan = make_plan(layers := list(model), shape)
        wanted = [True, *(t.requires_grad for t in plan.tensors_of(layers))]
        assert not check.find_difference(plan, layers, torch.float32, wanted), seed


@pytest.mark.parametrize("factor", [0, 1e30, torch.nan])
@pytest.mark.parametrize("network", [LeNet5, ModernLeNet])
def test_no_weights_raise_an_alarm_or_are_touched(network, factor, capsys):
    model, x = network(), torch.randn(2, 1, 32, 32)
    for weight in model.parameters():
        weight.data *= factor
    before = {name: t.clone() for name, t in model.state_dict().items()}, torch.get_rng_state()
    assert is_fused(lenet.accelerate(model)(x))
    assert not complaints(capsys)
    after = dict(model.state_dict()), torch.get_rng_state()
    assert_close(after, before, rtol=0, atol=0, equal_nan=True)
    assert all(weight.grad is None for weight in model.parameters())


@pytest.mark.parametrize("units", [10, 20, 40])
def test_a_layer_that_is_always_saturated_raises_no_alarm(units):
    rbf = nn.RBF(torch.randn(3, units), trainable=True)
    model = Sequential(nn.Linear(16, units), nn.Tanh(), rbf, nn.Squash())
    assert explain(model, torch.randn(2, 16)).difference is None


def test_the_check_leaves_a_fused_dropout_its_random_numbers():
    model, x = Sequential(nn.Linear(16, 40), nn.Dropout(), nn.Linear(40, 10)), torch.randn(4, 16)
    assert all(row.fused for row in explain(model, x).layers)
    outputs = []
    for net in (lenet.accelerate(model), model):
        torch.manual_seed(1)
        outputs.append(net(x))
    assert_close(*outputs)
