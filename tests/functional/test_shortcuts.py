"""The shortcuts of a convolution's backward pass, against the rule."""

import random
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradgradcheck
from torch.func import grad, vmap
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from lenet import functional as LF
from lenet.functional import convolution, shortcuts
from tests.functional.parity import Operations, assert_parity, both_passes
from tests.functional.test_mistakes import dw_from_the_cropped_input


def tensors(*shapes):
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.fixture
def always(monkeypatch):
    """Every layer counts as large. Gives the shortcut's calls."""
    calls, shortcut = [], shortcuts.gradients_without_zeros

    def counted(*arguments):
        calls.append(arguments)
        return shortcut(*arguments)

    monkeypatch.setattr(shortcuts, "LARGE", 0)
    monkeypatch.setattr(shortcuts, "gradients_without_zeros", counted)
    return calls


def test_it_equals_unskipping_for_drawn_layers(always, monkeypatch):
    monkeypatch.setattr(shortcuts, "PIECE", 1)
    for seed in range(60):
        draw = random.Random(seed)
        monkeypatch.setattr(shortcuts, "WIDE", draw.choice([1, 64]))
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
            patch.setattr(shortcuts, "LARGE", torch.inf)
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
    monkeypatch.setattr(shortcuts, "WIDE", 3)
    x, w = tensors([2, maps, 6, 5], [3, maps, 3, 3])
    ours, stock = (partial(conv, stride=2, padding=1) for conv in (LF.conv2d, F.conv2d))
    assert gradgradcheck(ours, (x, w), fast_mode=True)
    assert_parity(partial(checkpoint, ours, use_reentrant=False), stock, [x, w])

    def per_sample(conv):
        return vmap(grad(lambda x, w: conv(x[None], w).square().sum(), (0, 1)), (0, None))(x, w)

    always.clear()
    assert_close(per_sample(ours), per_sample(stock))
    assert always


def test_watching_unskip_in_a_large_layer_shows_the_real_δ(monkeypatch, capsys):
    seen, unskip = [], convolution.unskip
    arguments = [*tensors([4, 3, 99, 99], [8, 3, 5, 5], [8]), 4]
    with monkeypatch.context() as patch:
        patch.setattr(convolution, "unskip", lambda δ, *rest: seen.append(δ) or unskip(δ, *rest))
        both_passes(LF.conv2d, arguments)
        both_passes(LF.conv2d, arguments)
    assert [δ.shape for δ in seen] == [(4, 8, 24, 24)] * 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "unskip in lenet/functional/convolution.py is edited" in line
    with Operations() as operations:
        both_passes(LF.conv2d, arguments)
    assert "new_zeros" not in operations.names


@pytest.mark.parametrize("piece", [1, 300, 3000, 1 << 25])
def test_dw_by_windows_equals_the_rule(piece, monkeypatch):
    monkeypatch.setattr(shortcuts, "GPU_PIECE", piece)
    for seed in range(25):
        draw = random.Random(seed)
        samples, maps, outputs, height, width = (draw.randint(1, 5) for _ in range(5))
        rows, columns = (1, 1) if seed == 0 else (draw.randint(1, 7), draw.randint(1, 7))
        δ, x = tensors(
            [samples, outputs, rows, columns], [samples, maps, rows + height, columns + width]
        )
        dw = shortcuts.kernel_gradient_by_windows(δ, x)
        assert_close(dw, convolution.kernel_gradient(δ, x, (0, 0)), check_stride=False)
        assert dw.is_contiguous()


@pytest.mark.parametrize("shape", [(40, 4, 12, 12), (1, 4, 70, 70)])
def test_dw_by_windows_holds_only_a_piece_at_a_time(shape, monkeypatch):
    class Largest(TorchDispatchMode):
        entries = 0

        def __torch_dispatch__(self, op, _, args=(), kwargs=None):
            found = op(*args, **kwargs or {})
            if not op.is_view:
                self.entries = max(self.entries, found.numel())
            return found

    monkeypatch.setattr(shortcuts, "GPU_PIECE", 20_000)
    x, δ = torch.randn(shape), torch.randn(shape[0], 3, shape[2] - 4, shape[3] - 4)
    with Largest() as largest:
        shortcuts.kernel_gradient_by_windows(δ, x)
    assert 10_000 < largest.entries <= 20_000
