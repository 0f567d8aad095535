"""The Functions are the truth: whatever is edited, a run obeys the edit."""

import bdb
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

from lenet.data import augment
from lenet.functional import convolution
from lenet.functional.linear import Linear
from lenet.functional.losses.rbf_map import RBFMAPLoss
from lenet.functional.rbf import RBF
from lenet.functional.squash import Squash
from lenet.functional.subsample import Subsample
from lenet.training import loop
from lenet.training.optimizers import AdamW

pytestmark = pytest.mark.usefixtures("no_pictures")
SHORT = {"limit": 80, "batch_size": 40}


@pytest.fixture
def few(few):
    return replace(few, test=few.test[:100])


def from_the_first_samples(ctx, δ, rule=Linear.backward):
    dx, _, db = rule(ctx, δ)
    return dx, δ[:32].T @ ctx.saved_tensors[0][:32], db


def slower_later(self, θ, g, rate, update=AdamW.update):
    update(self, θ, g, rate / 10 if self.moments(θ)["steps"] else rate)


def clipping(step, x, labels, backpropagate=loop.backpropagate):
    """As if it were written into the plain lines."""
    found = backpropagate(step, x, labels)
    if not step.fused:
        torch.nn.utils.clip_grad_value_(step.network.parameters(), 0.01)
    return found


EDITS = {
    "Linear.backward": (Linear, "backward", from_the_first_samples),
    "rot180": (convolution, "rot180", lambda w: w),
    "A": (sys.modules["lenet.functional.squash"], "A", 1.7),
    "backpropagate": (loop, "backpropagate", clipping),
    "AdamW.update": (AdamW, "update", slower_later),
    "draw_warps": (augment, "draw_warps", lambda *given, draw=augment.draw_warps: -draw(*given)),
    "brighten": (augment, "brighten", lambda *given, right=augment.brighten: -right(*given)),
}


@pytest.mark.parametrize("named", EDITS)
def test_an_edit_is_named_once_and_obeyed(train, monkeypatch, capsys, named):
    unedited = train(quiet=True, **SHORT).model.c1[0].weight
    monkeypatch.setattr(*EDITS[named])
    run = train(**SHORT)
    assert not torch.allclose(run.model.c1[0].weight, unedited, atol=1e-4)
    lines = capsys.readouterr().err.splitlines()
    (line,) = (line for line in lines if "edited" in line)
    assert line.startswith(f"The plain Functions run, as {named} in lenet/")
    assert run.metrics["backend"] == "functions"
    assert_close(
        run.model.state_dict(), train(plain=True, **SHORT).model.state_dict(), rtol=0, atol=0
    )


@pytest.mark.parametrize("hook", ["before_forward", "after_step"])
def test_a_patch_between_two_steps_runs_at_once_and_until_it_is_undone(train, monkeypatch, hook):
    seen, rule = [], Squash.backward

    def toggle(run):
        def watched(ctx, δ):
            seen.append((run.step, len(δ)))
            return rule(ctx, δ)

        monkeypatch.setattr(Squash, "backward", watched if run.step in (1, 2) else rule)

    run = train(callbacks=[SimpleNamespace(**{hook: toggle})], epochs=3, **SHORT)
    assert seen == [(1, 40)] * 6 + [(2, 40)] * 6  # LeNet-5 has six squashing layers
    assert (run.metrics["backend"], run.backend.name) == ("kernels and functions", "kernels")
    assert_close(
        run.model.state_dict(), train(epochs=3, **SHORT).model.state_dict(), rtol=0, atol=2e-3
    )


def test_a_reloaded_optimiser_is_the_one_that_runs(train, monkeypatch):
    class Idle(AdamW):
        def update(self, θ, g, rate):
            pass

    monkeypatch.setattr("lenet.training.optimizers.AdamW", Idle)
    assert type(train(**SHORT).optimizer) is Idle


def test_a_patch_to_the_runs_own_optimiser_is_obeyed(train):
    def freeze(run):
        run.optimizer.update = lambda θ, g, rate: None
        before.extend(p.detach().clone() for p in run.model.parameters())

    before = []
    run = train(callbacks=[SimpleNamespace(before_training=freeze)], **SHORT)
    assert_close(list(run.model.parameters()), before, rtol=0, atol=0)


def test_a_breakpoint_in_a_backward_is_hit(train, capsys):
    class Debugger(bdb.Bdb):
        def user_line(self, frame):
            if frame.f_code is code:
                sizes.append(len(frame.f_locals["δ"]))
            self.set_continue()

    sizes, debugger, code = [], Debugger(), Subsample.backward.__code__
    debugger.set_break(code.co_filename, code.co_firstlineno + 2)
    try:
        debugger.runcall(train, limit=10)
    finally:
        debugger.clear_all_breaks()
    assert sizes == [10, 10]
    assert "a debugger is attached" in capsys.readouterr().err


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
    assert compiled.metrics["test_error"] == pytest.approx(plain.metrics["test_error"], abs=0.011)
