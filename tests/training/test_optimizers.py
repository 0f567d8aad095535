import copy
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch

from lenet import nn
from lenet.models import LeNet5
from lenet.training.backends.kernels import CompiledUpdate
from lenet.training.batches import Batch
from lenet.training.callbacks.rules import Curvature
from lenet.training.curvature import curvature
from lenet.training.optimizers import SGD, AdamW, LevenbergMarquardt, learning_rate
from lenet.training.recipes import default, paper


@pytest.mark.parametrize(
    ("kind", "update", "oracle", "settings"),
    [
        (AdamW, "step", torch.optim.AdamW, {"weight_decay": 0.3}),
        (AdamW, "compiled_step", torch.optim.AdamW, {"weight_decay": 0.3}),
        (SGD, "step", torch.optim.SGD, {"weight_decay": 0.3, "momentum": 0}),
        (SGD, "step", torch.optim.SGD, {"weight_decay": 0, "momentum": 0.8}),
    ],
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_an_optimiser_is_torchs(kind, update, oracle, settings, layout):
    """Also once a parameter has had no gradient in some step."""
    model = torch.nn.Sequential(nn.Linear(37, 5), nn.Conv2d(2, 3, 2))
    twin = copy.deepcopy(model.to(memory_format=layout))
    ours = kind(dict(model.named_parameters()), replace(default, **settings))
    theirs = oracle(twin.parameters(), lr=0.01, **settings)
    for step in range(1, 20):
        for p, own in zip(twin.parameters(), model.parameters(), strict=True):
            used = p.shape != (5,) or step % 7
            p.grad = torch.randn_like(p) * 10.0 ** -(step % 9) if used else None
            own.grad = copy.deepcopy(p.grad)
        theirs.step()
        ours.step() if update == "step" else CompiledUpdate(ours)()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=1e-5, atol=1e-6)


def test_a_dead_units_moments_go_to_zero_without_turning_subnormal():
    θ, optimizer = torch.ones(3), AdamW({}, default)
    moments = [optimizer.moments(θ)[key].fill_(torch.finfo().tiny) for key in "mv"]
    optimizer.update(θ, torch.zeros(3), 0.01)
    assert not any(moment.any() for moment in moments)


def test_levenberg_marquardt_gives_each_parameter_its_own_step():
    model = torch.nn.Sequential(nn.Linear(2, 1, bias=False), nn.RBF(torch.zeros(3, 1)))
    before = model[0].weight.detach().clone()
    optimizer = LevenbergMarquardt(dict(model.named_parameters()), replace(paper, temperature=2))
    batch, x = Batch(None, None, None, size=4), torch.tensor([[0.0, 1.98**0.5]])  # h = x²
    run = Mock(network=model, batch=batch, batches=lambda: [batch], inputs=lambda *_: x)
    run.optimizer, run.recipe = optimizer, optimizer.recipe
    Curvature().before_epoch(run)
    Curvature().after_backward(run)
    model[0].weight.grad = torch.ones(1, 2)
    optimizer.step()
    torch.testing.assert_close(before - model[0].weight, 4 * 5e-4 / torch.tensor([[0.02, 2.0]]))


def test_the_papers_schedule():
    rates = [learning_rate(paper.schedule, paper.lr, (epoch + 0.5) / 20) for epoch in range(20)]
    assert rates == pytest.approx([5e-4] * 2 + [2e-4] * 3 + [1e-4] * 3 + [5e-5] * 4 + [1e-5] * 8)


def test_curvature_against_autograds_jacobians():
    """The diagonal rule without our helpers: h_in = (J ⊙ J)ᵀ h_out, from each layer's Jacobian."""
    table = nn.connection_table([{0}, {0, 1}, {1}], inputs=2)
    model = torch.nn.Sequential(
        *(nn.Conv2d(1, 2, 3), nn.Squash(), nn.Subsample(2, 0.7), nn.Squash()),
        *(nn.SparseConv2d(table, 2, stride=2, padding=1), nn.Squash()),
        *(nn.Conv2d(3, 4, 2), nn.Squash(), nn.Flatten(), nn.Linear(4, 5), nn.Squash()),
        nn.RBF(torch.randn(3, 5)),
    ).double()
    maps = [torch.randn(2, 1, 8, 8, dtype=torch.float64)]
    for layer in model[:-1]:
        maps.append(layer(maps[-1]).detach())

    def pulled_back(jacobian, h):
        return torch.tensordot(h, jacobian.square(), h.dim())

    def loss(f6):
        return (f6 - model[-1].centers[1]).square().sum(1).mean() / 5

    h = torch.autograd.functional.hessian(loss, maps[-1]).reshape(10, 10).diagonal().view(2, 5)
    expected = []
    for layer, x in zip(model[:-1][::-1], maps[-2::-1], strict=True):
        by_parameter, by_input = torch.func.jacrev(
            lambda θ, x, layer=layer: torch.func.functional_call(layer, θ, x), argnums=(0, 1)
        )(dict(layer.named_parameters()), x)
        found = [pulled_back(jacobian, h) for jacobian in by_parameter.values()]
        if isinstance(layer, nn.Subsample):  # c is shared by four connections, each squared alone
            found[0] = (h * 4 * torch.nn.functional.avg_pool2d(x.square(), 2)).sum((0, 2, 3))
        expected, h = found + expected, pulled_back(by_input, h)
    found = curvature(model, maps[0], temperature=5)
    torch.testing.assert_close([found[p] for p in model.parameters()], expected)


def test_curvature_is_exact_for_f6():
    """Above F6 no two paths meet, so there the diagonal rule is the Gauss-Newton matrix's."""
    model, x = LeNet5().double(), torch.randn(3, 1, 32, 32, dtype=torch.float64)
    f6 = model.f6
    jacobian = torch.func.jacrev(
        lambda b: torch.func.functional_call(f6, {"1.bias": b}, model[:5](x))
    )(f6[1].bias)
    expected = 2 / 84 * jacobian.square().sum((0, 1)) / 3
    torch.testing.assert_close(curvature(model, x, temperature=84)[f6[1].bias], expected)
