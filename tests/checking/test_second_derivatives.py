"""A user's second derivatives are checked too, and only the first decide the exit status."""

import pytest
import torch
from torch.autograd.function import once_differentiable

from lenet.checking import gradcheck


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, z):
        ctx.save_for_backward(z)
        ctx.h = z.sigmoid()
        return z * ctx.h

    @staticmethod
    def backward(ctx, δ):
        return δ * slope(ctx.saved_tensors[0], ctx.h)

    @staticmethod
    def example():
        return (torch.zeros(1),)


def slope(z, h=None):
    h = z.sigmoid() if h is None else h
    return h + z * h * (1 - h)


def test_a_sigmoid_kept_on_ctx_passes_with_a_warning(cli):
    status, out, _ = cli("gradcheck", f"{__file__}:Swish")
    assert status == 0
    assert "one is 0.25 by backward, 0.5 by finite differences" in out
    assert out.endswith("Swish passes, in float64, but its second derivatives are wrong\n")


def scaled(z, factor):
    """z itself, with its derivative times `factor`."""
    return z.detach() + factor * (z - z.detach())


@pytest.mark.parametrize(
    ("backward", "state"),
    [
        (lambda ctx, δ: δ * slope(*ctx.saved_tensors), "right"),
        (lambda ctx, δ: δ * slope(scaled(*ctx.saved_tensors, 1.0005)), "wrong"),
        (lambda ctx, δ: δ.detach() * slope(*ctx.saved_tensors), "wrong"),
        (lambda ctx, δ: (δ * slope(*ctx.saved_tensors)).detach(), "wrong"),
        (once_differentiable(Swish.backward), "refused"),
        (lambda ctx, δ: torch.from_numpy(δ.numpy()) * slope(*ctx.saved_tensors), "refused"),
    ],
)
def test_each_kind_of_second_derivative(backward, state):
    parts = {"backward": staticmethod(backward), "example": lambda: (torch.randn(4),)}
    report = gradcheck(type("Layer", (Swish,), parts))
    assert (report.passed, report.second_derivatives) == (True, state), report


def test_a_root_at_zero_gets_its_own_cause():
    class Length(torch.autograd.Function):
        @staticmethod
        def forward(ctx, z):
            ctx.save_for_backward(z)
            return z.abs() ** 3

        @staticmethod
        def backward(ctx, δ):
            (z,) = ctx.saved_tensors
            return 3 * δ * z * z.square().sqrt()

    report = gradcheck(Length, torch.tensor([0.0, 1]))
    assert (report.passed, report.second_derivatives) == (True, "wrong")
    assert ("a root" in report.text, "save only" in report.text) == (True, False)
