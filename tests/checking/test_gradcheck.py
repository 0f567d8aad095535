"""`lenet gradcheck`: the checker is itself checked, with right and wrong Functions."""

import re

import pytest

MASKED = "torch.tensor([0.3, -torch.inf, 1, 0])"
RIGHT = {
    "cube": ("x**3", "δ * 3 * x**2", "randn(3, 4),"),
    "float32": ("x.sin()", "δ * x.cos()", "randn(5, dtype=torch.float32),"),
    "not contiguous": ("x.sin()", "δ * x.cos()", "randn(3, 4).T,"),
    "a number": ("x.exp()", "δ * x.exp()", "torch.tensor(0.3),"),
    "zeros": ("x.exp()", "δ * x.exp()", "torch.zeros(3),"),
    "a loss": ("x.square().mean()", "δ * x / 10", "randn(20),"),
    "tiny gradient": ("1e-30 * x**3", "δ * 3e-30 * x**2", "randn(6),"),
    "huge gradient": ("1e30 * x**3", "δ * 3e30 * x**2", "randn(6),"),
    "tiny beside its output": ("1 + 1e-8 * x.sin()", "δ * 1e-8 * x.cos()", "randn(6),"),
    "huge offset": ("1e7 + x**2", "δ * 2 * x", "randn(6),"),
    "tiny inputs": ("x.log()", "δ / x", "1e-9 * torch.rand(6),"),
    "tiny inputs, plain output": ("x.exp()", "δ * x.exp()", "1e-12 * randn(6),"),
    "huge inputs": ("x.sqrt()", "δ / 2 / x.sqrt()", "1e12 * torch.rand(6),"),
    "steep": ("(1e3 * x).sin()", "δ * 1e3 * (1e3 * x).cos()", "randn(6),"),
    "saturated": ("x.tanh()", "δ * (1 - x.tanh()**2)", "10 * randn(20),"),
    "cancelling": ("(1 + x.exp()).log()", "δ * x.sigmoid()", "torch.linspace(-40, 10, 26),"),
    "a bump": ("(-x * x).exp()", "-2 * δ * x * (-x * x).exp()", "torch.linspace(-6, 6, 13),"),
    "relu": ("x.relu()", "δ * (x > 0)", "randn(12),"),
    "softmax": ("x.softmax(0)", "(a := x.softmax(0)) * (δ - δ @ a)", "5 * randn(9),"),
    "a narrow domain": (
        "F.binary_cross_entropy(x, torch.ones(4), reduction='none')",
        "-δ / x",
        "torch.rand(4),",
    ),
    "random": ("x * (ctx.__dict__.setdefault('m', randn(9)))", "δ * ctx.m", "randn(9),"),
    "a constant matrix": ("x @ torch.ones(4, 2)", "δ @ torch.ones(2, 4)", "randn(3, 4).float(),"),
    "sparse": ("x.sin()", "(δ * x.cos()).to_sparse()", "randn(3, 4),"),
    "a masked input": ("x.softmax(0)", "(a := x.softmax(0)) * (δ - δ @ a)", f"{MASKED},"),
    "a masked output": ("x.log_softmax(0)", "δ - x.softmax(0) * δ.sum()", f"{MASKED},"),
    "masking": ("x.masked_fill(x > 1, -torch.inf)", "δ * (x <= 1)", "torch.arange(-2.5, 3),"),
    "in place": ("ctx.mark_dirty(x) or x.mul_(2)", "δ * 2", "randn(3),"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_gradient_passes_and_one_that_is_a_twentieth_of_a_percent_off_fails(name, check):
    forward, backward, example = RIGHT[name]
    status, out, _ = check(forward, backward, example)
    assert (status, "\nLayer passes, in float64" in out) == (0, True), out
    assert "and so do its second derivatives" in out or name == "sparse", out
    status, out, _ = check(forward, f"1.0005 * ({backward})", example)
    assert status == 1
    assert "a constant factor: every entry is 1.0005 times" in out


def test_a_failure_names_the_input_the_worst_entry_and_both_values(check):
    example = "torch.ones(2, 3), torch.tensor([[1e3, 1e3, 1e3], [1e3, 1e3, 1e-3]])"
    off = "torch.tensor([[1, 1, 1], [1, 1, 1.0005]])"
    status, out, _ = check("x * gain", f"δ * gain * {off}, δ * x", example, "x, gain")
    failure, other, _ = out.splitlines()  # no cause is invented
    assert status == 1
    values = re.fullmatch(
        r"x \(2, 3\) +FAILED +dx\[1, 2\] is (\S+) by backward, (\S+) by finite differences", failure
    )
    assert float(values[1]) / float(values[2]) == pytest.approx(1.0005, abs=1e-5)
    assert re.match(r"gain \(2, 3\) +ok", other)


SQUARE = ("x @ w", "randn(2, 3), randn(3, 3)")
OBLONG = ("x @ w", "randn(2, 3), randn(3, 4)")
CONV = ("F.conv2d(x, w)", "randn(1, 1, 4, 4), randn(1, 1, 3, 3)")
CONV1D = ("F.conv1d(x, w)", "randn(1, 1, 6), randn(1, 1, 3)")
BIAS = ("x + w", "randn(2, 3), randn(3)")
LOSS = ("(x * w).sum()", "randn(3), randn(3)")
DX = "F.conv2d(δ, w.flip(2, 3), padding=2)"


@pytest.mark.parametrize(
    ("layer", "backward", "culprit", "cause"),
    [
        (SQUARE, "-δ @ w.T, x.T @ δ", "x", "the sign is wrong"),
        (SQUARE, "δ @ w.T, x.T @ δ / 2", "w", "every entry is 0.5 times"),
        (SQUARE, "δ @ w.T, x.T @ δ * -3", "w", "every entry is -3 times"),
        (SQUARE, "δ @ w.T, δ.T @ x", "w", "a transposition: swap axes 0 and 1 of dw"),
        (SQUARE, "δ @ w, x.T @ δ", "x", "a transposition: swap axes 0 and 1 of w in backward"),
        (OBLONG, "δ @ w.T, δ.T @ x", "w", "the shape (4, 3) a transposition"),
        (OBLONG, "δ @ w.T, (δ.T @ x).reshape(3, 4)", "w", "a transposition"),
        (OBLONG, "δ @ w.T, (x.T @ δ).flatten()", "w", "the shape (12,) a gradient must have"),
        (CONV, "F.conv2d(δ, w, padding=2), F.conv2d(x, δ)", "x", "not rotated, or rotated"),
        (CONV, f"{DX}, F.conv2d(x, δ).flip(2, 3)", "w", "use dw.flip(-2, -1)"),
        (CONV1D, "F.conv1d(δ, w, padding=2), F.conv1d(x, δ)", "x", "not rotated"),
        (BIAS, "δ, δ.abs().sum(0)", "w", "an absolute value"),
        (BIAS, "δ, None", "w", "returns None, but the output depends on w"),
        (BIAS, "δ, 0 * w", "w", "only zeros"),
        (BIAS, "δ, 1.0", "w", "a float, not a tensor"),
        (BIAS, "δ / 0 * 0, δ.sum(0)", "x", "NaN or infinity"),
        (LOSS, "w, δ * x", "x", "ignores the gradient"),
    ],
)
def test_the_usual_causes_are_pointed_out(layer, backward, culprit, cause, check):
    status, out, _ = check(layer[0], backward, layer[1], "x, w")
    assert status == 1
    assert re.findall(r"^(\w+) .*FAILED", out, re.MULTILINE) == [culprit]
    assert cause in " ".join(out.split())


@pytest.mark.parametrize(
    ("forward", "backward", "example", "cause"),
    [
        ("x.cumsum(0)", "δ.cumsum(0)", "randn(5),", "where it needs the transpose"),
        ("2 * x", "None", "randn(5),", "a missing return"),
        ("x.round()", "δ", "randn(5),", "forward is flat here"),
        ("x.sign()", "δ * (x.abs() < 1)", "randn(5),", "straight-through estimator"),
        ("x.exp()", "δ * x.exp() * x / x", f"{MASKED}[:3],", "NaN or infinity"),
        ("x.relu()", "δ * (x > 0)", "torch.linspace(-1, 1, 5),", "a kink or a tie"),
        ("x.max()", "δ * (x == x.max())", "torch.ones(4),", "a kink or a tie"),
        ("x.sqrt()", "δ / 2 / x.sqrt()", "torch.zeros(2),", "not finite right beside"),
        ("1 + 1e-13 * x", "δ * 1.0005e-13", "randn(4),", "rounding hides this gradient"),
    ],
)
def test_other_causes_and_examples_that_cannot_be_judged(forward, backward, example, cause, check):
    status, out, _ = check(forward, backward, example)
    assert status == 1
    assert cause in out


@pytest.mark.parametrize("form", ["[{}]", "({})", "tuple({})"])
def test_every_case_of_an_example_counts(form, check):
    cases = form.format("(randn(n, 3), randn(3)) for n in (1, 2)")
    assert check("x + w", "δ, δ.sum(0)", cases, "x, w")[0] == 0
    status, out, _ = check("x + w", "δ, δ[0]", cases, "x, w")
    first, second = out.split("example 2 of 2")
    assert (status, "FAILED" in first, "FAILED" in second) == (1, False, True)


def test_an_additive_mask(check):
    backward = "(d := (a := (x + mask).softmax(0)) * (δ - δ @ a)), d"
    assert check("(x + mask).softmax(0)", backward, f"randn(4), {MASKED}", "x, mask")[0] == 0


def test_gradients_in_the_wrong_order(check):
    status, out, _ = check(LOSS[0], "δ * x, δ * w", LOSS[1], "x, w")
    assert (status, "dx stands in dw's place" in out) == (1, True)


def test_a_pass_on_nothing_but_zeros_says_so(check):
    assert "proves little" in check("x.relu()", "0 * δ", "-torch.rand(4),")[1]


def test_integer_and_plain_arguments_are_passed_as_they_are(check):
    example = "randn(4), torch.tensor([2, 0]), 3, 'text', None"
    backward = "torch.zeros(4).index_add(0, at, δ * n), None, None, None, None"
    status, out, _ = check("n * x[at]", backward, example, "x, at, n, s, nothing")
    assert (status, len(out.splitlines())) == (0, 2)


def test_a_tensor_left_without_requires_grad_may_be_a_constant(check):
    example = "randn(3, requires_grad=True), randn(3)"
    status, out, _ = check("x * w", "δ * w, None", example, "x, w")
    assert status == 0
    assert "a constant, not checked" in out
    assert check("x * w", "δ * w, δ * w", example, "x, w")[0] == 1


def test_what_autograd_accepts_passes(check):
    assert check(BIAS[0], "δ, δ, None", BIAS[1], "x, w")[0] == 0  # summed for us; a spare None
    assert check("2 * x", "2 * δ, None", BIAS[1], "x, w")[0] == 0  # w is not used


def test_a_gradient_of_zero_may_come_out_as_rounding(check):
    forward, dx = "x + w - (x + w).mean(0)", "δ - δ.mean(0)"
    assert check(forward, f"{dx}, ({dx}).sum(0) + 1e-14", BIAS[1], "x, w")[0] == 0
    assert check(forward, f"{dx}, ({dx}).sum(0) + 1e-9", BIAS[1], "x, w")[0] == 1


def test_every_output_counts(check):
    forward = "x.sin(), x.argmax(), x.square().sum(), 'text'"
    assert check(forward, "δ * x.cos() + more[1] * 2 * x")[0] == 0
    status, out, _ = check(forward, "δ * x.cos()")
    assert (status, "ignores the gradient of output 2" in out) == (1, True)
    assert "ignores" not in check(forward, "δ * x.sin()")[1]


def test_a_function_with_setup_context_and_a_module_beside_it(check_file, tmp_path):
    (tmp_path / "beside_mine.py").write_text(
        "from lenet.functional.convolution import Conv2d", "utf-8"
    )
    status, out, _ = check_file(
        "import torch\n"
        "from beside_mine import Conv2d\n"
        "class Layer(Conv2d):\n"
        "    def example():\n"
        "        return torch.randn(2, 2, 6, 6), torch.randn(3, 2, 3, 3), None, (2, 2), (1, 1)\n"
        "if __name__ == '__main__':\n"
        "    raise SystemExit('only when run as a script')\n"
    )
    assert status == 0
    assert [line.split()[0] for line in out.splitlines()] == ["x", "w", "Layer"]
