import pytest
import torch
from torch.testing import assert_close

from lenet import functional as LF
from lenet.kernels.operations import strings
from tests.functional.parity import both_passes


def test_drawn_lines_have_the_loss_and_the_gradient_of_the_functions():
    for seed in range(60):
        torch.manual_seed(seed)
        positions, classes, longest = 1 + seed % 23, 2 + seed % 5, seed % 9
        y = 30 ** (seed % 3) * torch.randn(5, positions, classes)
        y[0, 0, 0], y[1, -1, -1] = torch.inf, torch.nan if seed % 7 == 0 else 0
        texts = torch.randint(classes - 1, (5, longest))
        texts[torch.arange(longest) >= torch.randint(longest + 1, (5, 1))] = -1
        found = both_passes(strings.string_loss, [y.requires_grad_(), texts])
        assert isinstance(found[0].grad_fn, strings.StringLoss._backward_cls)
        loss, dy = both_passes(LF.string_loss, [y.double(), texts])
        assert_close(found[0], loss.float(), equal_nan=True)
        assert loss.isnan() or (found[1] - dy).abs().max() < 1e-6


def test_a_class_that_is_out_of_range_is_left_to_the_functions():
    with pytest.raises(RuntimeError, match="out of bounds"):
        strings.string_loss(torch.zeros(1, 4, 3), torch.tensor([[2]]))


def test_texts_that_are_empty_repeat_a_class_or_are_too_long():
    texts = torch.tensor([[-1, -1, -1, -1], [0, 2, 2, -1], [1, 0, 1, 2], [1, 1, 1, 1]])
    y = (9 * torch.randn(4, 6, 4)).requires_grad_()
    found, expected = (both_passes(f, [y, texts]) for f in (strings.string_loss, LF.string_loss))
    assert_close(found, expected)
