"""Every case against finite differences and against torch's own operation."""

import gc
import weakref

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from lenet import functional as LF
from lenet import nn
from lenet.checking.calls import differentiable
from lenet.checking.cases import CASES, LABELS, SIGNS
from tests.functional.parity import assert_parity, both_passes, every_case, every_device

every_smooth_case = pytest.mark.parametrize(
    "case", [case for case in CASES if case.smooth], ids=lambda case: case.name
)


@every_smooth_case
def test_gradcheck(case):
    assert gradcheck(case.ours, case.example(), atol=1e-7, rtol=1e-6, check_batched_grad=True)


@every_smooth_case
def test_gradgradcheck(case):
    assert gradgradcheck(case.ours, case.example(), atol=1e-7, rtol=1e-6)


@every_device
@every_case
def test_both_passes_equal_torchs(case, device):
    assert_parity(case.ours, case.stock, case.example(device))


@every_device
@every_case
def test_float32_stays_float32_and_close(case, device):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        found = both_passes(case.ours, case.example(device, torch.float32))
    expected = [t.float() for t in both_passes(case.stock, case.example(device))]
    assert_close(list(found), expected, rtol=1e-4, atol=1e-4)


@every_case
def test_each_gradient_can_be_asked_for_alone(case):
    for alone in range(len(differentiable(case.example()))):
        arguments = case.example()
        for i, x in enumerate(differentiable(arguments)):
            x.requires_grad_(i == alone)
        assert_parity(case.ours, case.stock, arguments)


@every_case
def test_neither_pass_changes_what_it_is_given(case):
    arguments = case.example()
    δ = torch.randn_like(case.stock(*arguments))
    before = δ.clone()
    both_passes(case.ours, arguments, δ)
    assert_close([δ, *differentiable(arguments)], [before, *differentiable(case.example())])


@every_case
def test_an_output_is_freed_without_the_garbage_collector(case):
    gc.disable()
    try:
        output = weakref.ref(case.ours(*case.example()))
        assert output() is None
    finally:
        gc.enable()


def test_a_flat_picture_pays_the_first_entry_of_each_block():
    x = torch.full((1, 1, 2, 4), -0.1, requires_grad=True)
    LF.max_pool2d(x, 2).backward(torch.tensor([[[[3.0, 5.0]]]]))
    assert x.grad[0, 0].tolist() == [[3, 0, 5, 0], [0, 0, 0, 0]]


def test_squash_maps_one_to_one_and_saturates_beyond():
    found = LF.squash(torch.tensor([-1e4, -1, 0, 1, 1e4]))
    assert found.tolist() == pytest.approx([-1.7159, -1, 0, 1, 1.7159], abs=1e-5)


@pytest.mark.parametrize(
    "case",
    [c for c in CASES if c.ours in (LF.sigmoid, LF.squash, LF.rbf_map_loss) or "entropy" in c.name],
    ids=lambda case: case.name,
)
def test_huge_inputs_do_not_overflow(case):
    x, *others = case.example(dtype=torch.float32)
    arguments = [(1e4 * x.detach()).requires_grad_(), *others]
    found = both_passes(case.ours, arguments)
    assert all(t.isfinite().all() for t in found)
    assert_close(found, both_passes(case.stock, arguments))


@pytest.mark.parametrize(
    ("module", "function", "others"),
    [
        (nn.SigmoidCrossEntropy(), LF.sigmoid_cross_entropy, [SIGNS.relu()]),
        (nn.SoftmaxCrossEntropy(), LF.softmax_cross_entropy, [LABELS]),
        (nn.SquaredError(), LF.squared_error, [SIGNS]),
        (nn.RBFMSELoss(), LF.rbf_mse_loss, [LABELS]),
        (nn.RBFMAPLoss(0.5, 3.0), lambda y, c: LF.rbf_map_loss(y, c, 0.5, 3.0), [LABELS]),
        (nn.PerceptronLoss(0.3), lambda z, y: LF.perceptron_loss(z, y, 0.3), [SIGNS]),
        (nn.L2Penalty(0.2), lambda w: LF.l2_penalty(w, 0.2), []),
    ],
)
def test_a_loss_module_passes_its_settings_on(module, function, others):
    assert_parity(module, function, [torch.randn(3, 4, requires_grad=True), *others])
