"""People's networks as they keep them: in projects, with arguments, with habits."""

import copy
import sys
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import lenet
from lenet import LenetError
from lenet.models.blueprint import construct

pytestmark = pytest.mark.usefixtures("trusted_kernels")

NET = """
from torch import nn
{imports}

class Net(nn.Linear):
    def __init__(self{arguments}):
        super().__init__(784, OUTPUTS)

    def forward(self, x{inputs}):
        return super().forward({x}.flatten(1))
"""


@pytest.fixture
def few(few):
    return replace(few, train=few.train[:100], test=few.test[:100])


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes a network into a project, and returns how --model names it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(imports="OUTPUTS = 10", arguments="", inputs="", x="x", package=False):
        (tmp_path / "zoo").mkdir()
        for file in ("sizes.py", "zoo/parts.py", *["zoo/__init__.py"] * package):
            (tmp_path / file).write_text("OUTPUTS = 10")
        (tmp_path / "zoo/net.py").write_text(NET.format_map(locals()))
        return "zoo/net.py:Net"

    yield write
    for name in ("zoo", "zoo.parts", "parts", "sizes"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("package", [False, True])
@pytest.mark.parametrize("module", ["sizes", "zoo.parts", ".parts", "parts"])
def test_a_file_imports_as_under_python_m_or_as_a_script(project, module, package):
    model = project(f"from {module} import OUTPUTS", package=package)
    assert construct(model, (), {}).out_features == 10


@pytest.mark.parametrize(("package", "outputs"), [(False, 7), (True, 10)])
def test_a_name_in_both_places_is_the_roots_for_a_package(project, tmp_path, package, outputs):
    model = project("from sizes import OUTPUTS", package=package)
    (tmp_path / "zoo/sizes.py").write_text("OUTPUTS = 7")
    assert construct(model, (), {}).out_features == outputs


def test_a_package_elsewhere_imports_from_itself(project, tmp_path, monkeypatch):
    model = project("from .parts import OUTPUTS", package=True)
    monkeypatch.chdir(tmp_path.parent)
    assert construct(f"{tmp_path}/{model}", (), {}).out_features == 10


@pytest.mark.parametrize(
    ("habit", "cause"),
    [
        ({"arguments": ", config"}, "needs the argument config"),
        ({"inputs": ", mask"}, "'mask'"),
        ({"inputs": ", mask=None", "x": "(x * mask.float())"}, "'NoneType'"),
    ],
)
def test_what_needs_more_than_a_picture_gets_one_line(cli, project, small_idx, habit, cause):
    status, _, message = cli("train", "--model", project(**habit), "--data", small_idx)
    assert (status, message.count("\n")) == (1, 1)
    assert cause in message
    assert "write a function that builds" in message


class Counting(nn.Linear):
    def __init__(self):
        super().__init__(784, 10)
        self.record = {"passes": 0, "tag": "mine"}

    def forward(self, x):
        self.record = self.record | {"passes": self.record["passes"] + self.training}
        return super().forward(x.flatten(1))

    def get_extra_state(self):
        return self.record

    def set_extra_state(self, state):
        self.record = state


def test_extra_state_is_saved_resumed_and_started_from(train, few, interrupt):
    interrupt(2)
    with pytest.raises(KeyboardInterrupt):
        train(Counting(), epochs=2, limit=40, batch_size=10, out="run")
    run = lenet.train(Counting(), few, resume="run")
    assert lenet.load(run, Counting()).record == {"passes": 8, "tag": "mine"}
    assert train(Counting(), init=run, limit=40, batch_size=10).model.record["passes"] == 12


def linear(*ending):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 10), *ending)


@pytest.mark.parametrize("other", [lambda: linear(nn.Tanh()), lambda: linear(nn.Linear(10, 10))])
def test_a_refused_load_leaves_the_model_as_it_was(train, other):
    run, model = train(linear(nn.ReLU()).double()), other()
    model[1].bias.requires_grad_(False)
    before, weight = copy.deepcopy(model), model[1].weight
    with pytest.raises(LenetError, match="is not the network"):
        lenet.load(run, model)
    assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert (model.training, model[1].bias.requires_grad) == (True, False)
    assert vars(model).keys() == vars(before).keys()
    assert model[1].weight is weight


def test_a_lazy_module_is_filled(train):
    def lazy():
        return nn.Sequential(nn.Flatten(), nn.LazyLinear(10))

    run = train(lazy())
    assert_close(lenet.load(run, lazy()).state_dict(), run.model.state_dict())


class Keeping(nn.Linear):
    def forward(self, x):
        self.features = super().forward(x.flatten(1))
        return self.features


def test_a_network_that_keeps_its_features_is_exported(train, tmp_path):
    (model := train(Keeping(784, 10)).model)(torch.ones(1, 784))
    assert lenet.export_onnx(model, tmp_path / "net.onnx") < 1e-4


class Forgetful(nn.Linear):
    def forward(self, x):
        return super().forward(F.dropout(x.flatten(1)))


def test_dropout_that_is_left_on_is_named_and_scores_alike_each_time(train, few, capsys):
    run = train(Forgetful(784, 10), quiet=True, epochs=3, batch_size=8)
    line = Forgetful.forward.__code__.co_firstlineno + 1
    warning = f"dropout in line {line} of test_own_files.py is random in eval mode"
    assert warning in capsys.readouterr().err
    assert {lenet.evaluate(run.model, few) for _ in range(3)} == {run.metrics["test_error"]}
    assert warning in capsys.readouterr().err
    train(linear(nn.Dropout()))
    assert "random" not in capsys.readouterr().err


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x.flatten(1) if x.sum() > 0 else -x.flatten(1))


def test_a_failed_export_is_one_line(train, tmp_path, capfd):
    model = train(Branching(784, 10)).model
    capfd.readouterr()
    with pytest.raises(LenetError, match=r"cannot be exported, at line \d+ of test_own") as refusal:
        lenet.export_onnx(model, tmp_path / "net.onnx")
    assert "\n" not in str(refusal.value)
    assert capfd.readouterr() == ("", "")
    assert not (tmp_path / "net.onnx").exists()


@pytest.mark.parametrize("recipe", [None, "paper", "lenet1", "lenet4", "mlp", "modern"])
def test_probabilities_are_those_of_the_loss_and_have_a_gradient(train, few, recipe):
    run = recipe and train(recipe=recipe, batch_size=10, epochs=2)
    model = lenet.load(run)
    x = lenet.present(few.test.pictures, model.retina).requires_grad_()
    p = model.probabilities(x)
    assert_close(p.sum(1), torch.ones(100))
    assert torch.equal(p.argmax(1), model.penalties(model(x)).argmin(1))
    loss = F.nll_loss(p.log(), few.test.labels)
    attacked = x + 0.1 * torch.autograd.grad(loss, x)[0].sign()
    assert F.nll_loss(model.probabilities(attacked).log(), few.test.labels) > loss
    if run:
        assert_close(run.model.probabilities(x), p)
    if recipe in ("lenet1", "modern"):
        assert_close(loss, model.objective(model(x), few.test.labels))
