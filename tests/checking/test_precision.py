"""Code that does not run in float64, references, and inputs too large to move entry by entry."""

import re

import pytest
import torch
import torch.nn.functional as F
from torch import float32, nn, randn

from lenet import LenetError, gradcheck
from tests.checking.functions import failures, function


def softmax_rule(δ, x):
    return (a := x.softmax(-1)) * (δ - (δ * a).sum(-1, keepdim=True))


IN_FLOAT32 = {
    "only": (lambda x: x.softmax(-1), softmax_rule, float32),
    "inside": (
        lambda x: x.float().softmax(-1).to(x.dtype),
        lambda δ, x: softmax_rule(δ.float(), x.float()),
        None,
    ),
    "in part": (lambda x: x + x.float().sin(), lambda δ, x: δ + δ * x.float().cos(), None),
    "in backward": (torch.sin, lambda δ, x: δ * x.float().cos(), None),
    "a loss": (lambda x: x.float().exp().mean().to(x.dtype), lambda δ, x: δ * x.exp() / 12, None),
    "near a kink": (F.relu, lambda δ, x: δ * (x > 0), float32),
}


@pytest.mark.parametrize("name", IN_FLOAT32)
def test_float32_is_judged_as_such_and_sees_the_error_that_it_says(name):
    forward, rule, only = IN_FLOAT32[name]
    x = randn(3, 4).index_fill(1, torch.tensor(0), 1e-4)
    report = gradcheck(function(forward, lambda ctx, δ, x: rule(δ, x), only), x)
    said = re.search(r"passes, in float32, where an error of ([\d.]+)%", report.text)
    assert said, report.text
    error = float(said[1]) / 100
    assert error < 0.005
    assert not gradcheck(function(forward, lambda ctx, δ, x: (1 + 2 * error) * rule(δ, x), only), x)


def test_a_kernel_that_reads_any_memory_as_float32():
    def forward(x):
        return x.view(float32)[: len(x)].sin().to(x.dtype)

    layer = function(forward, lambda ctx, δ, x: δ * x.cos())
    assert "passes, in float32" in gradcheck(layer, randn(4)).text


def normalised(x):
    return x / x.square().sum().sqrt()


@pytest.mark.parametrize(
    ("f", "x", "finding"),
    [
        (lambda x: x.exp() / x.exp().sum(), [1.0, 95], "forward returns NaN"),
        (normalised, torch.tensor([300.0, 200]).half(), "another output"),
        (function(torch.tanh, lambda ctx, δ, x: δ * (c := x.cosh()) / c**3), [1.0, 95], "is nan"),
        (function(torch.square, lambda ctx, δ, x: 2 * δ.double() @ x[None]), [1.0], "in the dtype"),
    ],
)
def test_what_goes_wrong_only_in_the_users_precision(f, x, finding):
    x = torch.as_tensor(x)
    assert gradcheck(f, x.double())
    report = gradcheck(f, x)
    assert (failures(report), finding in report.text) == ([f"in {str(x.dtype)[6:]}"], True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("factor", "passes"), [(1, True), (1.05, False)])
def test_half_precision_against_a_reference(dtype, factor, passes):
    layer = function(lambda x: x.softmax(-1), lambda c, δ, x: factor * softmax_rule(δ, x), dtype)
    report = gradcheck(layer, randn(16, 64).to(dtype), reference=lambda x: x.softmax(-1))
    assert (bool(report), report.precision.name) == (passes, str(dtype)[6:]), report.text


Rounded = function(torch.round, lambda ctx, δ, x: δ)
Reversed = function(torch.clone, lambda ctx, δ, x: -0.5 * δ)
Halved = function(lambda x: x / 2, lambda ctx, δ, x: δ)
Shifted = function(lambda x: x + 1, lambda ctx, δ, x: δ)


@pytest.mark.parametrize(
    ("f", "reference", "failed"),
    [
        (Rounded, lambda x: x + (x.round() - x).detach(), []),
        (Rounded, lambda x: x, []),
        (Rounded, F.hardtanh, ["input0"]),
        (Reversed, lambda x: 1.5 * x.detach() - 0.5 * x, []),
        (Reversed, lambda x: -0.5 * x, []),
        (Reversed, lambda x: -x, ["input0"]),
        (Rounded, lambda x: x + (x.floor() + 0.3 - x).detach(), ["forward"]),
        (function(torch.neg, lambda ctx, δ, x: δ), lambda x: x, ["forward"]),
        (Shifted, lambda x: x, ["forward"]),
        (Halved, lambda x: x, ["forward"]),
    ],
)
def test_a_reference_lets_a_deliberate_gradient_pass_but_no_wrong_output(f, reference, failed):
    x = 2 * randn(20)
    assert failures(gradcheck(f, x, reference=reference)) == failed
    assert failed == ["forward"] or "give a reference" in gradcheck(f, x).text


def test_code_may_lose_as_much_to_rounding_as_its_reference_does():
    def f(x):
        return F.layer_norm(x * x, (16,))

    assert gradcheck(f, (8 + randn(4, 16)).bfloat16(), reference=f)


def test_a_reference_with_the_same_names_may_hold_them_in_another_order():
    class Gate(nn.Module):
        def __init__(self, names):
            super().__init__()
            for name in names:
                self.register_parameter(name, nn.Parameter(randn(3)))

        def forward(self, x):
            return self.a * x + self.b

    assert gradcheck(Gate("ab"), randn(3), reference=Gate("ba"))


def test_a_modules_reference_gets_its_parameters():
    layer, x = nn.Linear(3, 2), randn(4, 3)
    assert gradcheck(layer, x, reference=nn.Sequential(nn.Linear(3, 2)))
    report = gradcheck(layer, x, reference=lambda x: x @ layer.weight.T + layer.bias.detach())
    assert failures(report) == ["bias"]
    with pytest.raises(LenetError, match="the reference has other parameters"):
        gradcheck(layer, x, reference=nn.Linear(3, 2, bias=False))


LABELS = torch.arange(100)
LARGE = {
    "tanh": (torch.tanh, lambda δ, x: δ * (1 - x.tanh() ** 2)),
    "relu": (lambda x: F.relu(x + 1), lambda δ, x: δ * (x > -1)),
    "a loss": (
        lambda x: F.cross_entropy(x, LABELS),
        lambda δ, x: δ * (x.softmax(1) - F.one_hot(LABELS)) / 100,
    ),
}


@pytest.mark.parametrize("only", [None, float32])
@pytest.mark.parametrize("name", LARGE)
def test_in_a_large_input_one_wrong_row_is_found_with_few_passes(name, only):
    (forward, rule), x, calls = LARGE[name], randn(100, 100), []

    def layer(factor):
        scale = torch.ones(100, 1).index_fill(0, torch.tensor(37), factor)
        counted = lambda x: calls.append(1) or forward(x)  # noqa: E731
        return function(counted, lambda ctx, δ, x: rule(δ, x) * scale, only)

    assert 0 < gradcheck(layer(1), x).resolution < 1e-3
    assert re.search(r"FAILED +dinput0\[37, \d+\] is", gradcheck(layer(1.5), x).text)
    assert len(calls) < 800


def test_in_a_large_input_one_entry_that_is_a_twentieth_of_a_percent_off_is_found():
    off = torch.ones(100, 100, dtype=torch.float64)
    off[71, 13] = 1.0005
    layer = function(torch.exp, lambda ctx, δ, x: δ * x.exp() * off)
    assert "dinput0[71, 13] is" in gradcheck(layer, randn(100, 100).double()).text


def test_a_large_input_that_is_all_kinks_or_all_rounding_does_not_pass():
    assert "a kink or a tie" in gradcheck(F.relu, randn(2000).relu()).text
    hidden = function(
        lambda x: 1e3 + (9 * x).sin() / 900, lambda c, δ, x: δ * (9 * x).cos() / 100, float32
    )
    assert "rounding hides this gradient" in gradcheck(hidden, randn(2000)).text


def test_half_precision_inside_is_found_by_the_reference():
    def layer(factor):
        rule = lambda ctx, δ, x: factor * δ * (1 - x.bfloat16().tanh() ** 2)  # noqa: E731
        return function(lambda x: x.bfloat16().tanh().to(x.dtype), rule)

    assert "passes, in bfloat16" in gradcheck(layer(1), randn(30), reference=torch.tanh).text
    assert not gradcheck(layer(1.05), randn(30), reference=torch.tanh)


def test_in_a_large_input_a_small_entry_does_not_hide_behind_the_others():
    gain = torch.full((40, 40), 1e4, dtype=torch.float64)
    claimed = gain.clone()
    gain[3, 5], claimed[3, 5] = 1e-3, 1.01e-3
    layer = function(lambda x: gain * x.sin(), lambda ctx, δ, x: δ * claimed * x.cos())
    assert "dinput0[3, 5] is" in gradcheck(layer, randn(40, 40).double()).text


def test_clipping_is_seen_under_a_single_output():
    layer = function(torch.sum, lambda ctx, δ, x: δ.clamp(-1, 1).expand_as(x))
    assert "backward clips" in repr(gradcheck(layer, randn(3)))


def test_a_mean_over_many_entries_is_resolved_in_float32():
    layer = function(lambda x: 3 + x.sin().mean(), lambda c, δ, x: δ * x.cos() / len(x), float32)
    assert 0 < gradcheck(layer, randn(50_000)).resolution < 0.01


def test_half_precision_inside_is_not_taken_for_a_flat_function():
    def layer(dtype, factor):
        return function(lambda x: x.to(dtype).sin().double(), lambda c, δ, x: factor * δ * x.cos())

    assert "passes, in float16" in gradcheck(layer(torch.float16, 1), randn(12)).text
    assert not gradcheck(layer(torch.bfloat16, 0), randn(12))
    assert "forward is flat" in gradcheck(Rounded, 40 * randn(12)).text


def test_a_quick_curve_is_not_taken_for_rounding():
    assert "passes, in float64" in gradcheck(torch.sin, torch.tensor([9e3, -2e4, 1.3e4])).text


def test_a_function_cannot_be_its_own_reference():
    assert failures(gradcheck(Halved, randn(3), reference=Halved.apply)) == ["Layer"]
    report = gradcheck(
        lambda x: 2 * Halved.apply(x), randn(3), reference=lambda x: Halved.apply(x) * 2
    )
    assert "not checked: the reference applies it too" in report.text


def test_a_modules_reference_gets_its_buffers():
    norm = nn.BatchNorm1d(2)
    norm(3 * randn(4, 2))
    assert gradcheck(norm.eval(), randn(4, 2), reference=nn.BatchNorm1d(2).eval())


def softplus(x):
    return torch.logaddexp(x, torch.zeros_like(x))


Overflowing = function(softplus, lambda c, δ, x: δ * (x.exp() / (1 + x.exp())).nan_to_num(0.0))


@pytest.mark.parametrize(
    ("dtype", "size", "large"),
    [(torch.bfloat16, 64, 92), (torch.float16, 4096, 12), (float32, 50_000, 92)],
)
def test_one_entry_that_is_wholly_wrong_in_low_precision_fails(dtype, size, large):
    x = randn(size).to(dtype)
    x[17] = large
    report = gradcheck(Overflowing, x)
    assert failures(report) == [f"in {str(dtype)[6:]}"]
    assert "dinput0[17] is" in report.text


def test_one_output_that_is_wholly_wrong_in_low_precision_fails():
    layer = function(
        lambda x: (x.exp() / (1 + x.exp())).nan_to_num(0.0),
        lambda ctx, δ, x: δ * x.sigmoid() * (1 - x.sigmoid()),
    )
    x = randn(150).bfloat16().index_fill(0, torch.tensor(17), 92)
    assert "another output than in float64" in gradcheck(layer, x).text


def test_an_entry_that_rounding_puts_across_a_kink_is_not_blamed():
    x, w = randn(2, 500).bfloat16()
    is_rounded_down = x * w < x.double() * w.double()
    is_rounded_down[8:] = False
    b = torch.where(is_rounded_down, -x * w, 9)  # so that the sum is 0, and in float64 above it
    assert ((x * w + b > 0) != (x.double() * w.double() + b.double() > 0)).any()
    report = gradcheck(lambda x, w, b: F.relu(x * w + b), x, w, b)
    assert report, report.text
