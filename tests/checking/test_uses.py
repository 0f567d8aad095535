"""Functions whose plain gradient is right, and which go wrong when torch uses them another way."""

import pytest
import torch
from torch import randn

from lenet import gradcheck
from tests.checking.functions import failures, function, results


def product(backward=lambda ctx, δ, x, w: (δ * w, δ * x), **more):
    return function(torch.mul, backward, **more)


def in_memory_order(δ):
    return δ.as_strided(δ.shape, torch.empty(δ.shape).stride())


def tangent(ctx, dx, dw):
    x, w = ctx.arguments
    return dx * w + x * dw


def mark(ctx, x):
    ctx.mark_dirty(x)
    return x.mul_(2)


def insisting(ctx, x):
    ctx.set_materialize_grads(False)
    return 2 * x


PAIR = randn(2, 2, 1, 2), randn(2, 2, 1, 2)
WRONG = {
    "frozen inputs": [
        product(lambda ctx, δ, x, w: (δ * w, δ * x if ctx.needs_input_grad[0] else None)),
        product(lambda ctx, δ, x, w: (δ * w, δ * x) if all(ctx.needs_input_grad) else 1 / 0),
    ],
    "layouts": [
        product(lambda ctx, δ, x, w: (δ.view(4, 2).view_as(x) * w, δ * x)),
        product(lambda ctx, δ, x, w: (in_memory_order(δ) * w, δ * x)),
        product(lambda ctx, δ, x, w: (δ * w, δ * x * (0 not in δ.stride()))),
    ],
    "unused outputs": [product(lambda ctx, δ, x, w: (δ / δ.norm() * δ.norm() * w, δ * x))],
    "jvp": [
        product(jvp=lambda ctx, dx, dw: 1.0005 * tangent(ctx, dx, dw)),
        product(jvp=lambda ctx, dx, dw: tangent(ctx, dx, 0)),
        product(jvp=lambda ctx, dx, dw: tangent(ctx, dx, dw * (not dx.any()))),
        product(jvp=lambda ctx, dx, dw: dx.oops),
    ],
}


@pytest.mark.parametrize(("use", "f"), [(use, f) for use in WRONG for f in WRONG[use]])
def test_each_use_fails_under_its_own_name(use, f):
    report = gradcheck(f, *PAIR)
    assert failures(report) == [use], report.text


def test_what_is_right_is_checked_and_what_is_absent_is_no_failure():
    assert results(gradcheck(product(jvp=tangent), *PAIR))["jvp"] == "ok"
    report = gradcheck(function(torch.exp, lambda ctx, δ, x: x.exp() * δ.item()), randn(()))
    assert report
    assert [results(report)[use] for use in ("jvp", "vmap", "batched")] == [
        "absent",
        "absent",
        "none",
    ]


@pytest.mark.parametrize(
    ("forward", "failed"),
    [
        (mark, []),
        (lambda ctx, x: x.mul_(2), ["in place"]),
        (lambda ctx, x: x.data.mul_(2).clone(), ["in place"]),
        (insisting, ["unused outputs"]),
    ],
)
def test_what_forward_tells_ctx(forward, failed):
    layer = function(None, None)
    layer.forward, layer.backward = staticmethod(forward), staticmethod(lambda ctx, δ: 2 * δ)
    assert failures(gradcheck(layer, randn(3))) == failed
    assert failures(gradcheck(lambda x: layer.apply(x), randn(3)))[-1:] == failed


def test_an_unused_output_may_not_silence_the_others():
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return x + 1, x + 2

    layer = function(None, None)
    layer.forward = staticmethod(forward)
    layer.backward = staticmethod(lambda ctx, a, b: None if a is None or b is None else a + b)
    assert "with output 0 unused, dx[" in gradcheck(layer, randn(3)).text


def test_an_output_with_no_gradient_gets_none_if_forward_asks_for_that():
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return x + 1, x.argmax()

    layer = function(None, None)
    layer.forward = staticmethod(forward)
    layer.backward = staticmethod(lambda ctx, δ, other: δ if other is None else 1 / 0)
    assert gradcheck(layer, randn(3))


class Sums(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.cumsum(-1)

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, δ):
        return δ.flip(-1).cumsum(-1).flip(-1)


@pytest.mark.parametrize(
    ("rule", "result"),
    [
        (lambda info, axes, x: (Sums.apply(x.movedim(axes[0], 0)), 0), "ok"),
        (lambda info, axes, x: (Sums.apply(x), axes[0]), "FAILED"),
        (lambda info, axes, x: (Sums.apply(x.movedim(axes[0], 0)), 1), "FAILED"),
        (lambda info, axes, x: (Sums.apply(x.movedim(axes[0], 0)).detach(), 0), "FAILED"),
        (lambda info, axes, x: Sums.apply(x), "FAILED"),
    ],
)
def test_a_vmap_rule(rule, result):
    layer = type("Layer", (Sums,), {"vmap": staticmethod(rule)})
    assert results(gradcheck(layer, randn(2, 2)))["vmap"] == result


def test_a_generated_rule_is_a_promise():
    def backward(ctx, δ):
        return Sums.backward(ctx, δ) if δ.any() else δ

    parts = {"generate_vmap_rule": True, "backward": staticmethod(backward)}
    assert failures(gradcheck(type("Layer", (Sums,), parts), randn(3))) == ["vmap", "batched"]


def test_code_that_differentiates_its_own_input_is_not_blamed_when_that_is_frozen():
    def slope(x, w):
        return torch.autograd.grad((x * w).sin().sum(), x, create_graph=True)

    assert gradcheck(slope, randn(2), randn(2))


@pytest.mark.parametrize(("read", "failed"), [(lambda t: 1, []), (float, ["batched jvp"])])
def test_a_jvp_beside_a_generated_rule(read, failed):
    def jvp(ctx, dx):
        return dx.cumsum(-1) + 0 * read(dx.sum())

    layer = type("Layer", (Sums,), {"generate_vmap_rule": True, "jvp": staticmethod(jvp)})
    assert failures(gradcheck(layer, randn(3, 2).T)) == failed


def test_what_backward_needs_may_not_be_kept_where_the_next_call_overwrites_it():
    last = {}
    layer = function(lambda x: last.update(x=x) or x.sin(), lambda ctx, δ, x: δ * last["x"].cos())
    assert failures(gradcheck(layer, randn(3))) == ["two calls"]


def test_an_error_of_torchs_is_cut_to_its_first_sentence():
    report = gradcheck(torch.nn.Embedding(3, 2, sparse=True), torch.tensor([1]))
    assert report
    assert len(report.text) < 600


def test_memory_that_is_zero_only_by_luck():
    def backward(ctx, δ, x):
        fresh = torch.empty_like(x)
        return δ + fresh.where(fresh.isnan(), 0)

    assert failures(gradcheck(function(torch.clone, backward), randn(3))) == ["empty tensors"]
    assert not torch.are_deterministic_algorithms_enabled()


def test_an_algorithm_that_rounds_differently_in_deterministic_mode_is_no_empty_tensor():
    def backward(ctx, δ, x):
        dx = δ * x.cos()
        return dx.half().float() if torch.are_deterministic_algorithms_enabled() else dx

    report = gradcheck(function(torch.sin, backward, torch.float32), randn(8))
    assert report, report.text
    assert torch.utils.deterministic.fill_uninitialized_memory
