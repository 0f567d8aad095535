"""`default` suits its length to a small training split."""

from dataclasses import replace

import pytest
import torch

import lenet
from lenet.models import checkpoint
from lenet.training import state
from lenet.training.own import OwnCode
from lenet.training.run import Run
from lenet.training.team import Team

DEFAULT, CPU = lenet.RECIPES["default"], Team(torch.device("cpu"))


def test_a_few_hundred_digits_are_learnt_without_a_flood(mnist, tmp_path, monkeypatch, capsys):
    saves, save = [], checkpoint.save
    monkeypatch.setattr(checkpoint, "save", lambda *given: saves.append(1) or save(*given))
    monkeypatch.setattr(state, "REPORT_SECONDS", 1000)
    data = replace(mnist, train=mnist.train[:300], test=mnist.test[:1000])
    run = lenet.train(data=data, out=tmp_path, device="cpu")
    epochs = run.metrics["recipe"]["epochs"]
    assert run.metrics["test_error"] < 0.071
    assert len(run.history) == epochs > 100
    said = capsys.readouterr().err
    assert f"{epochs} epochs in batches of 32" in said
    assert 10 < len(saves) < 25
    assert len(said.splitlines()) < 35
    assert said.splitlines()[-1].split()[0] == str(epochs)


def length(data, recipe=DEFAULT, **own):
    recipe = Run.start(recipe, CPU, dataset=data, **own).recipe
    return recipe.epochs, recipe.batch_size


def test_only_default_adapts_and_only_if_the_user_chose_neither(few, mnist):
    assert length(mnist) == (10, 128)
    assert length(few)[0] > 50
    assert len(Run.start(replace(DEFAULT, limit=300), CPU, dataset=mnist).splits.validation) == 1000
    assert length(few, replace(DEFAULT, epochs=10)) == (10, 128)
    assert length(few, replace(DEFAULT, batch_size=128)) == (10, 128)
    assert length(few, lenet.RECIPES["lenet4"]) == (30, 128)
    model = lenet.models.LeNet5()
    scheduler = torch.optim.lr_scheduler.StepLR(torch.optim.SGD(model.parameters()), 9)
    assert length(few, model=model, own=OwnCode(scheduler=scheduler)) == (10, 128)


def test_trained_weights_get_a_gentler_rate_unless_one_is_chosen(few):
    def rate(model=None, **chosen):
        return Run.start(replace(DEFAULT, **chosen), CPU, dataset=few, model=model).recipe.lr

    assert rate(init="bundled") < rate() == rate(init="bundled", lr=0.01) == 0.01
    assert rate(lenet.load()) == rate(init="bundled")


def test_recipes_that_may_run_differently_are_not_equal():
    assert replace(DEFAULT, epochs=10) != DEFAULT == replace(DEFAULT)
    assert replace(DEFAULT, epochs=2, lr=0.1) == replace(replace(DEFAULT, lr=0.1), epochs=2)


def test_a_diverging_run_goes_back_to_the_epoch_that_was_saved(train, monkeypatch):
    class Spoiler:
        def before_epoch(self, run):
            if len(run.history) == 7:
                run.model.c1[0].weight.data.fill_(torch.nan)

    monkeypatch.setattr(state, "REPORT_SECONDS", 1000)
    model = lenet.models.LeNet5()
    with pytest.raises(lenet.LenetError, match="epoch 8; the run keeps the checkpoint of epoch 5"):
        train(model, callbacks=[Spoiler()], limit=20, epochs=100, out="run")
    torch.testing.assert_close(model.state_dict(), lenet.load("run").state_dict(), rtol=0, atol=0)
