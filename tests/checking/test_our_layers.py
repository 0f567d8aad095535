"""`lenet gradcheck [LAYER]`: our own layers, and the cause when an edit has broken one."""

import io
import re
import sys

import pytest
import torch

from lenet.checking.cases import CASES, cases_of
from lenet.checking.measure import diagnose
from lenet.cli import main
from lenet.exercises.mistakes import UsualMistakes
from lenet.functional import convolution as conv
from lenet.functional.batch_norm import BatchNorm
from lenet.functional.losses.l2_penalty import L2Penalty
from lenet.functional.losses.string import StringLoss
from lenet.functional.max_pool import MaxPool2d
from lenet.functional.sigmoid import Sigmoid
from lenet.functional.squash import Squash
from tests.functional import test_mistakes as mistakes


def test_our_own_cases_make_a_table(cli, monkeypatch):
    monkeypatch.setattr("lenet.checking.cases.CASES", CASES[3::5])
    status, out, _ = cli("gradcheck")
    _, *rows, total = out.splitlines()
    assert status == 0
    for case, row in zip(CASES[3::5], rows, strict=True):
        assert re.fullmatch(rf"{case.name}( +(\d\.\de[-+]\d\d|-)){{4}}  ok", row)
    assert total.startswith(f"{len(rows)} of {len(rows)} ")
    assert out.isascii()


@pytest.mark.parametrize("db", [lambda δ: δ.abs().sum((0, 2, 3)), lambda δ: δ.sum((1, 2, 3))])
def test_a_mistake_of_ours_fails_the_table(db, cli, monkeypatch):
    monkeypatch.setattr("lenet.checking.cases.CASES", (CASES[1], CASES[3]))
    monkeypatch.setattr(conv, "bias_gradient", db)
    status, out, _ = cli("gradcheck")
    assert status == 1
    assert re.search(r"^conv2d: .*FAILED", out, re.MULTILINE)
    assert "1 of 2 cases pass" in out


def test_one_layer_is_checked_alone(cli):
    assert [case.name for case in cases_of("MaxPool2d")] == [c.name for c in cases_of("max_pool2d")]
    status, out, _ = cli("gradcheck", "MaxPool2d")
    _, *rows, total = out.splitlines()
    assert (status, total) == (0, "3 of 3 cases pass, in float64")
    assert all(row.startswith("max_pool2d: ") for row in rows)


def test_a_sound_layer_gets_no_diagnosis():
    assert {
        case.name: lines for case in CASES[13::8] if (lines := diagnose(case, UsualMistakes))
    } == {}


def hidden_from_autograd(ctx, δ):
    a = ctx.saved_tensors[0].detach()
    return δ * a * (1 - a)


def negated(ctx, δ, backward=StringLoss.backward):
    return backward(ctx, -δ)


@pytest.mark.parametrize(
    ("owner", "name", "mistake", "case", "words"),
    [
        (conv, "rot180", torch.clone, "conv2d", r"x \(.*FAILED.*\n.*the kernel is not rotated"),
        (conv, "rot180", torch.clone, "conv2d: same, even", "the kernel is not rotated"),
        (conv, "bias_gradient", mistakes.bias_as_l1_norm, "sparse_conv2d", "L1 norm"),
        (
            conv,
            "unskip",
            mistakes.unskip_without_the_remainder,
            "conv2d: stride with a remainder",
            r"the shape \(2, 1, 5, 5\)\n.*only inserts zeros",
        ),
        (conv, "rot180", lambda w: w.oops, "conv2d", r"AttributeError.*line \d+ of convolution.py"),
        (MaxPool2d, "backward", mistakes.every_tie_is_paid, "max_pool2d: all ties", "every tied"),
        (
            BatchNorm,
            "backward",
            mistakes.statistics_taken_for_constants,
            "batch_norm: training",
            r"^x \(.*FAILED.* by torch\n.*taken for constants.*$",
        ),
        (Sigmoid, "backward", mistakes.slightly_off, "sigmoid", "a constant factor"),
        (Sigmoid, "backward", hidden_from_autograd, "sigmoid", "second order +wrong"),
        (Squash, "forward", mistakes.extremes_at_one, "squash", "forward differs"),
        (StringLoss, "backward", negated, "string_loss: one text too long", "the sign is wrong"),
    ],
)
def test_an_edit_gets_its_cause(owner, name, mistake, case, words, monkeypatch):
    monkeypatch.setattr(owner, name, mistake)
    assert re.search(words, "\n".join(diagnose(mistakes.case(case), UsualMistakes)))


def test_the_cause_reaches_a_pipe_that_has_no_greek(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", pipe)
    monkeypatch.setattr(
        L2Penalty, "backward", lambda ctx, δ: (-δ * ctx.λ * ctx.saved_tensors[0], None)
    )
    assert main(["gradcheck", "l2_penalty"]) == 1
    assert b"the sign is wrong" in pipe.buffer.getvalue()
