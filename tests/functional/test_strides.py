"""The shortcut that skips the zeros of δ′, against the rule that multiplies them."""

import random
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradgradcheck
from torch.func import grad, vmap
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from lenet import functional as LF
from lenet.functional import convolution, strides
from tests.functional.parity import Operations, assert_parity, both_passes
from tests.functional.test_mistakes import dw_from_the_cropped_input


def tensors(*shapes):
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.fixture
def always(monkeypatch):
    """Every layer counts as large. Gives the shortcut's calls, without those that prove it."""
    calls, shortcut = [], strides.shortcut

    def counted(ctx, δ):
        calls.extend([δ] * isinstance(ctx, strides._Read))
        return shortcut(ctx, δ)

    monkeypatch.setattr(strides, "LARGE", 0)
    monkeypatch.setattr(strides, "shortcut", counted)
    return calls


def test_it_equals_unskipping_for_drawn_layers(always, monkeypatch):
    monkeypatch.setattr(strides, "PIECE", 1)
    for seed in range(60):
        draw = random.Random(seed)
        monkeypatch.setattr(strides, "WIDE", draw.choice([1, 64]))
        window, padding = ([draw.randint(n, n + 4) for _ in "yx"] for n in (1, 0))
        stride, maps = (draw.randint(1, 6), draw.randint(2, 6)), draw.choice([1, 3, 16])
        size = [
            max(1, s - 2 * p) + draw.randint(0, 9) for s, p in zip(window, padding, strict=True)
        ]
        table = (torch.rand(2, maps) < 0.5).index_fill_(1, torch.tensor(0), True)
        layer, kernels = draw.choice(
            [(LF.conv2d, [2, maps]), (partial(LF.sparse_conv2d, table=table), [table.sum()])]
        )
        layer = partial(layer, stride=stride, padding=padding)
        arguments = tensors([draw.choice([1, 18]), maps, *size], [*kernels, *window], [2])
        found = both_passes(layer, arguments)
        with monkeypatch.context() as patch:
            patch.setattr(strides, "LARGE", torch.inf)
            assert_close(found, both_passes(layer, arguments), rtol=1e-11, atol=1e-11)
        assert len(always) == seed + 1


@pytest.mark.parametrize(("side", "unskips"), [(9, True), (99, False)])
def test_only_small_layers_make_the_unskipped_δ(side, unskips):
    arguments = [*tensors([4, 3, side, side], [8, 3, 5, 5], [8]), 4]
    assert_parity(LF.conv2d, F.conv2d, arguments)
    with Operations() as operations:
        both_passes(LF.conv2d, arguments)
    assert ("new_zeros" in operations.names) == unskips
    assert not any("backward" in name for name in operations.names)


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("unskip", lambda δ, *given, unskip=convolution.unskip: unskip(δ, *given).clamp(-1, 1)),
        ("rot180", lambda w: w),
        ("kernel_gradient", dw_from_the_cropped_input),
        ("bias_gradient", lambda δ: δ.abs().sum((0, 2, 3))),
    ],
)
def test_an_edit_to_the_rule_is_obeyed_from_then_on(name, edit, always, monkeypatch):
    arguments = [*tensors([2, 3, 9, 9], [4, 3, 3, 3], [4]), 2, 1]
    right = both_passes(LF.conv2d, arguments)
    monkeypatch.setattr(convolution, name, edit)
    edited = both_passes(LF.conv2d, arguments)
    assert len(always) == 1
    assert not all(map(torch.allclose, edited, right))


@pytest.mark.parametrize("maps", [2, 16])
def test_second_derivatives_vmap_and_checkpointing(maps, always, monkeypatch):
    monkeypatch.setattr(strides, "WIDE", 3)
    x, w = tensors([2, maps, 6, 5], [3, maps, 3, 3])
    ours, stock = (partial(conv, stride=2, padding=1) for conv in (LF.conv2d, F.conv2d))
    assert gradgradcheck(ours, (x, w), fast_mode=True)
    assert_parity(partial(checkpoint, ours, use_reentrant=False), stock, [x, w])

    def per_sample(conv):
        return vmap(grad(lambda x, w: conv(x[None], w).square().sum(), (0, 1)), (0, None))(x, w)

    strides._agrees.cache_clear()
    always.clear()
    assert_close(per_sample(ours), per_sample(stock))
    assert always
