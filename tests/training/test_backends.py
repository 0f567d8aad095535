"""The Functions are the truth: whatever is edited, a run obeys the edit."""

import sys

import pytest
import torch

from lenet.data import augment
from lenet.functional import convolution
from lenet.functional.losses.rbf_map import RBFMAPLoss
from lenet.functional.rbf import RBF
from lenet.functional.subsample import Subsample
from lenet.training import loop
from lenet.training.optimizers import AdamW


def scaled(function, factor=1.001):
    def edited(*arguments):
        found = function(*arguments)
        return (factor * found[0], *found[1:]) if isinstance(found, tuple) else factor * found

    return edited


def clipping(step, x, labels, backpropagate=loop.backpropagate):
    """As if it were written into the plain lines."""
    found = backpropagate(step, x, labels)
    if not step.fused:
        torch.nn.utils.clip_grad_value_(step.network.parameters(), 0.01)
    return found


EDITS = {
    "Conv2d": (convolution, "rot180", lambda w: w),
    "Subsample": (Subsample, "backward", scaled(Subsample.backward)),
    "Squash": (sys.modules["lenet.functional.squash"], "A", 1.7),
    "The loss rbf_map": (RBFMAPLoss, "forward", scaled(RBFMAPLoss.forward)),
    "The gradient of the loss": (RBFMAPLoss, "backward", scaled(RBFMAPLoss.backward)),
    "The gradient": (loop, "backpropagate", clipping),
    "The update": (AdamW, "update", lambda self, θ, g, rate: θ.sub_(0.01 * g)),
    "The distortion": (augment, "brighten", scaled(augment.brighten, 1.01)),
}


@pytest.mark.parametrize("named", EDITS)
def test_an_edit_is_named_and_obeyed(train, monkeypatch, capsys, named):
    monkeypatch.setattr(*EDITS[named])
    run = train(limit=64, batch_size=32)
    lines = capsys.readouterr().err.splitlines()
    (banner,) = (line for line in lines if line.startswith("LeNet5"))
    assert len([line for line in lines if named in line and "differ" in line]) == 1
    assert banner.endswith("with the plain Functions")
    assert run.metrics["backend"] == "functions"
    plain = train(limit=64, batch_size=32, plain=True)
    torch.testing.assert_close(run.model.state_dict(), plain.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("function", [convolution.Conv2d, Subsample, RBF, RBFMAPLoss])
def test_a_backward_that_raises_ends_the_run(train, monkeypatch, function):
    def blank(*_):
        raise NotImplementedError("your turn")

    monkeypatch.setattr(function, "backward", blank)
    with pytest.raises(NotImplementedError, match="your turn"):
        train()


@pytest.mark.parametrize("recipe", ["default", "paper-distorted", "lenet4", "mlp"])
def test_a_whole_compiled_run_follows_the_plain_one(train, capsys, recipe):
    compiled, plain = (train(recipe=recipe, epochs=2, limit=300, plain=p) for p in (False, True))
    assert "with the compiled kernels" in capsys.readouterr().err
    assert (compiled.metrics["backend"], plain.metrics["backend"]) == ("kernels", "functions")
    for ours, theirs in zip(compiled.history, plain.history, strict=True):
        assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-4)
    θ = [torch.nn.utils.parameters_to_vector(run.model.parameters()) for run in (compiled, plain)]
    assert (θ[0] - θ[1]).norm() < 1e-4 * θ[1].norm()
    assert compiled.metrics["test_error"] == pytest.approx(plain.metrics["test_error"], abs=0.003)
