"""`lenet.gradcheck(f, *args)` on each kind of f and of argument, and what its report says."""

import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn

import lenet
from lenet import gradcheck
from tests.checking.functions import failures, function, results

Sine = function(torch.sin, lambda ctx, δ, x: δ * x.cos())
Doubled = function(torch.sin, lambda ctx, δ, x: 2 * δ * x.cos())


def test_a_report_is_true_only_if_it_passed():
    assert lenet.gradcheck is lenet.checking.gradcheck
    assert [bool(lenet.gradcheck(f, randn(3))) for f in (Sine, Sine.apply, Doubled)] == [1, 1, 0]


def test_pytest_shows_the_whole_cause():
    reversal = function(torch.clone, lambda ctx, δ, x: -δ)
    with pytest.raises(AssertionError) as failure:
        assert lenet.gradcheck(reversal, randn(3, 4))
    assert "the sign is wrong in every entry. If it is a deliberate gradient reversal" in str(
        failure.value
    )


class Gate(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.linear, self.norm, self.activation = nn.Linear(3, 2), nn.BatchNorm1d(2), activation

    def forward(self, x):
        self.last = x
        return F.dropout(self.activation.apply(self.norm(self.linear(x))), 0.2)

    def loss(self, x):
        return self(x).square().sum()


def test_a_module_is_checked_with_its_parameters_and_left_as_it_was():
    module = Gate(Sine)
    before = {name: x.clone() for name, x in module.state_dict().items()}
    report = lenet.gradcheck(module, randn(4, 3))
    assert report, report.text
    assert {"x", *dict(module.named_parameters())} <= results(report).keys()
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert ([x.grad for x in module.parameters()], hasattr(module, "last")) == ([None] * 4, False)


def test_the_function_to_blame_inside_a_modules_method_is_named():
    report = lenet.gradcheck(Gate(Doubled).loss, randn(4, 3))
    assert failures(report)[:3] == ["Layer: input0", "x", "linear.weight"]
    assert "2 times what it should be" in repr(report)


@pytest.mark.parametrize("factor", [3, 3.003])
def test_a_custom_op(factor):
    name = f"lenet_tests::cube{round(1000 * factor)}"

    @torch.library.custom_op(name, mutates_args=())
    def cube(base: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(base.numpy(force=True) ** 3)

    assert "no autograd formula" in lenet.gradcheck(cube, randn(3)).error
    cube.register_autograd(
        lambda ctx, δ: factor * δ * ctx.saved_tensors[0] ** 2,
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    for op in cube, getattr(torch.ops.lenet_tests, name.partition("::")[2]):
        assert failures(lenet.gradcheck(op, randn(3))) == ([] if factor == 3 else ["base"])


def test_nested_and_keyword_arguments_and_outputs():
    def f(parts, size, *, scale):
        return {"sum": scale * (parts["a"][0] + Doubled.apply(parts["b"])), "size": size}

    report = lenet.gradcheck(f, {"a": [randn(2)], "b": randn(2)}, (1, 2), scale=randn(()))
    assert failures(report) == ["Layer: input0", "parts['b']"]
    assert results(report)["scale"] == results(report)["parts['a'][0]"] == "ok"


def test_a_classmethod_does_not_shift_the_names():
    class Scaled(torch.autograd.Function):
        @classmethod
        def forward(cls, ctx, x, gain):
            ctx.save_for_backward(x, gain)
            return x * gain

        @classmethod
        def backward(cls, ctx, δ):
            return δ * ctx.saved_tensors[1], δ

    assert failures(lenet.gradcheck(Scaled, randn(3), randn(3))) == ["gain"]


@pytest.mark.parametrize(
    ("backward", "cause"),
    [
        (lambda ctx, δ, z: δ * z.exp().conj(), None),
        (lambda ctx, δ, z: δ * z.exp(), "a conjugate is missing"),
        (lambda ctx, δ, z: δ.conj() * z.exp(), "the conjugate of the gradient"),
        (lambda ctx, δ, z: (δ * z.exp().conj()).real, "].imag is 0 by backward"),
    ],
)
@pytest.mark.parametrize("size", [3, 300])
def test_complex_numbers(backward, cause, size):
    report = lenet.gradcheck(function(torch.exp, backward), randn(size, dtype=torch.cfloat))
    assert cause in report.text if cause else report


def test_a_sparse_input():
    product = function(torch.sparse.mm, lambda ctx, δ, a, x: (δ @ x.T, 2 * a.t() @ δ))
    report = lenet.gradcheck(product, torch.eye(3).to_sparse(), randn(3, 2))
    assert failures(report) == ["input1"], report


def test_an_argument_keeps_its_strides():
    def forward(x):
        return 2 * x.as_strided(x.shape, (1,))  # as a kernel that ignores them does

    layer = function(forward, lambda ctx, δ, x: 2 * δ)
    assert lenet.gradcheck(layer, randn(3))
    assert not lenet.gradcheck(layer, randn(6)[::2])
    assert lenet.gradcheck(Sine, randn(5).unfold(0, 3, 1))


def test_whatever_is_not_checked_is_named():
    layer, masked = nn.Linear(2, 2), torch.tensor([1, -torch.inf], requires_grad=True)

    def f(x, target, nothing):
        return layer(target) + x, target.exp()

    report = lenet.gradcheck(f, masked, randn(2), randn(0, requires_grad=True))
    assert report
    lines = [" ".join(line.split()) for line in report.text.splitlines()]
    for start in ("target (2,)", "nothing (0,)", "? (2, 2)", "x (2,)", "output 1", "output -"):
        assert any(line.startswith(start) and "not checked" in line for line in lines), start
    assert layer.weight.grad is None


@pytest.mark.parametrize("f", [lambda x: 2 * x.detach(), lambda x: x * x.detach()])
def test_a_detached_input_fails(f):
    assert not lenet.gradcheck(f, randn(3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((nn.ReLU, randn(3)), "an instance of a Module"),
        ((nn.LazyLinear(2), randn(3)), "call it once first"),
        ((torch.sin, 0.5), "nothing to differentiate"),
        ((torch.mul, (randn(3), randn(3))), "give the arguments one by one"),
        ((torch.mm, randn(3), randn(3)), "mm.forward raised RuntimeError"),
    ],
)
def test_a_call_that_cannot_be_checked_is_refused(arguments, message):
    with pytest.raises(lenet.LenetError, match=message):
        lenet.gradcheck(*arguments)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_works_where_autograd_is_off(mode):
    with mode():
        assert [bool(lenet.gradcheck(f, randn(3))) for f in (Sine, Doubled)] == [True, False]


@dataclass
class Pair:
    first: object
    second: object


def test_tensors_inside_an_object_are_checked_in_an_output_and_named_in_an_argument():
    for f in (Sine, Doubled):
        report = gradcheck(lambda x, f=f: (x.exp(), Pair(1, Pair([f.apply(x)], None))), randn(3))
        assert report.passed == (f is Sine)
    report = gradcheck(lambda x, pair: x * pair.first, randn(3), Pair(randn(3), "text"))
    assert (report.passed, results(report)["pair"]) == (True, "-")


class Recomputed(torch.autograd.Function):
    """A checkpoint that takes the layer's parameters as its own inputs."""

    @staticmethod
    def forward(ctx, layer, x, *parameters):
        ctx.layer, ctx.x, ctx.parameters = layer, x, parameters
        return layer(x)

    @staticmethod
    def backward(ctx, δ):
        with torch.enable_grad():
            y = ctx.layer(x := ctx.x.detach().requires_grad_())
        return None, *torch.autograd.grad(y, [x, *ctx.parameters], δ)


def test_a_backward_that_runs_the_module_again_finds_the_parameters_of_its_forward():
    class Block(nn.Sequential):
        def forward(self, x):
            return Recomputed.apply(self[0], x, *self.parameters())

    assert "passes, in float64" in gradcheck(Block(nn.Linear(2, 2)), randn(3, 2)).text


@pytest.mark.parametrize(
    "draw", [lambda: randn(5), lambda: torch.from_numpy(np.random.rand(5)), random.random]
)
def test_a_backward_must_use_the_random_numbers_that_forward_drew(draw):
    kept = function(None, None)
    kept.forward = staticmethod(lambda ctx, x: x * vars(ctx).setdefault("noise", draw()))
    kept.backward = staticmethod(lambda ctx, δ: δ * ctx.noise)
    states = random.getstate(), np.random.get_state()[1].tolist()
    assert gradcheck(kept, randn(5))
    redrawn = function(lambda x: x * draw(), lambda ctx, δ, x: δ * draw())
    assert "another gradient each time" in repr(gradcheck(redrawn, randn(5)))
    assert states == (random.getstate(), np.random.get_state()[1].tolist())


def test_a_list_that_a_function_returns_is_named_as_unchecked():
    layer = function(lambda x: (2 * x, [3 * x]), lambda ctx, δ, nothing, x: 2 * δ)
    assert results(gradcheck(layer, randn(3)))["output 1"] == "-"


def causes(report):
    return " ".join(row.cause for row in report.rows if row.result == "FAILED")


@pytest.mark.parametrize("rows", [2, 80])
def test_a_misplaced_gain_is_not_called_a_kernel(rows):
    def centred(x):
        return x - x.mean(-1, keepdim=True)

    gain = randn(4)
    layer = function(lambda x: gain * centred(x), lambda ctx, δ, x: gain * centred(δ))
    cause = causes(gradcheck(layer, randn(rows, 4)))
    assert "in reverse order" in cause
    assert "kernel" not in cause


def test_an_input_overwritten_inside_a_lambda_is_named_and_not_called_an_absolute_value():
    layer = function(torch.mul, lambda ctx, δ, x, w: (x.copy_(δ * w), δ * x))
    report = gradcheck(lambda x, w: layer.apply(2 * x, w), randn(3), randn(3))
    assert "backward changes input0 in place" in repr(report)
    assert "absolute" not in report.text


def test_a_backward_that_keeps_a_state_is_not_told_to_save_its_random_numbers():
    calls = []
    layer = function(torch.clone, lambda ctx, δ, x: calls.append(1) or δ * len(calls))
    assert causes(gradcheck(layer, randn(3))).endswith("even with the same random numbers")


def test_a_tied_weight_is_one_input():
    first, second = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
    second.weight = weight = first.weight
    report = gradcheck(nn.Sequential(first, second, first), randn(2))
    assert (report.passed, "not checked" in report.text) == (True, False)
    assert first.weight is second.weight is weight
