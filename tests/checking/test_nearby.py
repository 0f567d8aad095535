"""An example with constant tensors is checked at a second point too, which must be a fair one."""

import pytest
import torch
import torch.nn.functional as F
from torch import full, nn, ones, randn, zeros

from lenet import gradcheck
from tests.checking.functions import failures, function, results


class Holding(nn.Module):
    def __init__(self, layer, w, trained=True):
        super().__init__()
        self.layer, self.w = layer, nn.Parameter(w, trained)

    def forward(self, x):
        return self.layer.apply(x, self.w)


def checked(*shape):
    """An input that is checked, which makes the others constants."""
    return randn(shape).requires_grad_()


NoGain = function(lambda x, w: x.sin() * w, lambda c, δ, x, w: (δ * x.cos(), δ * x.sin()))
NoGain32 = function(lambda x, w: x * w, lambda c, δ, x, w: (δ, δ * x), torch.float32)
NoBias = function(lambda x, b: (x + b).sin(), lambda c, δ, x, b: (δ * x.cos(),) * 2)
NoState = function(lambda a, h: a.sin() + a * h, lambda c, δ, a, h: (δ * a.cos(), δ * a))
NoTranspose = function(torch.mm, lambda c, δ, x, w: (δ @ w, x.T @ δ))
NoConjugate = function(torch.mul, lambda c, δ, x, w: (δ * w, δ * x.conj()))
NoMask = function(lambda x, m: x * m.bool(), lambda c, δ, x, m: (δ, None))
WrongCube = function(lambda x: x**3, lambda c, δ, x: 2 * δ * x**2)
NoGainInJvp = function(
    torch.mul, lambda c, δ, x, w: (δ * w, δ * x), jvp=lambda c, dx, dw: dx + c.arguments[0] * dw
)

LUCKY = {
    "a gain of ones": lambda: (Holding(NoGain, ones(4)), randn(3, 4)),
    "a frozen gain": lambda: (Holding(NoGain, ones(4), trained=False), randn(3, 4)),
    "a gain that is one number": lambda: (NoGain, randn(3), ones(())),
    "a large gain in float32": lambda: (NoGain32, randn(300), ones(300)),
    "a gain in bfloat16": lambda: (NoGain, randn(4).bfloat16(), ones(4).bfloat16()),
    "a complex gain": lambda: (NoConjugate, randn(3) + 1j * randn(3), ones(3) + 0j),
    "a gain in jvp": lambda: (NoGainInJvp, randn(3), ones(3)),
    "a zero bias": lambda: (Holding(NoBias, zeros(4)), randn(3, 4)),
    "a zero state": lambda: (NoState, randn(4), zeros(4)),
    "a zero state that is not checked": lambda: (NoState, checked(4), zeros(4)),
    "a zero input": lambda: (WrongCube, zeros(3)),
    "a constant matrix": lambda: (NoTranspose, randn(2, 3), full((3, 3), 0.3)),
    "an identity as a parameter": lambda: (Holding(NoTranspose, torch.eye(3)), randn(2, 3)),
    "a mask that hides nothing": lambda: (NoMask, randn(2, 3), ones(2, 3)),
}


@pytest.mark.parametrize("name", LUCKY)
def test_a_gradient_that_is_right_only_by_luck_fails(name):
    report = gradcheck(*LUCKY[name]())
    assert not report
    assert all("nearby: " in label for label in failures(report)), report.text


def test_the_reference_moves_too():
    x, gain = randn(3, 4), Holding(NoGain, ones(4))
    report = gradcheck(gain, x, reference=lambda x: x.sin() * gain.w)
    assert "nearby: x (3, 4): with varied entries in w, dx[" in repr(report)
    assert results(gradcheck(nn.LayerNorm(4), x, reference=nn.LayerNorm(4)))["nearby"] == "ok"


# Each of these backward passes is right only for arguments of the kind that it is meant for.
SoftTargets = function(
    lambda z, t: -(t * z.log_softmax(1)).sum(),
    lambda c, δ, z, t: (δ * (z.softmax(1) - t), -δ * z.log_softmax(1)),
)
MaskedSquare = function(lambda x, m: (x * m) ** 2, lambda c, δ, x, m: (2 * δ * x * m, None))
Filled = function(lambda x, m: x.masked_fill(m == 0, 0), lambda c, δ, x, m: (δ * m, None))
Positive = function(lambda x, m: x * (m > 0), lambda c, δ, x, m: (δ * m, None))
Labelled = function(
    lambda z, t: F.binary_cross_entropy_with_logits(z, t, reduction="none"),
    lambda c, δ, z, t: (δ * torch.where(t == 1, z.sigmoid() - 1, z.sigmoid()), None),
)
Padded = function(
    torch.mul, lambda c, δ, x, m: (δ * (torch.arange(6) < m.sum(1, keepdim=True)), None)
)
Recovered = function(lambda x, w: w * x.exp(), lambda c, δ, x, w: (δ * w * x.exp() * w / w, None))
Quadratic = function(lambda x, a: x @ a @ x, lambda c, δ, x, a: (2 * δ * a @ x, δ * x.outer(x)))
Gaps = function(lambda x, t: x * t.diff().abs(), lambda c, δ, x, t: (δ * t.diff(), None))

FAIR = {
    "log": lambda: (torch.log, full((3,), 1e-6)),
    "sqrt": lambda: (torch.sqrt, ones(3)),
    "acos": lambda: (torch.acos, full((3,), 0.999)),
    "acosh": lambda: (torch.acosh, full((3,), 1.001)),
    "whole powers": lambda: (
        lambda x, n, w: w * (-x.exp()) ** n,
        checked(3),
        full((3,), 2.0),
        ones(3),
    ),
    "Cholesky": lambda: (lambda a: torch.linalg.cholesky((a + a.T) / 2), torch.eye(3)),
    "a symmetric matrix": lambda: (Quadratic, ones(3), torch.eye(3)),
    "probabilities": lambda: (SoftTargets, randn(3, 4), full((3, 4), 0.25)),
    "a mask": lambda: (MaskedSquare, checked(2, 3), ones(2, 3)),
    "a mask among the checked": lambda: (Filled, randn(2, 3), ones(2, 3)),
    "a mask with a threshold": lambda: (Positive, randn(2, 30), ones(2, 30)),
    "a mask of padding": lambda: (Padded, checked(2, 6), ones(2, 6)),
    "labels of one class": lambda: (Labelled, checked(4), zeros(4)),
    "a scale that must not be 0": lambda: (Recovered, checked(4), ones(4)),
    "sorted times": lambda: (Gaps, checked(5), zeros(6)),
    "a fresh batch norm": lambda: (nn.BatchNorm1d(2).eval(), randn(3, 2)),
}


@pytest.mark.parametrize("name", FAIR)
def test_a_limited_domain_raises_no_false_alarm(name):
    report = gradcheck(*FAIR[name]())
    assert report, report.text
    assert results(report).get("nearby") == (None if name == "Cholesky" else "ok")


def test_a_constant_that_cannot_move_is_reported_as_unchecked():
    report = gradcheck(lambda x, n: (-x.exp()) ** n, checked(3), full((3,), 2.0))
    assert (report.passed, results(report)["nearby"]) == (True, "-")


def test_probabilities_in_half_precision_keep_their_sum():
    assert gradcheck(SoftTargets, randn(3, 4).bfloat16(), full((3, 4), 0.25).bfloat16())


def with_backward(forward, backward):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, constant):
            ctx.save_for_backward(x, constant)
            return forward(x, constant)

        @staticmethod
        def backward(ctx, δ):
            return backward(δ, *ctx.saved_tensors), None

    return Function


@pytest.mark.parametrize("label", [1.0, -1.0])
def test_labels_of_plus_and_minus_one_raise_no_false_alarm(label):
    logistic = with_backward(
        lambda z, t: torch.nn.functional.softplus(-z * t),
        lambda δ, z, t: δ * (z.sigmoid() - (t + 1) / 2),
    )
    assert gradcheck(logistic, torch.randn(6, requires_grad=True), torch.full((6,), label))


def test_nor_does_a_constant_matrix_that_must_stay_symmetric():
    solve = with_backward(
        lambda x, a: torch.cholesky_solve(x, torch.linalg.cholesky(a + torch.eye(3))),
        lambda δ, x, a: torch.linalg.solve(a + torch.eye(3), δ),
    )
    assert gradcheck(solve, torch.randn(3, 2, requires_grad=True), torch.full((3, 3), 0.1))


def test_a_forgotten_frozen_gain_fails_under_either_reading():
    scaled = with_backward(lambda x, gain: x * gain, lambda δ, x, gain: δ.clone())
    assert not gradcheck(scaled, torch.randn(6, requires_grad=True), torch.ones(6))
