"""The string loss against F.ctc_loss, and the decoder against a list of every text."""

from itertools import product

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from lenet import functional as LF
from tests.functional.parity import assert_parity, both_passes

# For 5 positions: empty, repeats that just fit, one character a position, and two too long.
TEXTS = [[], [1], [2, 0], [1, 1, 1], [0, 1, 0, 1, 2], [0, 0, 1, 1], [0, 1, 2, 0, 1, 2]]


def penalties(*shape, dtype=torch.float64):
    rng = torch.Generator().manual_seed(0)
    return (3 * torch.randn(shape, generator=rng, dtype=dtype)).requires_grad_()


def ctc(y, texts):
    log_p, flat = (-y).log_softmax(2).transpose(0, 1), [c for text in texts for c in text]
    sizes = [y.shape[1]] * len(y), [len(text) for text in texts]
    targets = torch.tensor(flat, dtype=torch.int64)
    return F.ctc_loss(log_p, targets, *sizes, y.shape[2] - 1, "none", zero_infinity=True).mean()


@pytest.mark.parametrize("positions", [1, 5, 40])
@pytest.mark.parametrize("texts", [TEXTS, [[], []]], ids=["mixed", "all empty"])
def test_both_passes_equal_ctc(texts, positions):
    assert_parity(LF.string_loss, ctc, [penalties(len(texts), positions, 4), texts])


def test_first_and_second_derivatives_equal_finite_differences():
    y = penalties(len(TEXTS), 5, 4)
    assert gradcheck(lambda y: LF.string_loss(y, TEXTS), y, fast_mode=True)
    assert gradgradcheck(lambda y: LF.string_loss(y, TEXTS), y, fast_mode=True)


def test_float32_is_close_on_a_long_line():
    y, texts = penalties(2, 300, 19), [list(range(18)) * 2, [7] * 20]
    found = both_passes(LF.string_loss, [y.detach().float().requires_grad_(), texts])
    assert_close(found, [t.float() for t in both_passes(ctc, [y, texts])], rtol=1e-3, atol=1e-3)


def test_a_text_that_is_too_long_has_no_path_and_no_gradient():
    y = penalties(len(TEXTS), 5, 4)
    f, dy = both_passes(LF.forward_penalty, [y, TEXTS], torch.ones(len(TEXTS), dtype=y.dtype))
    assert f.isinf().tolist() == [False] * 5 + [True] * 2
    assert_close(dy.sum(2), f.isfinite().double()[:, None].expand(-1, 5))


def test_an_infinite_penalty_forbids_a_class_and_a_nan_is_not_hidden():
    y = torch.tensor([[[torch.inf, 0.0], [0.0, 0.0]]], requires_grad=True)
    loss, dy = both_passes(LF.string_loss, [y, [[0]]], torch.tensor(1.0))
    assert_close([(-loss).exp(), dy], [torch.tensor(0.5), torch.tensor([[[0, 0], [0.5, -0.5]]])])
    assert LF.string_loss(y * torch.nan, [[0]]).isnan()


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([[2]], "classes 0 to 1, but got 2"),
        (["1"], "classes 0 to 1, but got '1'"),
        ([[0], [1]], "one text for each line"),
        (torch.zeros(1, 2), "torch.int64"),
        (torch.tensor([[2]]), "out of bounds"),
    ],
)
def test_wrong_texts_are_refused(texts, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        LF.string_loss(torch.zeros(1, 4, 3), texts)


def test_the_probabilities_of_all_texts_add_up_to_one():
    every = [list(text) for length in range(5) for text in product((0, 1), repeat=length)]
    y = penalties(4, 4, 3).detach()
    y = -(-y).log_softmax(2)
    total = sum((-LF.forward_penalty(y, [text] * len(y))).exp() for text in every)
    assert_close(total, torch.ones_like(total))


def test_a_large_offset_on_every_penalty_costs_the_gradient_no_precision():
    y = (penalties(2, 60, 4, dtype=torch.float32).detach() + 1e5).requires_grad_()
    exact = y.detach().double().requires_grad_()
    for some in (y, exact):
        LF.string_loss(some, [[0, 1, 2], [2, 2]]).backward()
    assert_close(y.grad, exact.grad.float(), rtol=0, atol=1e-4)
