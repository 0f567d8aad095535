"""The mistakes that learners make, planted one at a time. The checks must catch each."""

import pytest
import torch

from lenet import functional as LF
from lenet import nn
from lenet.checking.cases import CASES
from lenet.checking.measure import measure
from lenet.errors import LenetError
from lenet.functional import convolution as conv
from lenet.functional._blocks import spread
from lenet.functional.batch_norm import BatchNorm
from lenet.functional.losses.perceptron import PerceptronLoss
from lenet.functional.losses.sigmoid_cross_entropy import SigmoidCrossEntropy
from lenet.functional.max_pool import MaxPool2d
from lenet.functional.sigmoid import Sigmoid
from lenet.functional.squash import Squash
from lenet.models import LeNet4, LeNet5


def case(name):
    return next(case for case in CASES if case.name == name)


def bias_as_l1_norm(δ):
    return δ.abs().sum((0, 2, 3))


def unskip_without_the_remainder(δ, stride, size, unskip=conv.unskip):
    return unskip(δ, stride, [(n - 1) * k + 1 for n, k in zip(δ.shape[2:], stride, strict=True)])


def dw_from_the_cropped_input(δ, x, padding, kernel_gradient=conv.kernel_gradient):
    """The border is put back as zeros, so that the numbers give it away and not just the shape."""
    return kernel_gradient(δ, conv.pad(conv.crop(x, padding), padding), padding)


def activation_left_out(ctx, δ):
    return δ


def normalised_output(z, y):
    a = torch.sigmoid(z)
    h = a / a.norm(dim=1, keepdim=True)
    return -(y * h.log() + (1 - y) * (1 - h).log()).sum() / len(z)


def criterion_without_margin(z, y, b):
    return (-y * z).clamp(min=0).sum() / len(z)


def extremes_at_one(z):
    return torch.tanh(2 / 3 * z)


def every_tie_is_paid(ctx, δ, _):
    return spread(δ, (2, 2), ctx.map_size), None, None, None


def only_the_last_window_pays(ctx, δ, _):
    dx = δ.new_zeros(*δ.shape[:2], *ctx.map_size)
    dx = dx.flatten(2).scatter(2, ctx.saved_tensors[0].flatten(2), δ.flatten(2)).view_as(dx)
    return dx, None, None, None


def statistics_taken_for_constants(ctx, δ, backward=BatchNorm.backward):
    ctx.own = False
    return backward(ctx, δ)


def slightly_off(ctx, δ, backward=Sigmoid.backward):
    return 1.0005 * backward(ctx, δ)


MISTAKES = [
    (conv, "bias_gradient", bias_as_l1_norm, "conv2d"),
    (conv, "bias_gradient", bias_as_l1_norm, "sparse_conv2d"),
    (conv, "kernel_gradient", dw_from_the_cropped_input, "conv2d: padding"),
    (conv, "rot180", torch.clone, "conv2d"),
    (Squash, "backward", activation_left_out, "squash"),
    (Squash, "forward", extremes_at_one, "squash"),
    (SigmoidCrossEntropy, "forward", normalised_output, "sigmoid_cross_entropy"),
    (PerceptronLoss, "forward", criterion_without_margin, "perceptron_loss"),
    (MaxPool2d, "backward", every_tie_is_paid, "max_pool2d: all ties"),
    (MaxPool2d, "backward", only_the_last_window_pays, "max_pool2d: overlap and padding"),
    (BatchNorm, "backward", statistics_taken_for_constants, "batch_norm: training"),
    (Sigmoid, "backward", slightly_off, "sigmoid"),
]


@pytest.mark.parametrize(("owner", "name", "mistake", "caught_by"), MISTAKES)
def test_a_planted_mistake_fails_its_case(owner, name, mistake, caught_by, monkeypatch):
    monkeypatch.setattr(owner, name, mistake)
    assert not measure(case(caught_by)).passed


def test_unskipping_without_the_remainder_fails_only_where_there_is_one(monkeypatch):
    monkeypatch.setattr(conv, "unskip", unskip_without_the_remainder)
    assert measure(case("conv2d: one window")).passed
    with pytest.raises(LenetError, match="invalid gradient"):
        measure(case("conv2d: stride with a remainder"))


def test_a_backward_that_hides_its_second_derivative_fails(monkeypatch):
    def detached(ctx, δ):
        a = ctx.saved_tensors[0].detach()
        return δ * a * (1 - a)

    monkeypatch.setattr(Sigmoid, "backward", detached)
    errors = measure(case("sigmoid"))
    assert errors.differences < 1e-8 < 1e-2 < errors.second_order
    assert not errors.passed


def test_a_nan_fails(monkeypatch):
    monkeypatch.setattr(conv, "bias_gradient", lambda δ: δ.sum((0, 2, 3)) * torch.nan)
    assert not measure(case("conv2d")).passed


def test_zero_weights_do_not_solve_the_perceptron_criterion():
    assert LF.perceptron_loss(torch.zeros(4, 1), torch.ones(4, 1)) > 0


def test_lenet4_has_one_layer_fewer_than_lenet5():
    def layers(model):
        kinds = (nn.Conv2d, nn.SparseConv2d, nn.Subsample, nn.Linear, nn.RBF)
        return sum(isinstance(step, kinds) for step in nn.steps(model))

    assert (layers(LeNet4()), layers(LeNet5())) == (6, 7)
