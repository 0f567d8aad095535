import copy
from dataclasses import replace

import pytest
import torch

from lenet.models import LeNet5, ModernLeNet
from lenet.training import muon
from lenet.training.backends.kernels import CompiledUpdate
from lenet.training.muon import Muon, orthogonalise, orthogonalise_by_gram
from lenet.training.optimizers import AdamW
from lenet.training.recipes import default

MUON = replace(default, optimizer="muon", momentum=0.8, weight_decay=0.3)
MATRICES = {"c1.0.weight", "c3.0.weight", "c5.0.weight", "f6.1.weight", "output.0.weight"}


def moves(model, update):
    """How far each parameter goes in four steps: by our Muon, and by torch's Muon and AdamW."""
    start = copy.deepcopy(model.state_dict())
    twins = {name: p.detach().clone() for name, p in model.named_parameters()}
    matrices = {name: p.flatten(1) for name, p in twins.items() if name in MATRICES}
    twins |= matrices
    settings = {"lr": 0.01, "weight_decay": MUON.weight_decay}
    oracles = (
        torch.optim.Muon(
            matrices.values(),
            momentum=MUON.momentum,
            adjust_lr_fn="match_rms_adamw",
            **settings,
        ),
        torch.optim.AdamW(
            [p for name, p in twins.items() if name not in matrices],
            betas=(MUON.momentum, 0.999),
            **settings,
        ),
    )
    ours = Muon(dict(model.named_parameters()), MUON)
    for step in range(1, 5):
        for name, p in model.named_parameters():
            p.grad = torch.randn_like(p) / step
            twins[name].grad = p.grad.clone().view_as(twins[name])
        for oracle in oracles:
            oracle.step()
        ours.step() if update == "step" else CompiledUpdate(ours)()
    return (
        {name: (p.detach().flatten() - start[name].flatten()) for name, p in parameters}
        for parameters in (model.named_parameters(), twins.items())
    )


@pytest.mark.parametrize("update", ["step", "compiled_step"])
@pytest.mark.parametrize("network", [LeNet5, ModernLeNet])
def test_muon_is_torchs_on_the_matrices_and_adamw_elsewhere(network, update, monkeypatch):
    # torch iterates in bfloat16, whose rounding would hide a small mistake.
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    ours, theirs = moves(network(), update)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize("level", [orthogonalise, orthogonalise_by_gram])
@pytest.mark.parametrize("rank", [0, 1, 7, 40])
@pytest.mark.parametrize("size", [1e-4, 1e4])
def test_the_singular_values_go_near_1_or_stay_near_0(level, rank, size):
    U, V = (torch.linalg.qr(torch.randn(n, 40)).Q[:, :rank] for n in (40, 90))
    found = level(size * U * torch.logspace(0, -2, rank) @ V.T)
    σ = (U.T @ found @ V).diagonal()
    assert ((σ > 0.6) & (σ < 1.25)).all()
    torch.testing.assert_close(found, U * σ @ V.T, rtol=0, atol=2e-3)


def test_a_bias_of_many_axes_is_left_to_adamw():
    biases = [torch.nn.Parameter(torch.zeros(20, 20)) for _ in range(2)]
    for kind, bias in zip((Muon, AdamW), biases, strict=True):
        bias.grad = torch.arange(400.0).view(20, 20)
        kind({"bias": bias}, MUON).step()
    assert torch.equal(*biases)


def test_the_kernels_run_muon_unless_its_definition_is_edited(train, monkeypatch):
    assert train(optimizer="muon", limit=128).metrics["backend"] == "kernels"
    monkeypatch.setattr(muon, "orthogonalise", torch.sign)
    assert train(optimizer="muon", limit=128).metrics["backend"] == "functions"
