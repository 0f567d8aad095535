"""Modules with a `forward` of their own, which torch captures: each against the plain Module."""

import copy
import random
import runpy
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import lenet
from lenet import functional as LF
from lenet.kernels import capture
from lenet.kernels.planning import costs
from tests.functional.parity import nodes

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def always_pays(monkeypatch):
    monkeypatch.setattr(costs.Cost, "pays", lambda *_: True)


def runs(y):
    return sum("Fused" in node.name() for node in nodes(y))


def assert_alike(fast, model, x, note=""):
    """Outputs, gradients, buffers, the input and the generator. Returns the first output."""
    found = []
    for net in (fast, model):
        torch.manual_seed(0)
        leaf = x.clone().requires_grad_()
        outputs = net(given := leaf.clone())
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        total = sum((y * torch.randn_like(y)).sum() for y in outputs)
        gradients = torch.autograd.grad(total, [leaf, *net.parameters()], materialize_grads=True)
        found.append([*outputs, *gradients, *net.buffers(), given, torch.get_rng_state()])
    assert_close(*found, rtol=1e-9, atol=1e-9, msg=lambda text: f"{note}\n{text}")
    return found[0][0]


# Each keeps the shape (N, 2, 4, 4). a and b are earlier values.
EXPRESSIONS = [
    *["self.convs[{n}]({a})", "self.norms[{n}]({a})", "{a} + {b}"] * 3,
    *("F.relu({a})", "{a}.tanh()", "LF.squash({a})", "F.leaky_relu({a}, 0.3)", "F.silu({a})"),
    *("F.max_pool2d({a}, 3, 1, 1)", "F.avg_pool2d(F.pad({a}, (1, 0, 0, 1)), 2, stride=1)"),
    *("F.dropout({a}, 0.4, self.training)", "F.dropout2d({a})", "F.dropout({a}, training=False)"),
    *("{a}.contiguous()", "torch.add({a}, {b}, alpha=2)", "{a} * {b}", "{a} + {b}[:1]"),
    *("{a}.flatten(1).view(-1, 2, 4, 4)", "{a} + torch.rand_like({a})"),
    *(
        "{a}.relu_()",
        "F.relu({a}, inplace=True)",
        "{a}.add_({b})",
        "{a}.flatten(1).relu_() is None or {a}",
    ),
    "{a} if {b}.mean() > 0.01 else {b}",
    # A branch reads a value and changes its shape, and then the value is overwritten.
    "self.widen({a})[:, 2:4] + {a}.relu_()",
    "(self.widen({a}) + self.widen(F.relu({a}, inplace=True)))[:, :2]",
    "F.max_pool2d({a}, 4) + F.leaky_relu_({a})",
    "{a}.mean((2, 3), keepdim=True) + {a}.add_({b})",
    "torch.cat([F.pad({a}, (1, 1, 0, 0)), {a}.tanh_()], 3)[..., 3:7]",
]
ENDINGS = ["{a}", "{a}, {b}", "self.dense({a}.reshape({a}.size(0), -1))", "{a}.mean((2, 3))"]


def draw_module(seed):
    draw, lines = random.Random(seed), ["def forward(self, v0):"]

    def filled(pattern, count):
        a = count - 1 if draw.random() < 0.75 else draw.randrange(count)
        return pattern.format(a=f"v{a}", b=f"v{draw.randrange(count)}", n=draw.randrange(2))

    count = draw.randint(4, 11)
    lines += [f"    v{n} = {filled(draw.choice(EXPRESSIONS), n)}" for n in range(1, count)]
    lines += [f"    return {filled(draw.choice(ENDINGS), count)}"]
    scope = {"torch": torch, "F": F, "LF": LF, "__name__": __name__}
    exec(source := "\n".join(lines), scope)
    model = type("Drawn", (nn.Module,), {"forward": scope["forward"]})()
    families = nn, lenet.nn
    model.convs = nn.ModuleList(family.Conv2d(2, 2, 3, padding=1) for family in families)
    model.norms = nn.ModuleList(family.BatchNorm2d(2) for family in families)
    model.dense, model.widen = nn.Linear(32, 3), nn.Conv2d(2, 8, 1)
    return model.double().train(draw.random() < 0.7), source


def test_drawn_forwards_with_branches_in_place_ops_and_reused_values(capsys, seeds=range(12)):
    fused = 0
    for seed in seeds:
        model, source = draw_module(seed)
        x = torch.randn(5 + seed % 7, 2, 4, 4, dtype=torch.float64)
        fast, note = lenet.accelerate(copy.deepcopy(model)), f"{seed}\n{source}"
        try:
            assert_alike(copy.deepcopy(model), copy.deepcopy(model), x)
        except RuntimeError as error:  # it overwrites what torch's own backward needs
            assert "inplace" in str(error)
            assert_alike_without_gradients(fast, model, x, note)
        else:
            fused += runs(assert_alike(fast, model, x, note)) > 0
    assert fused > len(seeds) / 3
    assert "differ" not in capsys.readouterr().err


@torch.no_grad()
def assert_alike_without_gradients(fast, model, x, note=""):
    found = []
    for net in (fast, model):
        torch.manual_seed(0)
        found.append([net(given := x.clone()), given, *net.buffers()])
    assert_close(*found, rtol=1e-9, atol=1e-9, msg=lambda text: f"{note}\n{text}")


class PreActivation(nn.Module):
    """The ReLU overwrites the run's input, so it is refused after a layer of another shape."""

    def __init__(self):
        super().__init__()
        self.shortcut, self.branch = nn.Conv2d(2, 16, 1), nn.Conv2d(2, 16, 3, padding=1)

    def forward(self, x):
        return self.shortcut(x) + self.branch(x.relu_())


def test_a_refused_layer_leaves_the_run_before_it_whole():
    model, x = PreActivation().double(), torch.randn(20, 2, 8, 8, dtype=torch.float64)
    assert_alike_without_gradients(lenet.accelerate(model), model, x)
    with torch.no_grad():
        assert [row.fused for row in lenet.explain(model, x).layers[:3]] == [True, False, True]


class Residual(nn.Module):
    def __init__(self, width=3):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, width, 3), nn.Conv2d(width, 4, 3, 2, 1)
        self.norm, self.shortcut = nn.BatchNorm2d(4), nn.Conv2d(width, 4, 1, 2)
        self.head = lenet.nn.Linear(16, 5)
        self.double()

    def forward(self, x):
        x = F.relu(self.first(x), inplace=True)
        y = self.norm(self.second(x))
        y += self.shortcut(x)
        y = F.dropout(y.relu(), 0.2, self.training)
        return self.head(y.view(y.size(0), -1))


def pictures(count=9):
    return torch.randn(count, 1, 6, 6, dtype=torch.float64)


def test_a_residual_network_is_one_run_in_each_mode_and_for_any_batch():
    model = Residual()
    fast = lenet.accelerate(copy.deepcopy(model))
    for count, training in (9, True), (20, True), (1, True), (7, False):
        assert runs(assert_alike(fast.train(training), model.train(training), pictures(count))) == 1
    rows = lenet.explain(model, pictures()).layers
    assert [row.name for row in rows if row.fused] == [
        *("first", "relu()", "second", "norm", "shortcut", "iadd()", "relu()", "dropout()"),
        *("view()", "head"),
    ]


def test_the_entry_point_is_a_back_end_of_torch_compile():
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    backend = EntryPoint("lenet", points["torch_dynamo_backends"]["lenet"], "").load()
    for model, x in (Residual(), pictures()), (lenet.models.LeNet1().double(), None):
        options = {"backend": backend, "fullgraph": True, "mode": "max-autotune"}
        compiled = torch.compile(copy.deepcopy(model), **options)
        assert runs(assert_alike(compiled, model, model.example() if x is None else x)) == 1


def test_a_method_that_is_replaced_or_reloaded_is_obeyed():
    class Net(Residual):
        def stem(self, x):
            return self.first(x)

        def forward(self, x):
            return self.stem(x)

    model, x = Net(), pictures()
    fast = lenet.accelerate(model)
    assert runs(assert_alike(fast, model, x))
    Net.stem = lambda self, x: self.first(x).relu()
    assert runs(assert_alike(fast, model, x))
    Net.forward.__code__ = (lambda self, x: self.stem(x).tanh()).__code__
    assert runs(assert_alike(fast, model, x))


class Penalised(Residual):
    def forward(self, x):
        y = self.first(x.requires_grad_())
        return y + torch.autograd.grad(y.sum(), x, create_graph=True)[0].sum()


def test_explain_keeps_a_forward_with_a_second_derivative_from_the_trainers_kernels():
    (row,) = lenet.explain(Penalised(), pictures()).layers
    assert not row.fused and "second derivative" in row.reason


class Constrained(nn.Linear):
    def forward(self, x):
        self.weight.data = self.weight.data / 2
        return super().forward(x)


def test_a_weight_that_is_rebound_inside_forward():
    model = Residual()
    model.head = Constrained(16, 5).double()
    fast = lenet.accelerate(copy.deepcopy(model))
    for _ in range(2):
        assert runs(assert_alike(fast, model, pictures()))
    assert_close(fast.head.weight, model.head.weight)


class Checkpointed(Residual):
    def forward(self, x):
        return checkpoint(self.norm, self.second(self.first(x)), use_reentrant=False)


def test_activation_checkpointing_inside_forward():
    model = Checkpointed()
    assert_alike(lenet.accelerate(copy.deepcopy(model)), model, pictures())


def test_a_wrong_input_gets_the_plain_error_and_spoils_nothing(capfd):
    fast = lenet.accelerate(Residual())
    with pytest.raises(RuntimeError, match=r"^Given groups=1"):
        fast(torch.randn(2, 3, 6, 6).double())
    assert runs(fast(pictures())) == 1
    assert "Traceback" not in capfd.readouterr().err


class Interrupted(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = nn.Linear(4, width)

    def forward(self, x):
        return self.layer(x) if x.sum() > 0 else x


class Outer(nn.Sequential):
    def forward(self, x):
        return self[0](x)


@torch._dynamo.config.patch(recompile_limit=1)
def test_many_models_of_one_class_do_not_use_up_a_limit():
    for width in (1, 2, 3):
        assert runs(lenet.accelerate(Outer(Interrupted(width)))(torch.ones(2, 4))) == 1


def test_python_that_changes_on_every_call_is_captured_only_so_often(monkeypatch, capsys):
    monkeypatch.setattr(capture, "MOST_CAPTURES", 2)
    model, seen = Outer(nn.Linear(4, 4)), []
    model[0].register_forward_hook(lambda _, x, y: seen.append(sum(seen) + 1))
    fast = lenet.accelerate(model)
    assert [runs(fast(torch.ones(2, 4))) for _ in range(4)] == [1, 1, 0, 0]
    assert seen == [1, 2, 4, 8]
    assert capsys.readouterr().err.count("keep changing") == 1


class Drawing(nn.Module):
    def __init__(self, draw):
        super().__init__()
        self.layer, self.draw = nn.Linear(4, 4), draw

    def forward(self, x):
        return self.draw(self, self.layer(x))


def shuffled(shuffle):
    order = [0, 1, 2, 3]
    shuffle(order)
    return order


DRAWS = {
    "shuffle": lambda _, y: y[:, shuffled(random.shuffle)],
    "sample": lambda _, y: y[:, random.sample(range(4), 4)],
    "an own generator": lambda self, y: y * self.generator.random(),
    "NumPy": lambda _, y: y * np.random.rand(),
}


@pytest.mark.parametrize("draw", DRAWS)
def test_python_and_numpy_draw_what_they_draw_without_a_twin(draw):
    model, x, found = Drawing(DRAWS[draw]), torch.randn(2, 4), []
    for net in (lenet.accelerate(model), model):
        random.seed(1)
        np.random.seed(1)
        model.generator = random.Random(2)
        found.append([net(x), net(x), net(x), random.random(), np.random.rand()])
    assert_close(*found)
    assert runs(found[0][2]) == 1


def test_a_generator_that_forward_makes_is_new_each_time():
    fast = lenet.accelerate(Drawing(lambda _, y: y * random.Random().random()))
    assert not torch.equal(fast(torch.ones(2, 4)), fast(torch.ones(2, 4)))


def test_dynamos_settings_are_its_own_whenever_forward_runs():
    """So calls on two threads, which may end in any order, have nothing to restore."""
    settings = []

    @torch.compiler.disable
    def note(_, y):
        settings.append({name: getattr(torch._dynamo.config, name) for name in capture._SETTINGS})
        return y

    model = Drawing(note)
    model(torch.ones(2, 4))
    assert runs(lenet.accelerate(model)(torch.ones(2, 4))) == 1
    assert settings[1] == settings[0] != capture._SETTINGS


def test_a_sequential_does_not_import_dynamo(run_afresh):
    program = """
import sys, torch, lenet
class Scaled(torch.nn.Module):
    def forward(self, x):
        return 2 * x
model, x = torch.nn.Sequential(lenet.models.LeNet5(), Scaled()), torch.ones(2, 1, 32, 32)
lenet.accelerate(model)(x).sum().backward()
assert lenet.explain(model, x).fused and "torch._dynamo" not in sys.modules
"""
    run_afresh(program)


def test_the_arguments_of_distributions_stay_checked(monkeypatch):
    """Dynamo's patcher runs once in a process, so here it is as if it had yet to."""
    patcher = torch._dynamo.eval_frame.TorchPatcher
    monkeypatch.setattr(patcher, "patch", patcher.patch.__wrapped__)
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)
    runpy.run_path(capture.__file__)
    fast = lenet.accelerate(Drawing(lambda _, y: torch.distributions.Normal(y, -y.abs()).loc))
    with pytest.raises(ValueError, match="scale"):
        fast(torch.ones(2, 4))
    assert torch.distributions.Distribution._validate_args
