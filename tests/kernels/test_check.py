"""The Functions are the truth: a twin notices an edit to them, and nothing else."""

import sys

import pytest
import torch
from torch.nn import Sequential
from torch.testing import assert_close

import lenet
from lenet import nn
from lenet.functional import convolution
from lenet.kernels import agree, explain
from lenet.kernels.runtime import check
from lenet.models import LeNet5, ModernLeNet


def function(name):
    """The Function in that file of `lenet.functional`."""
    module = sys.modules[f"lenet.functional.{name}"]
    kinds = [v for v in vars(module).values() if isinstance(v, type)]
    return next(k for k in kinds if k.__module__ == module.__name__ and hasattr(k, "backward"))


def edited(name, method, edit):
    """An edit is given the method as it was, and then the method's arguments."""

    def apply(monkeypatch):
        before = getattr(function(name), method)
        monkeypatch.setattr(function(name), method, staticmethod(lambda *a: edit(before, *a)))

    return apply


def scaled(name, which, factor=1.001):
    def edit(backward, *arguments):
        gradients = list(backward(*arguments))
        gradients[which] = gradients[which] * factor
        return tuple(gradients)

    return edited(name, "backward", edit)


def every_tie_wins(monkeypatch):
    def forward(x, *_):
        most = torch.nn.functional.max_pool2d(x.detach(), 2)
        spread = most.repeat_interleave(2, 2).repeat_interleave(2, 3)
        winners = 4 * torch.nn.functional.avg_pool2d(x * (x == spread), 2)
        return most + (winners - winners.detach())

    monkeypatch.setattr(lenet.functional, "max_pool2d", forward)


def leaky(backward, ctx, δ):
    return 0.999 * backward(ctx, δ) + 0.001 * δ


OUTPUT, DX, DW, DB = "output", "of its input", "of its weight", "of its bias"
EDITS = {
    "dx 0.1% off": (scaled("linear", 0), LeNet5, "f6.1 (Linear)", DX),
    "dw 0.1% off": (scaled("sparse_convolution", 1), LeNet5, "c3.0 (SparseConv2d)", DW),
    "db 0.1% off": (scaled("subsample", 2), LeNet5, "s2.0 (Subsample)", DB),
    "the last dx 0.1% off": (scaled("rbf", 0), LeNet5, "output.0 (RBF)", DX),
    "an unrotated kernel": (
        lambda patch: patch.setattr(convolution, "rot180", lambda w: w),
        *(LeNet5, "c1.0 (Conv2d)", DX),
    ),
    "another constant": (
        lambda patch: patch.setattr(sys.modules["lenet.functional.squash"], "S", 0.667),
        *(LeNet5, "c1.1 (Squash)", OUTPUT),
    ),
    "no bias, which starts at 0": (
        edited("subsample", "forward", lambda f, x, c, b: f(x, c, 0 * b)),
        *(LeNet5, "s2.0 (Subsample)", OUTPUT),
    ),
    "the wrong map's coefficient": (
        edited("subsample", "forward", lambda f, x, c, b: f(x, c.flip(0), b)),
        *(LeNet5, "s2.0 (Subsample)", OUTPUT),
    ),
    "a clipped coefficient": (
        edited("subsample", "forward", lambda f, x, c, b: f(x, c.clamp(-2, 2), b)),
        *(LeNet5, "s2.0 (Subsample)", OUTPUT),
    ),
    "a clipped δ": (
        edited("squash", "backward", lambda f, ctx, δ: f(ctx, δ.clamp(-1, 1))),
        *(LeNet5, "c1.1 (Squash)", DX),
    ),
    "a leaky backward": (edited("relu", "backward", leaky), ModernLeNet, "c1.1 (ReLU)", DX),
    "a ceiling of 6": (
        edited("relu", "forward", lambda f, z: f(z).clamp(max=6)),
        *(ModernLeNet, "c1.1 (ReLU)", OUTPUT),
    ),
    "every tie wins": (every_tie_wins, ModernLeNet, "s2.0 (MaxPool2d)", DX),
}


def passes(net, x):
    y = net(x)
    return y, torch.autograd.grad(y.sum(), [x, *net.parameters()])


def complaints(capsys):
    return [line for line in capsys.readouterr().err.splitlines() if "Compiling" not in line]


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_named_once_and_obeyed(edit, monkeypatch, capsys):
    apply, network, layer, what = EDITS[edit]
    apply(monkeypatch)
    model, x = network(), torch.zeros(1, 1, 32, 32, requires_grad=True)
    fast = lenet.accelerate(model)
    for _ in range(2):
        assert_close(passes(fast, x), passes(model, x), rtol=0, atol=0)
    (line,) = complaints(capsys)
    assert line.startswith(f"{layer} differs")
    assert f"{what}, so" in line


def blank(*_):
    raise NotImplementedError("still to be written")


@pytest.mark.parametrize("scoring", [torch.no_grad, torch.inference_mode])
def test_a_blank_backward_scores_but_does_not_train(scoring, monkeypatch):
    edited("rbf", "backward", blank)(monkeypatch)
    model, x = LeNet5(), torch.randn(2, 1, 32, 32)
    fast = lenet.accelerate(model)
    with scoring():
        assert_close(fast(x), model(x))
        assert explain(model, x).fused
    for _ in range(2):
        with pytest.raises(NotImplementedError, match="still to be written"):
            fast(x)


def test_a_layer_that_is_thawed_is_checked(monkeypatch, capsys):
    def edit(backward, ctx, δ):
        dx, dw, db = backward(ctx, δ)
        return dx, None if dw is None else 2 * dw, db

    edited("linear", "backward", edit)(monkeypatch)
    model, x = Sequential(nn.Linear(16, 10)), torch.randn(2, 16)
    model[0].weight.requires_grad_(False)
    fast = lenet.accelerate(model)
    assert "Fused" in type(fast(x).grad_fn).__name__
    model.requires_grad_()
    assert "Fused" not in type(fast(x).grad_fn).__name__
    assert len(complaints(capsys)) == 1


@pytest.mark.parametrize("factor", [1, 0, 1e-30, 1e30, torch.nan])
@pytest.mark.parametrize("network", [LeNet5, ModernLeNet])
def test_no_weights_raise_an_alarm_or_are_touched(network, factor, capsys):
    model, x = network(), torch.randn(2, 1, 32, 32)
    for weight in model.parameters():
        weight.data *= factor
    before = {name: t.clone() for name, t in model.state_dict().items()}, torch.get_rng_state()
    assert "Fused" in type(lenet.accelerate(model)(x).grad_fn).__name__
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


def test_a_flipped_kink_is_tried_again(monkeypatch):
    flips = [True] * (len(check.COARSE) - 1)

    def flip(backward, ctx, δ):
        return δ if flips and flips.pop() else backward(ctx, δ)

    edited("relu", "backward", flip)(monkeypatch)
    assert explain(Sequential(nn.Linear(16, 10), nn.ReLU()), torch.randn(2, 16)).fused
    assert not flips


@pytest.mark.parametrize("size", [1e-20, 1, 1e20])
def test_agreement_is_relative_to_the_largest_finite_element(size):
    expected = size * torch.tensor([1, 0, torch.inf, torch.nan])
    assert agree(expected + 1e-5 * size, expected, 1e-4)
    assert not agree(expected * 1.001, expected, 1e-4)
    assert not agree(expected.nan_to_num(0, torch.inf), expected, 1e-4)
    assert not agree(expected.nan_to_num(torch.nan), expected, 1e-4)
    assert not agree(expected[None], expected, 1e-4)
