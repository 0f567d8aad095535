"""The logic of the back end for CUDA, on the CPU, with a stand-in for CUDA's graphs."""

import gc
import warnings
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from lenet.functional.linear import Linear
from lenet.modules import tensors_in
from lenet.training import state
from lenet.training.backends.choice import Choice
from lenet.training.backends.graphs import Replayed

pytestmark = pytest.mark.usefixtures("no_pictures")
WAIT = torch.ops.aten._local_scalar_dense.default
SHORT = {"limit": 36, "batch_size": 8, "epochs": 2}  # with a smaller last batch


class Graph(TorchDispatchMode):
    """As in CUDA, recording changes no value, and a replay overwrites the very same tensors."""

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten, self.replays = [], [], 0

    def __torch_dispatch__(self, op, _, args=(), kwargs=None):
        assert op is not WAIT, "a recording cannot wait for a value"
        for argument, value in zip(op._schema.arguments, args, strict=False):
            if (argument.alias_info and argument.alias_info.is_write) or "running" in argument.name:
                self.overwritten += [(t, t.clone()) for t in tensors_in(value)]
        results = op(*args, **kwargs or {})
        if not op.is_view:
            self.calls.append((op, args, kwargs or {}, results))
        return results

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for op, args, kwargs, results in self.calls:
            anew = op(*args, **kwargs)
            for held, result in zip(tensors_in(results), tensors_in(anew), strict=True):
                if held.data_ptr() != result.data_ptr():
                    held.data.copy_(result)


class WarningOfWaits(TorchDispatchMode):
    def __torch_dispatch__(self, op, _, args=(), kwargs=None):
        if op is WAIT:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        return op(*args, **kwargs or {})


@pytest.fixture
def graphs(monkeypatch):
    """Runs choose their back end as on CUDA. Gives the graphs that they record."""
    recorded = []

    @contextmanager
    def recording(graph, pool, stream):
        assert not gc.isenabled(), "freeing a graph would break the recording of another"
        with torch.random.fork_rng([]), graph:
            yield
        for tensor, before in reversed(graph.overwritten):
            tensor.data.copy_(before)
        recorded.append(graph)

    stand_ins = {"CUDAGraph": Graph, "graph": recording, "stream": lambda _: WarningOfWaits()}
    for name in ("graph_pool_handle", "Stream", "synchronize", "get_sync_debug_mode"):
        stand_ins[name] = lambda: None
    for name, stand_in in {**stand_ins, "set_sync_debug_mode": nullcontext}.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(
        state, "Choice", lambda *given: Choice(*given[:-1], device=torch.device("cuda"))
    )
    return recorded


@pytest.fixture
def few(few):
    return replace(few, train=few.train[:100], test=few.test[:20])


def network(*more):
    torch.manual_seed(0)
    features = nn.Conv2d(1, 4, 5), nn.BatchNorm2d(4), nn.Tanh(), nn.AvgPool2d(4)
    return nn.Sequential(*features, nn.Flatten(), nn.Dropout(0.2), nn.Linear(144, 10), *more)


def assert_same_run(ours, theirs):
    assert_close(ours.model.state_dict(), theirs.model.state_dict(), rtol=0, atol=2e-4)
    for row, expected in zip(ours.history, theirs.history, strict=True):
        assert row["loss"] == pytest.approx(expected["loss"], rel=1e-4)
        assert row["train_error"] == expected["train_error"]


@pytest.mark.parametrize("recipe", ["default", "best", "paper", "mlp", "boosted", "swept"])
def test_replays_train_as_the_functions_do(train, graphs, capsys, monkeypatch, recipe):
    monkeypatch.setattr("lenet.reading.line_sets.TEST_LINES", 2)
    settings = {"recipe": recipe, **SHORT}
    if recipe == "swept":  # some of its gradients are only rounding, which AdamW would scale up
        settings |= {"batch_size": 2, "optimizer": "sgd"}
    plain = train(plain=True, **settings)
    assert (plain.metrics["backend"], graphs) == ("functions", [])
    run = train(**settings)
    assert run.metrics["backend"] == "graphs"
    assert "with the Functions as CUDA graphs" in capsys.readouterr().err
    assert max(graph.replays for graph in graphs if len(graph.calls) > 40) > 3
    assert_same_run(run, plain)


def test_dropout_statistics_an_unused_parameter_and_torchs_optimiser(train, graphs):
    runs = []
    for plain in (False, True):
        model = network()
        model.unused = nn.Parameter(torch.ones(1))
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=0.1)
        runs.append(train(model, optimizer=optimizer, plain=plain, **SHORT))
    assert runs[0].metrics["backend"] == "graphs"
    assert runs[0].model.unused == 1
    assert_same_run(*runs)


class Own(nn.Identity):
    pass


class OwnSGD(torch.optim.SGD):
    def step(self):
        super().step()


def hooked(model):
    model[0].register_forward_hook(lambda *_: None)
    return {}


def with_a_gradient_hook(model):
    model[0].weight.register_hook(torch.neg)
    return {}


def with_another_forward(model):
    model[2].forward = torch.relu
    return {}


@pytest.mark.parametrize(
    "own_code",
    [
        lambda _: {"callbacks": [SimpleNamespace(after_step=lambda run: None)]},
        lambda _: {"loss": F.cross_entropy},
        lambda _: {"model": network(Own())},
        lambda model: {"optimizer": OwnSGD(model.parameters())},
        hooked,
        with_a_gradient_hook,
        with_another_forward,
        lambda model: vars(model[2]).update(activation=lambda x: x) or {},
    ],
)
def test_code_of_the_users_is_never_recorded(train, graphs, own_code):
    model = network()
    run = train(**{"model": model, **SHORT, **own_code(model)})
    assert (run.metrics["backend"], graphs) == ("functions", [])


def test_nor_is_an_edited_function(train, graphs, monkeypatch):
    monkeypatch.setattr(Linear, "backward", lambda *given, rule=Linear.backward: rule(*given))
    assert (train(**SHORT).metrics["backend"], graphs) == ("functions", [])


def test_a_result_outlives_the_next_replay_and_each_shape_has_its_graph(graphs):
    doubled = Replayed(lambda x: 2 * x)
    inputs = [torch.full((1 + n % 2,), float(n)) for n in range(10)]
    assert_close([doubled(x) for x in inputs], [2 * x for x in inputs])
    assert [graph.replays for graph in graphs] == [3, 3]


def test_a_function_that_waits_is_never_recorded(graphs):
    scaled = Replayed(lambda x: x * float(x.sum()))
    assert [float(scaled(torch.tensor([n]))) for n in range(5)] == [0, 1, 4, 9, 16]
    assert graphs == []
