"""The Functions under torch.func, autocast, the compiler and export."""

import pytest
import torch
from torch.func import grad, jacrev, vmap
from torch.testing import assert_close

from benchmarks.twin import stock_twin
from lenet import functional as LF
from lenet import nn
from lenet.checking.calls import differentiable
from lenet.checking.cases import CASES
from lenet.functional import convolution
from lenet.models import LeNet1
from tests.functional.parity import (
    assert_parity,
    both_passes,
    every_case,
    every_device,
    pictures_for,
)

PRODUCTS = (LF.linear, LF.conv2d, LF.sparse_conv2d, LF.subsample)


def of_tensors(function, arguments):
    """`function`, taking only the arguments that have a gradient."""

    def call(*tensors):
        given = iter(tensors)
        return function(*(next(given) if differentiable([a]) else a for a in arguments))

    return call


def gradients_of(function, arguments):
    call, every_input = of_tensors(function, arguments), range(len(differentiable(arguments)))
    return grad(lambda *tensors: call(*tensors).sin().sum(), argnums=tuple(every_input))


@every_case
def test_func_grad(case):
    arguments = case.example()
    inputs = differentiable(arguments)
    expected = torch.autograd.grad(case.stock(*arguments).sin().sum(), inputs)
    assert_close(gradients_of(case.ours, arguments)(*inputs), expected)


@every_case
def test_a_hessian_by_jacrev(case):
    x, *others = case.example()

    def hessian(function):
        return jacrev(jacrev(lambda x: function(x, *others).sin().sum()))(x)

    assert_close(hessian(case.ours), hessian(case.stock))


@every_case
def test_vmap_of_both_passes(case):
    """Over each input and over all: per-sample gradients, and ensembles of weights."""
    arguments = case.example()
    inputs = [x.detach() for x in differentiable(arguments)]
    positions = range(len(inputs))
    for mapped in {*((i,) for i in positions), tuple(positions)}:
        calls = [[x * s if i in mapped else x for i, x in enumerate(inputs)] for s in (1, -0.5)]
        stacked = [
            torch.stack([c[i] for c in calls]) if i in mapped else inputs[i] for i in positions
        ]
        axes = tuple(0 if i in mapped else None for i in positions)
        outputs = vmap(of_tensors(case.ours, arguments), axes)(*stacked)
        gradients = vmap(gradients_of(case.ours, arguments), axes)(*stacked)
        for n, call in enumerate(calls):
            assert_close(outputs[n], of_tensors(case.stock, arguments)(*call))
            assert_close([g[n] for g in gradients], [*gradients_of(case.stock, arguments)(*call)])


@every_device
@pytest.mark.parametrize("low", [torch.bfloat16, torch.float16], ids=str)
@every_case
def test_autocast(case, low, device):
    """Products run in the low precision; the rest, losses among them, keep float32."""
    arguments = case.example(device, torch.float32)
    y, *gradients = both_passes(torch.autocast(device, low)(case.ours), arguments)
    assert y.dtype == (low if case.ours in PRODUCTS else torch.float32)
    exact = both_passes(case.stock, case.example(device))
    for found, expected in zip([y.float(), *gradients], exact, strict=True):
        room = 4 * torch.finfo(low).eps * expected.abs().max().item()
        assert_close(found, expected.float(), rtol=0, atol=room)


@every_device
@every_case
def test_autocast_takes_the_low_precision_output_of_an_earlier_layer(case, device):
    x, *others = case.example(device, torch.float32)
    x = x.detach().bfloat16().requires_grad_()
    y, dx, *_ = both_passes(torch.autocast(device, torch.bfloat16)(case.ours), [x, *others])
    exact = (LF.rbf, LF.add, LF.batch_norm, LF.local_response_norm, LF.forward_penalty)
    is_exact = y.dim() == 0 or case.ours in exact
    assert y.dtype == (torch.float32 if is_exact else torch.bfloat16)
    assert dx.dtype == torch.bfloat16
    assert dx.isfinite().all()


@every_case
def test_autocast_leaves_float64_alone(case):
    assert_parity(torch.autocast("cpu")(case.ours), case.stock, case.example())


@pytest.fixture
def compile_whole():
    torch.compiler.reset()
    yield lambda function: torch.compile(function, fullgraph=True, backend="aot_eager")
    torch.compiler.reset()


@pytest.mark.parametrize("case", {c.ours: c for c in CASES}.values(), ids=lambda case: case.name)
def test_compile_in_one_graph(case, compile_whole):
    assert_parity(compile_whole(case.ours), case.stock, case.example())


def test_a_new_batch_size_compiles_only_once_more(compile_whole):
    model = LeNet1()
    loss = compile_whole(lambda x, labels: LF.softmax_cross_entropy(model(x), labels))
    for samples, stance in [(2, "default"), (3, "default"), (7, "fail_on_recompile")]:
        x, labels = pictures_for(model, samples), torch.arange(samples)
        with torch.compiler.set_stance(stance):
            assert_close(loss(x, labels), LF.softmax_cross_entropy(model(x), labels))


def test_a_compiled_network_draws_masks_and_updates_running_statistics(compile_whole):
    model = torch.nn.Sequential(nn.BatchNorm1d(3), nn.Dropout())
    stock, x = stock_twin(model), torch.randn(8, 3)
    outputs = []
    for network in (compile_whole(model), stock):
        torch.manual_seed(0)
        outputs.append([network(x), network(x)])
    assert_close(*outputs)
    assert_close([*model.buffers()], [*stock.buffers()])


@every_case
def test_export(case):
    arguments = case.example()

    class Layer(torch.nn.Module):
        def forward(self, *tensors):
            return of_tensors(case.ours, arguments)(*tensors)

    inputs = tuple(x.detach() for x in differentiable(arguments))
    exported = torch.export.export(Layer(), inputs).module()
    others = [-2 * x for x in inputs]
    assert_close(exported(*others), of_tensors(case.stock, arguments)(*others))


def by_autograd(loss):
    return lambda x: torch.autograd.grad(loss(x), x)[0]


WAYS = {
    "eager": lambda loss, compile_whole: by_autograd(loss),
    "func.grad": lambda loss, compile_whole: grad(loss),
    "vmap(func.grad)": lambda loss, compile_whole: lambda x: vmap(grad(loss))(x[None])[0],
    "compile": lambda loss, compile_whole: by_autograd(compile_whole(loss)),
    "compile(func.grad)": lambda loss, compile_whole: compile_whole(grad(loss)),
    "compile(vmap(func.grad))": lambda loss, compile_whole: compile_whole(
        lambda x: vmap(grad(loss))(x[None])[0]
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_it_is_our_backward_that_runs(way, compile_whole, monkeypatch):
    """Parity cannot show that: autograd's backward of our forward would have parity too."""
    x, w, b = next(case for case in CASES if case.ours is LF.conv2d).example()
    w, b = w.detach(), b.detach()

    def loss(x):
        return LF.conv2d(x, w, b).sum()

    right = by_autograd(loss)(x)
    monkeypatch.setattr(convolution, "rot180", lambda w: 2 * w.flip(-2, -1))
    assert_close(WAYS[way](loss, compile_whole)(x), 2 * right)
