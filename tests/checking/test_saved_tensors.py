"""`lenet gradcheck` on a backward that spoils what its forward saved."""

import re

import pytest

SAVING = """\
import torch
class Layer(torch.autograd.Function):
    def forward(ctx, x):
        ctx.save_for_backward(x, y := x.exp())
        ctx.kept = [x.exp(), torch.tensor(torch.nan)]
        return y
    def backward(ctx, δ):
        x, y = ctx.saved_tensors
        return {}
    def example():
        return torch.randn(4),
"""


@pytest.fixture
def check(cli, tmp_path):
    def call(backward):
        (tmp_path / "mine.py").write_text(SAVING.format(backward), encoding="utf-8")
        return cli("gradcheck", f"{tmp_path}/mine.py:Layer")

    return call


@pytest.mark.parametrize(
    ("backward", "culprit"),
    [
        ("δ * x.exp_()", "x"),
        ("δ * x.data.exp_()", "x"),
        ("δ * x.neg_().neg_().exp()", "x"),
        ("y.mul_(δ)", "its output"),
        ("δ.mul_(y)", "the gradient that it is given"),
    ],
)
def test_a_backward_that_changes_what_was_saved_is_refused(backward, culprit, check):
    status, out, err = check(backward)
    assert (status, out) == (1, "")
    assert re.fullmatch(f"lenet: Layer.backward changes {culprit} in place.*\n", err), err


@pytest.mark.parametrize(
    ("backward", "result"), [("ctx.kept[0].mul_(δ)", "wrong"), ("δ * ctx.kept.pop(-2)", "none")]
)
def test_a_buffer_that_is_used_up_passes_and_the_second_pass_is_reported_apart(
    backward, result, check
):
    status, out, _ = check(backward)
    assert status == 0
    assert re.search(rf"^x \(4,\) +ok.*\n(.*\n)*second pass +{result} .*\n.*retain_graph", out), out


def test_a_backward_may_change_a_tensor_of_its_own(check):
    assert check("y.clone().mul_(δ)")[0] == 0
