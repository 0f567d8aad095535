"""Training on the pretend GPU. `test_devices.py` runs these in a process of their own."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import lenet
from lenet.training import run as runs
from lenet.training.backends import device_check
from lenet.training.team import Team
from tests.training.second_device.device import DEVICE, waits

SHORT = {"limit": 20, "batch_size": 10, "epochs": 2, "device": DEVICE, "quiet": True}
SMALL = {"neocognitron": {"planes": 4}, "hmax": {"prototypes": 8}}


@pytest.fixture
def few(mnist):
    return replace(mnist, train=mnist.train[:40], test=mnist.test[:8])


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("lenet.reading.line_sets.TEST_LINES", 2)
    monkeypatch.setattr("lenet.training.callbacks.rules.CURVATURE_SAMPLES", 10)
    monkeypatch.setattr(device_check, "SAMPLES", 4)


class Watch:
    """Notes the waits from the end of an epoch's first step to the end of its second."""

    def __init__(self):
        self.found = []

    def after_step(self, run):
        if run.step % run.epoch_steps == 1:
            waits.clear()
        elif run.step % run.epoch_steps == 2:
            self.found.append(dict(waits))


@pytest.mark.parametrize("name", lenet.RECIPES)
def test_every_recipe_trains_resumes_and_is_scored(train, few, interrupt, capsys, request, name):
    if name not in ("default", "swept"):  # which stand for the two tasks
        request.getfixturevalue("no_pictures")
    if name == "neocognitron":
        request.getfixturevalue("few_lessons")
    settings = SHORT | {"limit": 12, "batch_size": 4, "options": SMALL.get(name, {})}
    if name == "lines":
        settings |= {"limit": 6, "batch_size": 2}
    interrupt(2)
    with pytest.raises(KeyboardInterrupt):
        train(recipe=name, out="run", callbacks=[watch := Watch()], **settings)
    assert watch.found == [{}, {}]

    run = lenet.train(data=few, resume="run", callbacks=[], device=DEVICE, quiet=True)
    assert (run.metrics["device"], run.history[1]["samples"]) == (
        str(DEVICE),
        len(run.splits.train),
    )
    assert all(p.device == DEVICE for p in run.model.parameters())
    assert "lacks" not in capsys.readouterr().err
    assert not [note for note in run.notes if "not checked" in note]
    on_cpu = lenet.load("run")
    assert_close(on_cpu.state_dict(), run.model.state_dict(), rtol=0, atol=0, check_device=False)
    assert lenet.evaluate(run.model, few) == run.metrics["test_error"]


def test_the_watch_notices_a_wait(train):
    reading = SimpleNamespace(after_backward=lambda run: float(run.loss))
    train(callbacks=[reading, watch := Watch()], **SHORT | {"batch_size": 5, "epochs": 1})
    assert watch.found == [{"_local_scalar_dense": 1}]


def test_the_device_follows_the_cpu_and_its_dw_is_taken_by_windows(train, monkeypatch):
    taken, by_windows = [], lenet.functional.shortcuts.kernel_gradient_by_windows
    monkeypatch.setattr(
        "lenet.functional.shortcuts.kernel_gradient_by_windows",
        lambda δ, x: taken.append(δ.device) or by_windows(δ, x),
    )
    settings = SHORT | {"optimizer": "sgd", "plain": True}
    there, here = train(**settings), train(**settings | {"device": "cpu"})
    assert set(taken) == {DEVICE}
    assert_close(there.model.state_dict(), here.model.state_dict(), check_device=False)


def linear(*more):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 10), *more)


@pytest.mark.parametrize("kind", [torch.optim.Adagrad, torch.optim.Adam, torch.optim.RMSprop])
def test_an_optimisers_state_comes_along(train, kind):
    ends = []
    for device in ("cpu", DEVICE):
        model = linear()
        model.gain = nn.Parameter(torch.tensor(1.0))
        model.register_forward_hook(lambda model, _, y: model.gain * y)
        optimizer = kind(model.parameters())
        model(torch.ones(1, 784)).sum().backward()
        optimizer.step()
        train(model, optimizer=optimizer, plain=True, **SHORT | {"device": device})
        ends.append(model.state_dict())
    assert_close(*ends, check_device=False)


class Weighted(nn.CrossEntropyLoss):
    def forward(self, distances, labels):
        return super().forward(-distances / 16, labels)


def test_a_loss_may_have_class_weights_on_either_side(train):
    weights = torch.arange(1.0, 11).to(DEVICE)
    closure = train(loss=lambda d, labels: F.cross_entropy(-d / 16, labels, weights), **SHORT)
    module = train(loss=Weighted(torch.arange(1.0, 11)), **SHORT)
    assert closure.history[-1]["loss"] == module.history[-1]["loss"]


class NamesItsDevice(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = linear()

    def forward(self, x):
        return self.body(x + torch.zeros(28, device=DEVICE))


def test_a_forward_may_name_the_device(train, few, interrupt):
    interrupt(2)
    with pytest.raises(KeyboardInterrupt):
        train(NamesItsDevice(), out="run", **SHORT)
    run = lenet.train(NamesItsDevice(), few, resume="run", device=DEVICE)
    assert run.metrics["epochs"] == 2


class Average:
    """Of the weights, in plain attributes, beside a generator's state that belongs on the CPU."""

    mean = None

    def after_step(self, run):
        weight = run.model[1].weight.detach()
        self.mean = weight.clone() if self.mean is None else self.mean.lerp(weight, 0.5)
        self.generator = torch.get_rng_state()


class StatefulAverage(Average):
    def state_dict(self):
        return dict(vars(self))

    def load_state_dict(self, state):
        vars(self).update(state)


@pytest.mark.parametrize("kind", [Average, StatefulAverage])
@pytest.mark.parametrize("first", ["cpu", DEVICE], ids=str)
def test_a_callbacks_tensors_come_back_to_the_device(train, few, interrupt, capsys, kind, first):
    train(linear(), callbacks=[whole := kind()], **SHORT)
    interrupt(2)
    with pytest.raises(KeyboardInterrupt):
        train(linear(), callbacks=[kind()], out="run", **SHORT | {"device": first, "plain": True})
    again = kind()
    places = SimpleNamespace(before_epoch=lambda _: torch.set_rng_state(again.generator))
    lenet.train(data=few, resume="run", callbacks=[again, places], device=DEVICE)
    assert_close(again.mean, whole.mean)
    assert "Warning" not in capsys.readouterr().err


def test_a_callback_can_mix_the_batch(train):
    def mix(run):
        shares = F.one_hot(run.labels, 10).float()
        run.x, run.labels = (run.x + run.x.flip(0)) / 2, (shares + shares.flip(0)) / 2

    settings = SHORT | {"callbacks": [SimpleNamespace(before_forward=mix)], "optimizer": "sgd"}
    there, here = train(**settings), train(**settings | {"device": "cpu", "plain": True})
    assert there.history[-1]["loss"] == pytest.approx(here.history[-1]["loss"], rel=1e-5)


def test_a_random_transform_is_drawn_again_for_the_device(train, few):
    class Noisy(torch.utils.data.Dataset):
        def __len__(self):
            return 40

        def __getitem__(self, n):
            return few.train.pictures[n] / 255 + torch.rand(1, 28, 28) / 10, n % 10

    assert train(linear(), Noisy(), **SHORT).metrics["epochs"] == 2


def test_a_model_that_is_on_the_device_trains_there(train):
    model = linear().to(DEVICE)
    assert train(model, **SHORT | {"device": None}).metrics["device"] == str(DEVICE)
    assert model[1].weight.device == DEVICE


@pytest.mark.parametrize(
    ("make", "plain", "kind"),
    [
        (lenet.models.LeNet1, False, "cpu"),
        (lenet.models.LeNet1, True, DEVICE.type),
        (lambda: linear(nn.Softshrink()), False, DEVICE.type),
        (NamesItsDevice, False, DEVICE.type),
    ],
)
def test_an_unnamed_device_is_left_only_for_the_kernels(train, monkeypatch, make, plain, kind):
    monkeypatch.setattr(runs, "assemble", lambda _: Team(DEVICE, may_use_cpu=True))
    model = make()
    optimizer = torch.optim.Adagrad(model.parameters())
    run = train(model, optimizer=optimizer, plain=plain, **SHORT | {"device": None})
    assert {p.device.type for p in model.parameters()} == {run.team.device.type} == {kind}
    assert any("device='cuda'" in note for note in run.notes) == (kind == "cpu")


def test_a_device_that_computes_wrongly_is_refused_before_the_run(train, monkeypatch, tmp_path):
    monkeypatch.setattr(
        "lenet.functional.shortcuts.kernel_gradient_by_windows",
        lambda δ, x, right=lenet.functional.shortcuts.kernel_gradient_by_windows: 2 * right(δ, x),
    )
    with pytest.raises(lenet.LenetError, match=r"the gradient of c1.0 \(Conv2d\) differs"):
        train(**SHORT)
    assert not list(tmp_path.iterdir())


def test_an_unnamed_device_leaves_a_cpu_loss_and_a_refused_model_on_the_cpu(train, monkeypatch):
    monkeypatch.setattr(runs, "assemble", lambda _: Team(DEVICE, may_use_cpu=True))
    model, weights = lenet.models.LeNet5(), torch.ones(10)
    with pytest.raises(lenet.LenetError, match="no data set"):
        train(model, "misspelt", **SHORT | {"device": None})
    own = {"loss": lambda d, labels: F.cross_entropy(-d / 16, labels, weights), "device": None}
    assert train(model, **SHORT | own).metrics["device"] == "cpu"


def test_a_layer_may_return_an_expanded_tensor(train):
    class InColour(nn.Module):
        def forward(self, x):
            return x.expand(-1, 3, -1, -1)

    model = nn.Sequential(InColour(), nn.Conv2d(3, 10, 28), nn.Flatten())
    assert train(model, **SHORT).metrics["epochs"] == 2


def test_a_debugger_sees_the_backward_pass(train):
    entered = set()
    sys.settrace(lambda frame, *_: entered.add(frame.f_code.co_qualname))
    try:
        train(**SHORT | {"epochs": 1})
    finally:
        sys.settrace(None)
    assert "Linear.backward" in entered
