import copy
import gc
import pickle

import pytest
import torch
from torch.nn import Sequential

import lenet
from lenet import kernels, nn
from lenet.kernels import launch
from lenet.kernels.workspace import Workspace
from lenet.models import LeNet5


def test_wrong_shapes_get_the_plain_layers_messages():
    model = LeNet5()
    fast, x = lenet.accelerate(model), torch.randn(2, 1, 32, 32)
    for wrong in (torch.randn(2, 1, 28, 28), torch.randn(2, 3, 32, 32), x[0]):
        with pytest.raises(ValueError, match="conv2d"):
            fast(wrong)
    with pytest.raises(TypeError, match="conv2d"):
        fast(x.double())
    assert fast(x[:0]).shape == (0, 10)
    y = fast(x)
    model.f6[1].weight.data = torch.randn(84, 7)
    with pytest.raises(ValueError, match="linear"):
        fast(x)
    with pytest.raises(ValueError, match="planned for"):
        y.sum().backward()


def test_hooks_replaced_layers_and_copies_are_honoured():
    model, x, seen = LeNet5(), torch.randn(2, 1, 32, 32), []
    fast = lenet.accelerate(model)
    before = fast(x)
    with model.c3[0].register_forward_hook(lambda *_: seen.append("c3")):
        fast(x)
    assert seen == ["c3"]
    copies = copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))
    model.s2[0] = nn.MaxPool2d(2)
    torch.testing.assert_close(fast(x), model(x))
    assert all(torch.equal(kept(x), before) for kept in copies)


def test_layers_edited_in_place_and_global_hooks_are_honoured():
    model = Sequential(nn.Conv2d(1, 2, 5), nn.SparseConv2d(torch.eye(2).bool(), 5))
    fast, x, seen = lenet.accelerate(model), torch.randn(2, 1, 20, 20), []
    edits = (
        lambda: model[1].table.logical_not_(),
        lambda: setattr(model[0], "bias", None),
        lambda: setattr(model[0], "stride", (2, 2)),
    )
    for edit in edits:
        fast(x)
        edit()
        torch.testing.assert_close(fast(x), model(x))
    with torch.nn.modules.module.register_module_forward_hook(lambda m, *_: seen.append(m)):
        fast(x)
    assert seen[:2] == list(model)


def test_other_layers_of_a_users_own_module_are_shared():
    model = torch.nn.ModuleDict({"features": LeNet5(), "dropout": torch.nn.Dropout()})
    fast = lenet.accelerate(model)
    assert fast["dropout"] is model["dropout"]
    assert "Fused" in type(fast["features"](torch.randn(1, 1, 32, 32)).grad_fn).__name__


def test_a_loss_kept_after_backward_does_not_keep_the_maps():
    def held():
        return sum(type(thing) is Workspace for thing in gc.get_objects())

    fast = lenet.accelerate(LeNet5())
    gc.collect()
    before = held()
    loss = fast(torch.randn(4, 1, 32, 32)).sum()
    assert held() == before + 1
    loss.backward()
    assert held() == before


def test_without_numba_the_plain_layers_train(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "import_module", lambda name: __import__("no_such_" + name))
    monkeypatch.setattr(launch, "_compile", lambda *_: pytest.fail("a kernel ran"))
    kernels.available.cache_clear()
    try:
        assert cli("train", "--limit", 64, "--epochs", 1, "--out", tmp_path)[0] == 0
    finally:
        kernels.available.cache_clear()
