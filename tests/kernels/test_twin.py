import copy
import inspect
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.autograd.functional import jacobian
from torch.func import functional_call
from torch.nn import Sequential
from torch.nn.utils import parametrize
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import lenet
from lenet import kernels, nn
from lenet.kernels import obstacles
from lenet.kernels.native import launch
from lenet.kernels.runtime import job
from lenet.kernels.runtime.function import Fused
from lenet.kernels.runtime.job import Workspace
from lenet.models import LeNet5


class Net(torch.nn.Module):
    """A user's own class, with Sequentials in a list, as an attribute, and inside a layer."""

    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList([Sequential(Residual(), Sequential(nn.Linear(16, 16)))])
        self.dropout = torch.nn.Dropout()
        self.head = Sequential(nn.Linear(16, 10), nn.Squash())
        self.calls = 0

    def forward(self, x, gain=1):
        self.calls += 1
        for block in self.blocks:
            x = block(x)
        return gain * self.head(self.dropout(x))


class Residual(Sequential):
    def __init__(self):
        super().__init__(nn.Linear(16, 16), nn.Sigmoid())

    def forward(self, x):
        return x + super().forward(x)


@pytest.fixture
def kernels_in(monkeypatch):
    """Counts the plans that run on the batch x in a call."""
    batches, forward = [], Fused.forward

    def counted(ctx, plan, layers, x, *tensors):
        batches.append(len(x))
        return forward(ctx, plan, layers, x, *tensors)

    def count(net, x):
        batches.clear()
        net(x)
        return batches.count(len(x))

    monkeypatch.setattr(Fused, "forward", staticmethod(counted))
    return count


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
    assert_close(fast(x), model(x))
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
        assert_close(fast(x), model(x))
    with torch.nn.modules.module.register_module_forward_hook(lambda m, *_: seen.append(m)):
        fast(x)
    assert seen[:2] == list(model)


def test_a_loss_kept_after_backward_does_not_keep_the_maps(monkeypatch):
    held = weakref.WeakSet()
    monkeypatch.setattr(job, "Workspace", lambda size: held.add(new := Workspace(size)) or new)
    loss = lenet.accelerate(LeNet5())(torch.randn(4, 1, 32, 32)).sum()
    assert len(held) == 1
    loss.backward()
    assert not held


def test_without_numba_the_plain_layers_train(cli, tmp_path, monkeypatch, no_pictures):
    monkeypatch.setattr(obstacles, "import_module", lambda name: __import__("no_such_" + name))
    monkeypatch.setattr(launch, "compiled", lambda *_: pytest.fail("a kernel ran"))
    kernels.available.cache_clear()
    flags = "--epochs", 1, "--device", "cpu", "--out", tmp_path
    try:
        assert cli("train", "--limit", 64, *flags)[0] == 0
    finally:
        kernels.available.cache_clear()


def halved(module):
    before = module.forward
    module.forward = lambda x: before(x) / 2


class Negated(torch.nn.Module):
    def forward(self, weight):
        return -weight


EDITS = {  # made one after another
    "the mode": lambda m: m.train(),
    "loaded weights": lambda m: m.load_state_dict(Net().state_dict(), assign=True),
    "a new head": lambda m: setattr(m, "head", Sequential(nn.Linear(16, 11), nn.Squash())),
    "a new weight": lambda m: setattr(m.head[0], "bias", torch.nn.Parameter(torch.ones(11))),
    "a parametrization": lambda m: parametrize.register_parametrization(
        m.head[0], "weight", Negated()
    ),
    "a layer's forward": lambda m: halved(m.head[1]),
    "a new layer": lambda m: m.head.insert(1, nn.Sigmoid()),
    "a wrapped head": lambda m: setattr(m, "head", Sequential(m.head, nn.Tanh())),
    "a Sequential's forward": lambda m: halved(m.head),
    "an inner Sequential's forward": lambda m: halved(m.blocks[0][1]),
    "a hook inside": lambda m: m.blocks[0][1].register_forward_pre_hook(lambda _, x: -x[0]),
    "a removed layer": lambda m: m.blocks[0].pop(0),
    "a new block": lambda m: m.blocks.append(Sequential(nn.Linear(16, 16))),
    "a removed block": lambda m: m.blocks.pop(0),
    "a hook on the model": lambda m: m.register_forward_hook(lambda _, x, y: -y),
    "the model's forward": halved,
}

# Only an edit to the top Module itself could depend on which of the two is given it.
AT_THE_TOP = (
    "the mode",
    "loaded weights",
    "a new head",
    "a hook on the model",
    "the model's forward",
)


@pytest.mark.parametrize("through", ["the twin", "the model"])
def test_an_edit_through_either_is_seen_by_both(through, capsys):
    model, x = Net().eval(), torch.randn(5, 16)
    fast, reference = lenet.accelerate(model), copy.deepcopy(model)
    before = fast(x)

    def seeded(action, argument):
        torch.manual_seed(1)
        return action(argument)

    for edit in EDITS if through == "the twin" else AT_THE_TOP:
        seeded(EDITS[edit], reference)
        seeded(EDITS[edit], model if through == "the model" else fast)
        expected = seeded(reference, x)
        assert expected.shape != before.shape or not torch.allclose(expected, before), edit
        assert_close(before := seeded(fast, x), expected, msg=edit)
        assert_close(seeded(model, x), expected, msg=edit)
        kinds = [[type(m).__name__ for m in net.modules()] for net in (model, reference)]
        assert kinds[0] == kinds[1]
        assert all(type(m) is m.__class__ for m in model.modules())  # none is a twin
        assert list(fast.state_dict()) == list(reference.state_dict())
    assert "plain layers" not in capsys.readouterr().err


@pytest.mark.parametrize("kind", [Net, Residual, Sequential, nn.Squash])
def test_a_forward_replaced_on_the_class_runs(kind, monkeypatch):
    model, x, calls = Net().eval(), torch.randn(5, 16), []
    fast, forward = lenet.accelerate(model), kind.forward
    fast(x)
    # It changes no number, so only calling it can honour it.
    monkeypatch.setattr(kind, "forward", lambda self, x: calls.append(len(x)) or forward(self, x))
    model(x)
    expected = calls.copy()
    fast(x)
    assert expected
    assert calls == 2 * expected


def test_layers_are_fused_at_any_depth_and_only_in_the_twin(kernels_in):
    model, x = Net(), torch.randn(5, 16)
    fast = lenet.accelerate(model)
    assert isinstance(fast, Net)
    assert lenet.accelerate(fast) is fast
    assert inspect.signature(fast.forward) == inspect.signature(model.forward)
    assert (kernels_in(fast, x), kernels_in(model, x)) == (1, 0)
    assert model.calls == fast.calls == 2
    assert kernels_in(lenet.accelerate(Sequential(nn.Linear(16, 16), model)), x) == 2


def test_another_thread_finds_the_model_plain_while_the_twin_runs():
    model, x, names = Net(), torch.randn(5, 16), []
    with ThreadPoolExecutor(1) as other:
        model.dropout.register_forward_hook(
            lambda *_: names.append(
                other.submit(lambda: type(model.head(x).grad_fn).__name__).result()
            )
        )
        lenet.accelerate(model)(x)
    assert names == ["SquashBackward"]


def test_a_hook_can_look_up_the_module_that_it_is_handed():
    model, outputs = Net(), {}
    model.head.register_forward_hook(lambda module, _, y: outputs.update({module: y}))
    y = lenet.accelerate(model)(torch.randn(5, 16))
    assert_close(outputs[model.head], y)


def test_copies_are_twins_of_the_copied_model(kernels_in):
    model, x = Net().eval(), torch.randn(5, 16)
    pair = model, lenet.accelerate(model)
    for other, its_twin in (copy.deepcopy(pair), pickle.loads(pickle.dumps(pair))):
        assert other.head[0].weight is its_twin.head[0].weight is not model.head[0].weight
        assert (kernels_in(its_twin, x), kernels_in(other, x)) == (1, 0)


def test_types_frozen_layers_keywords_and_borrowed_weights(kernels_in):
    model, other, x = Net().eval(), Net().eval(), torch.randn(5, 16)
    fast = lenet.accelerate(model)
    assert_close(fast(x=x, gain=2), model(x, 2))
    assert_close(fast.head(input=x), model.head(x))
    assert_close(functional_call(fast, other.state_dict(), x), other(x))
    assert_close(fast(x), model(x))
    model.double()
    assert kernels_in(fast, x.double()) == 1
    fast.requires_grad_(False)
    assert not model(x.double()).requires_grad
    assert not fast(x.double()).requires_grad
    assert fast.bfloat16()(x.bfloat16()).dtype == torch.bfloat16


def test_a_vectorised_jacobian():
    model, x = LeNet5(), torch.randn(2, 1, 32, 32)

    def of(net):
        def scores(x, bias):
            return functional_call(net, {"c3.0.bias": bias}, x)

        return jacobian(scores, (x, torch.ones(16)), vectorize=True)

    assert_close(of(lenet.accelerate(model)), of(model), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("vmap", [torch.vmap, torch._vmap_internals._vmap])
def test_many_gradients_at_once_keep_the_dropout_of_the_forward_pass(vmap):
    model, x = Sequential(nn.Linear(16, 16), nn.Dropout()), torch.randn(2, 16, requires_grad=True)
    y, δs = lenet.accelerate(model)(x), torch.randn(3, 2, 16)
    assert "Fused" in y.grad_fn.name()

    def dx(δ):
        return torch.autograd.grad(y, x, δ, retain_graph=True)[0]

    assert_close(vmap(dx)(δs), torch.stack([dx(δ) for δ in δs]))


def test_activation_checkpointing_around_the_first_call():
    model, x = Net().eval(), torch.randn(5, 16, requires_grad=True)
    y = checkpoint(lenet.accelerate(model), x, use_reentrant=False)
    assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(model(x).sum(), x))
