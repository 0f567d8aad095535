"""Guards that keep every backward pass hand-written, and every Function checked."""

import inspect
import pkgutil
from importlib import import_module

import pytest
import torch
import torch.nn.functional as F

from lenet import functional as LF
from lenet import nn
from lenet.checking.calls import differentiable
from lenet.checking.cases import CASES
from lenet.models import LeNet5
from tests.functional.parity import (
    Operations,
    every_case,
    every_network,
    needs_cuda,
    nodes,
    pictures_for,
)

MODULES = [
    import_module(found.name) for found in pkgutil.walk_packages(LF.__path__, "lenet.functional.")
]
FUNCTIONS = {
    member
    for module in MODULES
    for _, member in inspect.getmembers(module, inspect.isclass)
    if issubclass(member, torch.autograd.Function)
}
RESHAPES = {"ViewBackward0", "UnsafeViewBackward0", "ReshapeAliasBackward0"}


def function_of(node):
    return getattr(node, "_forward_cls", None)


def without_a_case(cases):
    return FUNCTIONS - {function_of(case.ours(*case.example()).grad_fn) for case in cases}


def test_every_function_has_a_smooth_case():
    assert not without_a_case(case for case in CASES if case.smooth)


def test_a_function_without_a_case_is_noticed():
    missing = without_a_case(case for case in CASES if case.ours is not LF.rbf)
    assert [function.__name__ for function in missing] == ["RBF"]


def test_every_public_function_has_a_case():
    public = {getattr(LF, name) for name in LF.__all__}
    assert set(filter(callable, public)) == {case.ours for case in CASES}


def stock_nodes(y):
    names = {type(node).__name__ for node in nodes(y) if function_of(node) not in FUNCTIONS}
    return names - RESHAPES - {"AccumulateGrad"}


@every_case
def test_a_case_has_no_stock_node(case):
    assert not stock_nodes(case.ours(*case.example()))


@every_network
def test_a_network_has_no_stock_node_but_reshapes(network):
    model = network()
    assert not stock_nodes(model(pictures_for(model, requires_grad=True)))


@pytest.mark.parametrize(
    "options",
    [
        {"sparse": False},
        {"pooling": "average"},
        {"pooling": "max"},
        {"output": "trained_rbf"},
        {"output": "one_of_n"},
    ],
    ids=str,
)
def test_no_variant_of_lenet5_has_a_stock_node(options):
    model = LeNet5(**options)
    assert not stock_nodes(model(pictures_for(model, requires_grad=True)))


def test_a_stock_node_is_noticed():
    model = LeNet5()
    model.c3[-1] = torch.nn.Tanh()
    assert stock_nodes(model(pictures_for(model))) == {"TanhBackward0"}


def borrowed(y, inputs):
    """What the backward pass from y takes from torch: its backward kernels, or autograd itself."""
    engine, runs = torch.autograd._engine_run_backward, []

    def counted(*arguments, **options):
        runs.append("autograd")
        return engine(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch, Operations() as operations:
        patch.setattr(torch.autograd, "_engine_run_backward", counted)
        torch.autograd.grad(y, inputs, torch.ones_like(y))
    assert runs and operations.names, "the spies saw nothing"
    return {name for name in operations.names if "backward" in name or "unpool" in name} | {
        *runs[1:]
    }


@every_case
def test_no_backward_borrows_from_torch(case):
    arguments = case.example()
    assert not borrowed(case.ours(*arguments), differentiable(arguments))


def through_autograd(x, w, δ):
    with torch.enable_grad():
        return torch.autograd.grad(x * 2, x, x)[0]


@pytest.mark.parametrize(
    "cheat",
    [
        lambda x, w, δ: torch.nn.grad.conv2d_input(x.shape, w, δ),
        lambda x, w, δ: F.conv_transpose2d(δ, w),
        through_autograd,
    ],
)
def test_borrowing_is_noticed(cheat, monkeypatch):
    def backward(ctx, δ):
        return cheat(*ctx.saved_tensors, δ), None, None, None, None

    monkeypatch.setattr(LF.convolution.Conv2d, "backward", staticmethod(backward))
    x = torch.randn(1, 1, 4, 4, requires_grad=True)
    assert borrowed(LF.conv2d(x, torch.randn(1, 1, 2, 2)), [x])


@every_case
def test_tensors_are_saved_for_backward_and_never_kept_on_ctx(case):
    ctx = case.ours(*case.example()).grad_fn
    assert not [name for name, kept in vars(ctx).items() if torch.is_tensor(kept)]


@needs_cuda
def test_the_sparse_module_does_not_wait_for_the_gpu():
    layer = nn.SparseConv2d(nn.connection_table([{0}, {0, 1}], inputs=2), 3).cuda()
    x = torch.randn(2, 2, 5, 5, device="cuda", requires_grad=True)
    layer(x).sum().backward()  # the first call may set cuDNN up
    torch.cuda.set_sync_debug_mode("error")
    try:
        layer(x).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert x.grad.isfinite().all()
