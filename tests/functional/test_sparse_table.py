"""SparseConv2d numbers its kernels once, and still follows its table wherever that goes."""

import copy

import pytest
import torch
from torch.func import functional_call, grad, stack_module_state, vmap
from torch.testing import assert_close

from lenet import nn
from lenet.checking import stock
from lenet.checking.cases import TABLE
from tests.functional.parity import Operations, assert_parity, every_device


@pytest.fixture
def layer():
    return nn.SparseConv2d(TABLE, 3).double()


@pytest.fixture
def x():
    return torch.randn(2, 3, 4, 4, dtype=torch.float64, requires_grad=True)


def by_stock(layer, x):
    return stock.sparse_conv2d(x, layer.weight, layer.bias, layer.table)


def assert_follows_its_table(layer, x):
    arguments = [x, layer.weight, layer.bias]
    assert_parity(lambda x, *_: layer(x), lambda x, *_: by_stock(layer, x), arguments)


def table_work(layer, x):
    with Operations() as operations:
        layer(x).sum().backward()
    return operations.names & {"cumsum", "sort", "argsort", "nonzero", "_local_scalar_dense"}


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_only_the_first_step_and_the_one_after_an_edit_number_the_kernels(layer, x, device):
    layer(x)
    layer, x = copy.deepcopy(layer).to(device), x.detach().to(device).requires_grad_()
    table_work(layer, x)
    assert table_work(layer, x) == set()
    layer.table.copy_(layer.table.flip(0))
    assert "cumsum" in table_work(layer, x)
    assert table_work(layer, x) == set()


@every_device
@pytest.mark.parametrize(
    "edit",
    [
        lambda layer, table: layer.table.copy_(table),
        lambda layer, table: setattr(layer, "table", table),
        lambda layer, table: setattr(layer.table, "data", table),
    ],
    ids=["in place", "replaced", "new data"],
)
def test_an_edited_table_is_followed(layer, x, edit, device):
    layer(x)
    layer, x = layer.to(device), x.to(device)
    assert_follows_its_table(layer, x)
    edit(layer, TABLE.flip(0).to(device))
    assert_follows_its_table(layer, x)


def test_an_edit_that_torch_does_not_record_is_followed_on_the_cpu(layer, x):
    layer(x)
    layer.table.numpy()[:] = TABLE.flip(0)
    assert_follows_its_table(layer, x)


@pytest.mark.parametrize("cell", [(0, 0), (0, 2)], ids=["one fewer", "one more"])
def test_a_table_that_no_longer_fits_the_kernels_is_refused(layer, x, cell):
    layer(x)
    layer.table[cell] = ~layer.table[cell]
    with pytest.raises(ValueError, match=r"SparseConv2d: expected weight \(table.sum\(\)"):
        layer(x)


def test_inference_mode_leaves_the_layer_fit_to_train(layer, x):
    with torch.inference_mode():
        assert_close(layer(x), by_stock(layer, x))
        made_here = nn.SparseConv2d(TABLE, 3).double()
        assert_close(made_here(x), by_stock(made_here, x))
    assert_follows_its_table(layer, x)


def test_vmap_over_layers_with_different_tables(layer, x):
    layers = [layer, nn.SparseConv2d(TABLE.flip(0), 3).double()]

    def loss(parameters, buffers):
        return functional_call(layer, (parameters, buffers), x).sin().sum()

    found = vmap(grad(loss))(*stack_module_state(layers))["weight"]
    expected = [torch.autograd.grad(by_stock(m, x).sin().sum(), m.weight)[0] for m in layers]
    assert_close(found, torch.stack(expected))
    assert_follows_its_table(layer, x)


def test_a_compiled_or_exported_layer_follows_its_table(layer, x):
    layer(x)
    compiled = torch.compile(layer, fullgraph=True, backend="eager")
    for _ in range(2):
        layer.table.copy_(layer.table.flip(0))
        assert_close(compiled(x), by_stock(layer, x))
    layer.table.copy_(TABLE.flip(1))
    assert_close(torch.export.export(layer, (x.detach(),)).module()(x), by_stock(layer, x))
    assert_follows_its_table(layer, x)
