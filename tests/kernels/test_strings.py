import pytest
import torch
from torch.testing import assert_close

from lenet import functional as LF
from lenet.functional.losses.string import StringLoss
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


def test_an_edit_to_the_functions_is_noticed(monkeypatch):
    assert strings.agrees_with_the_functions()
    backward = StringLoss.backward
    monkeypatch.setattr(StringLoss, "backward", lambda ctx, δ: backward(ctx, 1.001 * δ))
    assert not strings.agrees_with_the_functions()
